package chaos

import (
	"context"
	"fmt"
	"os"
	"time"

	"extauthz/tools/rig"
)

// A wrongClock is the file from which a node built with the tag clockfault reads its error.
type wrongClock string

func (w wrongClock) set(by time.Duration) error {
	// The node reads at any moment, and must not see the file empty.
	if err := os.WriteFile(string(w)+".new", []byte(by.String()), 0o600); err != nil {
		return err
	}
	return os.Rename(string(w)+".new", string(w))
}

func (t *Trial) clockNode(rules string, args []string, wrongBy time.Duration) (*rig.Node, wrongClock, error) {
	binary, err := rig.RepoPath("bin/extauthz-clockfault")
	if err != nil {
		return nil, "", err
	}
	path, err := t.WriteFile("clock", wrongBy.String())
	if err != nil {
		return nil, "", err
	}
	n, err := t.Node(rig.NodeConfig{Binary: binary, Rules: rules, Args: args, Env: []string{"CLOCK_FAULT=" + path}})
	return n, wrongClock(path), err
}

// clockCase gives one node a clock that is wrong by one amount at its start, by another
// in the fault and by a third after it. The cluster must stay exact.
func clockCase(bus rig.Bus, name, title string, first, then, last time.Duration) Case {
	setUp := func(ctx context.Context, t *Trial, rules string) (stage, error) {
		if err := t.proveClockFault(ctx, rules); err != nil {
			return stage{}, err
		}
		flags, _, err := t.busFlags(ctx, bus, 3)
		if err != nil {
			return stage{}, err
		}
		c, err := t.form(ctx, rules, flags[:2]...)
		if err != nil {
			return stage{}, err
		}
		n, clock, err := t.clockNode(rules, flags[2], first)
		if err != nil {
			return stage{}, err
		}
		c.Nodes = append(c.Nodes, n)
		return stage{Cluster: c, strike: func() error { return clock.set(then) }, heal: func() error { return clock.set(last) }}, c.AwaitMesh(ctx)
	}
	return Case{Name: prefix(bus) + "clock-" + name, Title: title,
		Run: outage{stage: setUp, lasts: 2 * time.Second, least: outageLimit, most: outageLimit}.run}
}

// proveClockFault shows that the fault is real: it makes a node alone forget a count.
func (t *Trial) proveClockFault(ctx context.Context, rules string) error {
	n, clock, err := t.clockNode(rules, nil, 0)
	if err != nil {
		return err
	}
	conns, err := t.dialWhenReady(ctx, n)
	if err != nil {
		return err
	}
	conns[0].Call(Hit("hourly", "v"), 0)
	if err := AwaitRemaining(ctx, conns, "hourly", "v", outageLimit-1); err != nil {
		return err
	}
	if err := clock.set(2 * time.Hour); err != nil {
		return err
	}
	if err := AwaitRemaining(ctx, conns, "hourly", "v", outageLimit); err != nil {
		return fmt.Errorf("the clock did not step: %w", err)
	}
	return n.Kill()
}
