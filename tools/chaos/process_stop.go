package chaos

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"extauthz/tools/load"
	"extauthz/tools/rig"
)

const (
	callsPerNode = 300 // a second
	// The most that a crash may lose: of one node, and of all.
	unannounced = 50 * time.Millisecond
	unwritten   = 3 * time.Second // saves are 2 s apart
)

func stopTogether(ctx context.Context, nodes []*rig.Node) error {
	var stopping errgroup.Group
	for _, n := range nodes {
		stopping.Go(func() error { return n.Stop(ctx) })
	}
	return stopping.Wait()
}

// stopAll has no deadline that a busy machine could reach, so each call is either
// answered or turned away uncharged.
func stopAll(ctx context.Context, t *Trial, bus rig.Bus) error {
	c, conns, err := t.durableTrio(ctx, bus, budgetRule)
	if err != nil {
		return err
	}
	sending, stop := context.WithCancel(ctx)
	defer stop()
	done := make(chan load.Result, 1)
	go func() {
		job := load.Job{Conns: conns, Message: Always(Hit(budgetKey, payer)), Duration: untilStopped, Timeout: time.Minute}
		done <- load.Paced(sending, job, 3*callsPerNode)
	}()
	err = rig.Poll(ctx, func(ctx context.Context) error {
		calls, err := c.Metric(ctx, "extauthz_calls_total", `result="allowed"`)
		if err == nil && calls < 3*callsPerNode {
			err = fmt.Errorf("only %.0f calls were admitted", calls)
		}
		return err
	})
	if err = errors.Join(err, stopTogether(ctx, c.Nodes)); err != nil {
		return err
	}
	stop()
	spent := (<-done).Allowed
	if err := c.Revive(ctx); err != nil {
		return err
	}
	return t.exactBudget(ctx, c, monthlyBudget-spent, 0)
}

func replaceAll(ctx context.Context, t *Trial, bus rig.Bus) error {
	const limit, spent = 100, 90
	c, conns, err := t.durableTrio(ctx, bus, fmt.Sprintf("- {key: %s, rate_limit: {unit: day, requests_per_unit: %d, algorithm: sliding_window}}", budgetKey, limit))
	if err != nil {
		return err
	}
	for i := range spent {
		if err := spend(ctx, conns[i%len(conns)], 1); err != nil {
			return err
		}
	}
	for _, old := range c.Running() {
		if _, err := c.AddDurable(); err != nil {
			return err
		}
		if err := c.AwaitMesh(ctx); err != nil {
			return err
		}
		if err := old.Stop(ctx); err != nil {
			return err
		}
	}
	c.Nodes = c.Running()
	if err := stopTogether(ctx, c.Nodes); err != nil {
		return err
	}
	if err := c.Revive(ctx); err != nil {
		return err
	}
	return t.exactBudget(ctx, c, limit-spent, 0)
}

func killOne(ctx context.Context, t *Trial, bus rig.Bus) error {
	return t.crashUnderLoad(ctx, bus, 1, unannounced)
}

func killAll(ctx context.Context, t *Trial, bus rig.Bus) error {
	return t.crashUnderLoad(ctx, bus, 3, unwritten)
}

// crashUnderLoad kills some of three nodes. What is lost must be no more than they
// admitted in their last moments, whose length is mark.
func (t *Trial) crashUnderLoad(ctx context.Context, bus rig.Bus, victims int, mark time.Duration) error {
	c, conns, err := t.durableTrio(ctx, bus, budgetRule)
	if err != nil {
		return err
	}
	var stops []func() Calls
	for _, conn := range conns {
		stops = append(stops, t.Load(ctx, []*load.Conn{conn}, callsPerNode, Always(Hit(budgetKey, payer))))
	}
	// Longer than the mark, so that losing everything cannot meet it.
	if err := rig.Sleep(ctx, mark+2500*time.Millisecond); err != nil {
		return err
	}
	killed := time.Now()
	for _, n := range c.Nodes[:victims] {
		if err := n.Kill(); err != nil {
			return err
		}
	}
	if victims == len(c.Nodes) {
		err = c.Revive(ctx)
	} else {
		err = c.Nodes[victims].AwaitMetric(ctx, float64(victims), "extauthz_peers", `state="silent"`)
	}
	if err != nil {
		return err
	}
	var dead, alive Calls
	for i, stop := range stops {
		if i < victims {
			dead = append(dead, stop()...)
		} else {
			alive = append(alive, stop()...)
		}
	}
	if len(alive) > 0 {
		t.NoneFailed(alive)
	}
	left, _, err := t.agreedBudget(ctx, c)
	if err != nil {
		return err
	}
	t.judgeLoss(dead, alive, monthlyBudget-left, killed, mark)
	return nil
}

func (t *Trial) judgeLoss(dead, alive Calls, counted int, killed time.Time, mark time.Duration) {
	all := slices.Concat(dead, alive)
	lost := all.Admitted() - counted
	if lost <= 0 {
		t.Notef("none of %d admitted calls lost", all.Admitted())
		// A call that was cut off may have been charged.
		cutOff := all.where(func(r load.Reply) bool { return r.Err != nil && took(r) > 0 && r.Sent.Before(killed.Add(Deadline)) })
		if -lost > len(cutOff)+len(alive.Failed()) {
			t.Missf("%d were counted, but only %d admitted", counted, all.Admitted())
		}
		return
	}
	newest := dead.where(func(r load.Reply) bool { return r.Err == nil })
	slices.SortFunc(newest, func(a, b load.Reply) int { return b.Received.Compare(a.Received) })
	if lost > len(newest) {
		t.Missf("%d calls were lost, more than the %d that the dead admitted", lost, len(newest))
		return
	}
	age := killed.Sub(newest[lost-1].Received)
	t.Notef("%d of %d admitted calls lost, those of the last %s", lost, all.Admitted(), Millis(max(age, 0)))
	if age > mark {
		t.MissUnlessStalledf(killed.Add(-age), killed, age-mark, "the last %s were lost, want at most %v", Millis(age), mark)
	}
}
