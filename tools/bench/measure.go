package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"extauthz/tools/rig"
)

// longestWarmUp bounds the pass over every key that comes before the spells.
const longestWarmUp = 20 * time.Second

const afterSpell = 200 * time.Millisecond

// row holds a server's figures at one width, one for each spell.
type row struct {
	server
	width    string
	headline bool
	target   target
	// floor is the floor's row at the same width, whose spells pair with these.
	floor *row

	// sent counts the calls so far, so that a fresh width repeats none.
	sent int

	micros, perSecond, p99Millis []float64
}

// stage is where one width is measured.
type stage struct {
	options
	rig                       *rig.Rig
	width                     width
	serverCore, generatorCore int
}

// measure gives the servers their spells in turns, so that a machine whose
// speed drifts treats them alike.
func measure(ctx context.Context, o options, w width) (rows []*row, err error) {
	cores, err := allowedCores()
	if err != nil {
		return nil, err
	}
	s := &stage{options: o, width: w, serverCore: cores[len(cores)-1], generatorCore: cores[0]}
	if len(cores) == 1 {
		fmt.Fprintln(os.Stderr, "bench: there is one core, so the generator shares it with the servers")
	}
	if s.rig, err = rig.New(); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, s.rig.Close()) }()

	for _, server := range servers(o, w) {
		r := &row{server: server, width: w.name, headline: w.headline}
		rows = append(rows, r)
		r.floor = rows[0]
		if err := s.prepare(ctx, r); err != nil {
			return nil, fmt.Errorf("%s: %w", r.name, err)
		}
	}
	takes := []func(context.Context, *row) error{s.saturate}
	if w.timed {
		takes = append(takes, s.pace)
	}
	for _, take := range takes {
		for turn := range o.spells {
			for i := range rows {
				r := rows[(turn+i)%len(rows)] // none always goes first
				if err := take(ctx, r); err != nil {
					return nil, fmt.Errorf("%s: %w", r.name, err)
				}
			}
		}
	}
	return rows, nil
}

func (s *stage) prepare(ctx context.Context, r *row) (err error) {
	if r.target, err = r.start(ctx, s); err != nil {
		return err
	}
	_, err = s.spell(ctx, r, spell{Length: longestWarmUp, Calls: min(s.width.keys, manyKeys), InFlight: s.inFlight, WarmUp: true})
	return err
}

func (s *stage) saturate(ctx context.Context, r *row) error {
	before, err := r.target.cpuTime()
	if err != nil {
		return err
	}
	got, err := s.spell(ctx, r, spell{Length: s.length, InFlight: s.inFlight})
	if err != nil {
		return err
	}
	// Work that a server puts off is its work too.
	if err := rig.Sleep(ctx, afterSpell); err != nil {
		return err
	}
	after, err := r.target.cpuTime()
	if err != nil {
		return err
	}
	r.micros = append(r.micros, (after-before).Seconds()*1e6/float64(got.Calls))
	r.perSecond = append(r.perSecond, float64(got.Calls)/got.Elapsed.Seconds())
	return nil
}

func (s *stage) pace(ctx context.Context, r *row) error {
	got, err := s.spell(ctx, r, spell{Length: s.length, Rate: s.rate})
	if err != nil {
		return err
	}
	r.p99Millis = append(r.p99Millis, got.P99.Seconds()*1e3)
	return nil
}

// spell runs the generator against r's server.
func (s *stage) spell(ctx context.Context, r *row, order spell) (report, error) {
	order.Width, order.Addrs, order.First = s.width.id, r.target.addrs, r.sent
	if order.Limited, order.Rival = r != r.floor, r.rival; r == r.floor && !s.width.headline {
		order.Width = widths()[0].id
	}
	text, err := json.Marshal(order)
	if err != nil {
		return report{}, err
	}
	p, err := s.startSelf(s.generatorCore, "generate", string(text))
	if err != nil {
		return report{}, err
	}
	if order.Calls == 0 && !s.width.fresh { // Wait has a bound of its own, which a long spell would pass
		if err := rig.Sleep(ctx, order.Length); err != nil {
			return report{}, err
		}
	}
	var got report
	if err = p.Wait(ctx); err == nil {
		err = json.Unmarshal([]byte(p.Logs()), &got)
	}
	if err != nil {
		return report{}, fmt.Errorf("generator: %w\n%s", err, s.rig.Logs())
	}
	r.sent += got.Calls
	return got, nil
}

func (s *stage) startSelf(core int, args ...string) (*rig.Process, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	return s.rig.Start(rig.Command{Path: self, Args: args, Env: oneCore(), CPUs: []int{core}})
}

func (t target) cpuTime() (time.Duration, error) {
	var total time.Duration
	for _, p := range t.processes {
		used, err := p.CPUTime()
		if err != nil {
			return 0, err
		}
		total += used
	}
	return total, nil
}
