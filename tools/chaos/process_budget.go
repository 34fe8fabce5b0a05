package chaos

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"extauthz/tools/load"
	"extauthz/tools/rig"
)

// One payer spends a monthly budget, which no case's load exhausts.
const (
	budgetKey, payer = "budget", "payer"
	monthlyBudget    = 1_000_000
)

var budgetRule = fmt.Sprintf("- {key: %s, rate_limit: {unit: month, requests_per_unit: %d}}\n", budgetKey, monthlyBudget)

func costing(hits int) []byte {
	return load.Request(Domain, []load.Descriptor{{{Key: budgetKey, Value: payer}}}, uint32(hits))
}

// agreedBudget waits until the running nodes agree on what the payer has left.
func (t *Trial) agreedBudget(ctx context.Context, c *rig.Cluster) (left int, conns []*load.Conn, err error) {
	if conns, err = t.Dial(c.Running()...); err != nil {
		return 0, nil, err
	}
	// Until the last announcements are in, nodes can agree by each lacking as much.
	time.Sleep(200 * time.Millisecond)
	err = rig.Poll(ctx, func(context.Context) error {
		views, err := Remaining(conns, budgetKey, payer)
		if err != nil {
			return err
		}
		if left = slices.Min(views); left != slices.Max(views) {
			return fmt.Errorf("the nodes disagree on what remains: %v", views)
		}
		return nil
	})
	return left, conns, err
}

// exactBudget checks that every node shows want left, and that one lets the payer
// spend that and no more. Calls without a verdict, which are a miss of their own,
// may each have been charged.
func (t *Trial) exactBudget(ctx context.Context, c *rig.Cluster, want, withoutVerdict int) error {
	left, conns, err := t.agreedBudget(ctx, c)
	if err != nil {
		return err
	}
	t.Notef("%d remain, of %d unspent", left, want)
	if left > want || left < want-withoutVerdict {
		t.Missf("%d remain, want %d", left, want)
	}
	if r := conns[0].Call(costing(left+1), load.DefaultTimeout); r.Err != nil || !r.Over() {
		return errors.Join(fmt.Errorf("a call for %d was not refused, with %d left", left+1, left), r.Err)
	}
	return spend(ctx, conns[0], left)
}

// spend repeats a call until it is admitted. A late decision keeps to the node's
// share, and its refusal spends nothing.
func spend(ctx context.Context, conn *load.Conn, amount int) error {
	return rig.Poll(ctx, func(context.Context) error {
		r := conn.Call(costing(amount), time.Minute)
		if r.Err == nil && r.Over() {
			return fmt.Errorf("a call for %d was refused, though it fits", amount)
		}
		return r.Err
	})
}
