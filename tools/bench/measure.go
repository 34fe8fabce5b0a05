package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"extauthz/tools/rig"
)

// longestSpell bounds one that ends after a number of calls.
const longestSpell = 20 * time.Second

// row holds a server's figures at one width, one for each turn.
type row struct {
	server
	width width
	// floor is the floor's row at the same width, whose turns pair with these.
	floor *row

	micros, perSecond, p99Millis []float64
}

// stage is one run of one server.
type stage struct {
	options
	server
	rig                       *rig.Rig
	width                     width
	target                    target
	serverCore, generatorCore int
	// sent counts the calls so far, so that a fresh width repeats none.
	sent int
}

// measure runs the servers in turns, so that a machine whose speed drifts treats them
// alike. Each is started for its turn, since even an idle one would disturb the others.
func measure(ctx context.Context, o options, w width) (rows []*row, err error) {
	for _, server := range servers(o, w) {
		r := &row{server: server, width: w}
		rows = append(rows, r)
		r.floor = rows[0]
	}
	for turn := range o.turns {
		for i := range rows {
			r := rows[(turn+i)%len(rows)] // none always goes first
			if err := onStage(ctx, o, r.server, w, r.takeTurn); err != nil {
				return nil, fmt.Errorf("%s: %w", r.name, err)
			}
		}
	}
	return rows, nil
}

// onStage starts a server, and stops it when use returns.
func onStage(ctx context.Context, o options, server server, w width, use func(context.Context, *stage) error) (err error) {
	cores, err := allowedCores()
	if err != nil {
		return err
	}
	s := &stage{options: o, server: server, width: w, serverCore: cores[len(cores)-1], generatorCore: cores[0]}
	if s.rig, err = rig.New(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.rig.Close()) }()
	if s.target, err = server.start(ctx, s); err != nil {
		return err
	}
	if w.door == envoyDoor {
		if s.target.http, err = s.startEnvoy(ctx); err != nil {
			return err
		}
	}
	return use(ctx, s)
}

func (r *row) takeTurn(ctx context.Context, s *stage) error {
	// A server is warm once it has seen every key, and has run for a while.
	for began := time.Now(); s.sent == 0 || time.Since(began) < s.warmUp; {
		if _, err := s.spell(ctx, spell{Length: longestSpell, Calls: manyKeys, InFlight: s.inFlight, WarmUp: true}); err != nil {
			return err
		}
	}
	// The spell pays for the work that the warm-up put off, and so may put off as much.
	before, err := s.target.cpuTime()
	if err != nil {
		return err
	}
	got, err := s.spell(ctx, spell{Length: s.length, InFlight: s.inFlight})
	if err != nil {
		return err
	}
	after, err := s.target.cpuTime()
	if err != nil {
		return err
	}
	r.micros = append(r.micros, (after-before).Seconds()*1e6/float64(got.Calls))
	r.perSecond = append(r.perSecond, float64(got.Calls)/got.Elapsed.Seconds())
	if !s.width.timed {
		return nil
	}
	// The backlog of a saturated server is no part of its latency.
	if _, err = s.spell(ctx, spell{Length: s.length, Rate: s.rate}); err != nil {
		return err
	}
	got, err = s.spell(ctx, spell{Length: s.length, Rate: s.rate})
	r.p99Millis = append(r.p99Millis, got.P99.Seconds()*1e3)
	return err
}

// spell runs the generator against the server.
func (s *stage) spell(ctx context.Context, order spell) (report, error) {
	order.Width, order.Kind, order.First = cmp.Or(order.Width, s.width.id), s.kind, s.sent
	if order.Addrs = s.target.grpc; s.width.door != grpcDoor {
		order.Addrs = s.target.http
	}
	if s.kind == floorKind && !s.width.ownFloor {
		order.Width, order.Addrs = widths()[0].id, s.target.grpc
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
	s.sent += got.Calls
	return got, nil
}

func (s *stage) startSelf(core int, args ...string) (*rig.Process, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	return s.rig.Start(rig.Command{Path: self, Args: args, Env: oneCore(), CPUs: []int{core}})
}
