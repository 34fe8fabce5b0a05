package e2e

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"testing"

	"extauthz/tools/rig"
)

// queueRules has a queue of one place, in which a call waits a minute. A call also takes
// a slot, which shows that it is waiting. e2e/overload tests queues that move.
const queueRules = `domain: example
sources:
  user: {from: header.x-user}
  team: {from: header.x-team}
descriptors:
  - key: user
    rate_limit: {unit: minute, requests_per_unit: 1, algorithm: leaky_bucket, max_delay: 60s}
  - key: team
    rate_limit: {concurrent: 100, lease: 10m}
`

func TestCallerWhoLeavesFreesItsPlace(t *testing.T) {
	atBothGateways(t, queueRules, func(t *testing.T, g gateway) {
		exactly(t, g.cluster, func(key string) error {
			h := headers{"X-User": key, "X-Team": key}
			if _, err := expect(t.Context(), g.Envoy, h, http.StatusOK); err != nil {
				return err
			}
			// Each caller needs the place that the last one left.
			for caller := range 4 {
				if err := queueAndLeave(t, g, key, h); err != nil {
					return fmt.Errorf("caller %d: %w", caller+1, err)
				}
			}
			if n := len(g.backend.Seen(key).Arrivals); n != 1 {
				return fmt.Errorf("%d calls reached the backend, want only the first", n)
			}
			return nil
		})
	})
}

func queueAndLeave(t *testing.T, g gateway, key string, h headers) error {
	if err := awaitBalance(t, g.cluster.Nodes, "team", key, 100, 100); err != nil {
		return fmt.Errorf("the last caller's slot: %w", err)
	}
	ctx, leave := context.WithCancelCause(t.Context())
	defer leave(nil)
	go func() {
		// News of the free place may still be on its way. Left alone, it would take a minute.
		leave(untilDone(ctx, func(ctx context.Context) (bool, error) {
			_, err := expect(ctx, g.Envoy, h, http.StatusTooManyRequests)
			return false, err
		}))
	}()
	for _, n := range g.cluster.Nodes {
		if err := rig.Poll(ctx, func(context.Context) error { return balance(t, n, "team", key, 99, 100) }); err != nil {
			return fmt.Errorf("it never joined the queue: %w", err)
		}
	}
	refusal, err := expect(ctx, g.Envoy, h, http.StatusTooManyRequests, http.StatusTooManyRequests, http.StatusTooManyRequests)
	return errors.Join(err, headerBetween(refusal, "Retry-After", 1, 60), context.Cause(ctx))
}
