package main

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"time"

	"extauthz/tools/rig"
)

// slowestFill is the least rate, in calls a second, at which no key expires too soon.
const slowestFill = 70_000

// restFor is how long an empty node is watched, for the pauses that are not the table's.
const restFor = 30 * time.Second

// footprint is what a table of keys that were each seen once costs a node.
type footprint struct {
	keys int
	// empty and full are the most resident bytes, under load, before the keys and with them.
	empty, full                  float64
	atRest, inSnapshot, inExpiry pause
}

// pause is the longest call at a fixed rate, and the longest that the machine held up an
// idle process meanwhile.
type pause struct{ call, machine time.Duration }

func (p pause) String() string {
	return fmt.Sprintf("%.1f (%.1f)", p.call.Seconds()*1e3, p.machine.Seconds()*1e3)
}

// memory measures a node, on all cores, for each number of keys.
func memory(ctx context.Context, o options) (string, error) {
	table := "| Keys | Resident MB before | Resident MB after | Bytes for a key | Longest call (stall) at rest, ms | In a snapshot | While all expire |\n" +
		"|--:|--:|--:|--:|--:|--:|--:|\n"
	node := nodes(1, false)
	node.unpinned = true
	if o.keys == nil {
		o.keys = []int{1_000_000, 10_000_000}
	}
	for _, keys := range o.keys {
		f, w := footprint{keys: keys}, widthNamed("new")
		w.rules = clientRule(fmt.Sprintf("rate_limit: {unit: second, unit_multiplier: %d, requests_per_unit: %d}", 20+keys/slowestFill, farLimit))
		if err := onStage(ctx, o, node, w, f.measure); err != nil {
			return table, fmt.Errorf("%d keys: %w", keys, err)
		}
		table += fmt.Sprintf("| %s | %.0f | %.0f | %.0f | %s | %s | %s |\n", grouped(float64(keys)), f.empty/1e6, f.full/1e6, (f.full-f.empty)/float64(keys),
			f.atRest, f.inSnapshot, f.inExpiry)
	}
	return table, nil
}

func (f *footprint) measure(ctx context.Context, s *stage) (err error) {
	node := s.target.nodes[0]
	// The collector's room for gRPC's garbage is there whatever the number of keys.
	if _, err := s.spell(ctx, spell{Width: "hot", Length: s.length, InFlight: s.inFlight}); err != nil {
		return err
	}
	if f.empty, err = mostResident(node.PID()); err != nil {
		return err
	}
	// longest calls on one key until a metric's value is done, and for at least one spell.
	longest := func(metric string, done func(float64) bool) (most pause, err error) {
		stalled := rig.WatchStalls()
		defer func() { most.machine = stalled() }()
		for deadline := time.Now().Add(10 * time.Minute); time.Now().Before(deadline); {
			got, err := s.spell(ctx, spell{Width: "hot", Length: 5 * time.Second, Rate: s.rate})
			if err != nil {
				return most, err
			}
			most.call = max(most.call, got.Longest)
			if value, err := node.Metric(ctx, metric); err != nil || done(value) {
				return most, err
			}
		}
		return most, fmt.Errorf("%s never got there", metric)
	}
	rested := time.Now().Add(restFor)
	if f.atRest, err = longest("extauthz_table_keys", func(float64) bool { return time.Now().After(rested) }); err != nil {
		return err
	}
	for end := s.sent + f.keys; s.sent < end; {
		if _, err := s.spell(ctx, spell{Length: longestSpell, Calls: min(end-s.sent, s.width.keys), InFlight: s.inFlight}); err != nil {
			return err
		}
	}
	if held, err := node.Metric(ctx, "extauthz_table_keys"); err != nil || int(held) < f.keys {
		return fmt.Errorf("the node holds only %.0f keys: %w", held, err)
	}
	// A node that finds its file gone writes a snapshot. One may be under way, and fail.
	if err := os.RemoveAll(s.target.home); err != nil {
		return err
	}
	rewrites, err := node.Metric(ctx, "extauthz_state_rewrites_total")
	if err != nil {
		return err
	}
	if f.inSnapshot, err = longest("extauthz_state_rewrites_total", func(n float64) bool { return n > rewrites }); err != nil {
		return err
	}
	if f.inExpiry, err = longest("extauthz_table_keys", func(n float64) bool { return n <= 1 }); err != nil {
		return err
	}
	f.full, err = mostResident(node.PID())
	return err
}

var highWater = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

func mostResident(pid int) (bytes float64, err error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	match := highWater.FindSubmatch(status)
	if match == nil {
		return 0, fmt.Errorf("no resident size for process %d: %w", pid, err)
	}
	kilobytes, err := strconv.ParseFloat(string(match[1]), 64)
	return 1024 * kilobytes, err
}
