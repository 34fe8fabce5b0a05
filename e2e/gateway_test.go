package e2e

import (
	"context"
	"errors"
	"sync"
	"testing"

	"extauthz/tools/rig"
)

// gateway is an Envoy on generated configuration, between three nodes and a witness.
type gateway struct {
	*rig.Envoy
	cluster *rig.Cluster
	backend *rig.Witness
}

// atBothGateways runs a test on both doors at once, with timeouts that a busy
// machine cannot reach. The doors share the cluster, so each needs its own keys.
func atBothGateways(t *testing.T, rules string, test func(*testing.T, gateway)) {
	t.Helper()
	r := begin(t)
	path := writeRules(t, r, rules)
	c, backend := startCluster(t, r, rig.Embedded, path), new(rig.Witness)
	upstream, err := r.Serve(backend)
	must(t, err)
	tests := map[string]func(*testing.T){}
	for _, door := range []string{"ratelimit", "authz"} {
		e, err := r.GeneratedEnvoy(t.Context(), c, path, door, upstream, "--timeout", "20s")
		must(t, err)
		tests[door] = func(t *testing.T) { test(t, gateway{e, c, backend}) }
	}
	sideBySide(t, tests)
}

// sideBySide runs subtests that mostly wait. Unlike t.Parallel, it is not limited by the number of cores.
func sideBySide(t *testing.T, tests map[string]func(*testing.T)) {
	var running sync.WaitGroup
	for name, test := range tests {
		running.Go(func() { t.Run(name, test) })
	}
	running.Wait()
}

// headerRules is userRules, with the user taken from X-User.
func headerRules(limit string) string {
	return userRules(limit) + "sources:\n  user: {from: header.x-user}\n"
}

// untilDone is rig.Poll, but the first error ends it.
func untilDone(ctx context.Context, step func(context.Context) (done bool, err error)) (failure error) {
	err := rig.Poll(ctx, func(ctx context.Context) error {
		var done bool
		if done, failure = step(ctx); !done && failure == nil {
			return errors.New("not done")
		}
		return nil
	})
	return errors.Join(err, failure)
}
