package overload_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"extauthz/tools/rig"
)

const (
	gap      = 100 * time.Millisecond // between calls that leave a queue
	slotWait = 10 * time.Millisecond  // how long a call waits for a release to reach its node
)

func timedRules(patience string) string {
	return `domain: example
sources:
  user: {from: header.x-user}
descriptors:
  - key: user
    value: queued-*
    rate_limit: {unit: second, requests_per_unit: 10, algorithm: leaky_bucket, max_delay: 1s}
  - key: user
    value: patient-*
    rate_limit: {unit: second, requests_per_unit: 10, algorithm: leaky_bucket, max_delay: ` + patience + `}
  - key: user
    rate_limit: {concurrent: 4}
`
}

// gateway is an Envoy on generated configuration, between three nodes and a witness.
type gateway struct {
	*rig.Envoy
	cluster *rig.Cluster
	backend *rig.Witness
}

// errHurried marks a miss that no stall can explain.
var errHurried = errors.New("too early")

func TestQueuesAndSlots(t *testing.T) {
	must(t, build())
	r := rig.ForTest(t)
	// The nodes let patient users wait far longer than Envoy was configured for.
	nodeRules, err := r.WriteFile("rules.yaml", timedRules("10s"))
	must(t, err)
	envoyRules, err := r.WriteFile("rules.yaml", timedRules("1s"))
	must(t, err)
	g := gateway{backend: new(rig.Witness)}
	g.cluster, err = r.Cluster(t.Context(), rig.Embedded, 3, rig.NodeConfig{Rules: nodeRules})
	must(t, err)
	upstream, err := r.Serve(g.backend)
	must(t, err)

	for _, door := range []string{"ratelimit", "authz"} {
		g.Envoy, err = r.GeneratedEnvoy(t.Context(), g.cluster, envoyRules, door, upstream)
		must(t, err)
		t.Run(door, func(t *testing.T) {
			g.run(t, "queued", gap/4, g.burst)
			g.run(t, "patient", gap/4, g.burst)
			g.run(t, "crowd", gap/2, g.crowd)
			// Several short runs, since a long one is seldom free of stalls.
			for range 5 {
				g.run(t, "enough", slotWait/2, g.exactlyEnough)
			}
		})
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// run plays a scenario, in which Envoy must get every verdict in time. Only a late
// decision or a stall of the machine excuses a miss, and earns another try as a new user.
func (g gateway) run(t *testing.T, name string, stall time.Duration, scenario func(ctx context.Context, user string) error) {
	t.Run(name, func(t *testing.T) {
		const tries = 15
		counts := func() (late int, unanswered float64) {
			late, err := g.cluster.LateDecisions(t.Context())
			must(t, err)
			unanswered, err = g.Metric(t.Context(), "envoy_cluster_upstream_rq_timeout", `envoy_cluster_name="extauthz"`)
			must(t, err)
			return late, unanswered
		}
		for try := 1; ; try++ {
			lateBefore, unansweredBefore := counts()
			stop := rig.WatchStalls()
			miss := scenario(t.Context(), fmt.Sprintf("%s-%d-%s", name, try, t.Name()))
			lag := stop()
			late, unanswered := counts()
			if unanswered > unansweredBefore {
				miss = errors.Join(miss, fmt.Errorf("Envoy let %v calls through without a verdict", unanswered-unansweredBefore))
			}
			if miss == nil {
				return
			}
			t.Logf("try %d, with %d late decisions and timers up to %v late: %v", try, late-lateBefore, lag, miss)
			stalled := lag >= stall && (unanswered > unansweredBefore || !errors.Is(miss, errHurried))
			if late == lateBefore && !stalled || try == tries {
				t.FailNow()
			}
		}
	})
}

// together runs callers that each wait for one reply before their next call.
// It returns how long each refusal took.
func (g gateway) together(ctx context.Context, user string, callers, calls int) ([]time.Duration, error) {
	refusals := make([][]time.Duration, callers)
	var running sync.WaitGroup
	errs := make([]error, callers)
	for caller := range callers {
		running.Go(func() {
			for i := 0; i < calls && errs[caller] == nil; i++ {
				var status int
				sent := time.Now()
				if status, errs[caller] = g.get(ctx, user); status == http.StatusTooManyRequests {
					refusals[caller] = append(refusals[caller], time.Since(sent))
				}
			}
		})
	}
	running.Wait()
	return slices.Concat(refusals...), errors.Join(errs...)
}

func (g gateway) get(ctx context.Context, user string) (status int, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, g.URL(), nil)
	if err != nil {
		return 0, err
	}
	req.Header = http.Header{"X-User": {user}, "X-Hold": {"3ms"}}
	resp, err := rig.Do(req)
	if err == nil && resp.Status != http.StatusOK && resp.Status != http.StatusTooManyRequests {
		err = fmt.Errorf("status %d", resp.Status)
	}
	return resp.Status, err
}

// burst sends three seconds' worth of calls to a queue in which they can wait for one.
func (g gateway) burst(ctx context.Context, user string) error {
	began := time.Now()
	refused, err := g.together(ctx, user, 30, 1)
	if err != nil {
		return err
	}
	arrivals := g.backend.Seen(user).Arrivals
	for i, at := range arrivals {
		if after := at.Sub(began); after < time.Duration(i)*gap {
			return fmt.Errorf("%w: call %d reached the backend after %v", errHurried, i+1, after)
		}
	}
	for i := 1; i < len(arrivals); i++ {
		if got := arrivals[i].Sub(arrivals[i-1]); (got - gap).Abs() > gap/2 {
			return fmt.Errorf("call %d reached the backend %v after the one before, want %v", i+1, got, gap)
		}
	}
	if n := len(arrivals); n < 10 || n > 12 || n+len(refused) != 30 {
		return fmt.Errorf("%d calls reached the backend and %d were refused, want a second's worth of 30", n, len(refused))
	}
	if slowest := slices.Max(refused); slowest > 2*gap {
		return fmt.Errorf("a refusal took %v, want it at once", slowest)
	}
	return nil
}

func (g gateway) crowd(ctx context.Context, user string) error {
	refused, err := g.together(ctx, user, 40, 15)
	seen := g.backend.Seen(user)
	switch {
	case err != nil:
		return err
	case seen.MostInFlight > 4:
		return fmt.Errorf("%w: %d calls in flight, want 4", errHurried, seen.MostInFlight)
	case seen.MostInFlight < 4 || len(refused) == 0 || len(seen.Arrivals) < 20:
		return fmt.Errorf("%d admitted, %d refused and %d in flight, want all four slots in constant use", len(seen.Arrivals), len(refused), seen.MostInFlight)
	}
	return nil
}

func (g gateway) exactlyEnough(ctx context.Context, user string) error {
	refused, err := g.together(ctx, user, 4, 25)
	switch {
	case err != nil || len(refused) == 0:
		return err
	case slices.Min(refused) < slotWait*9/10: // a node leaves room for its timer to be late
		return fmt.Errorf("%w: refused after %v", errHurried, refused)
	default:
		return fmt.Errorf("%d of 100 calls were refused, after %v", len(refused), refused)
	}
}
