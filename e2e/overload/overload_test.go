// Package overload_test holds adaptive limits to their marks on real processes.
// It depends on real time, so `make test` runs it with nothing beside it.
package overload_test

import (
	"context"
	"fmt"
	"sync"
	"testing"

	"extauthz/tools/overload"
	"extauthz/tools/rig"
)

func TestLatencyTarget(t *testing.T) {
	unlessStalled(t, 3, func(ctx context.Context, r *rig.Rig) (overload.Result, error) {
		return overload.Run(ctx, r, overload.Adaptive)
	})
}

func TestDeclaredCapacity(t *testing.T) {
	for name, load := range map[string]overload.Declared{
		"200 on one node":    {Nodes: 1, Capacity: 200},
		"200 on five nodes":  {Nodes: 5, Capacity: 200},
		"1000 on one node":   {Nodes: 1, Capacity: 1000},
		"1000 on five nodes": {Nodes: 5, Capacity: 1000},
		// An even share would be under a third of what the vital client offers.
		"high priority loses nothing": {Nodes: 3, Capacity: 400, Vital: 0.7},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			unlessStalled(t, 5, load.Run)
		})
	}
}

var build = sync.OnceValue(func() error { return rig.Build("build") })

type result interface {
	fmt.Stringer
	Judge() error
	Stalled() bool
}

// unlessStalled judges a run. Only a stall of the machine excuses a miss, and
// earns another try on fresh processes.
func unlessStalled[R result](t *testing.T, tries int, run func(context.Context, *rig.Rig) (R, error)) {
	t.Helper()
	if err := build(); err != nil {
		t.Fatal(err)
	}
	for try := 1; ; try++ {
		r := rig.ForTest(t)
		got, err := run(t.Context(), r)
		if err != nil {
			t.Fatal(err)
		}
		t.Log(got)
		miss := got.Judge()
		if miss == nil {
			return
		}
		if !got.Stalled() || try == tries {
			t.Fatalf("try %d: %v", try, miss)
		}
		t.Logf("trying again after a stall: %v", miss)
		if err := r.Close(); err != nil {
			t.Fatal(err)
		}
	}
}
