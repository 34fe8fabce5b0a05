package chaos

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"extauthz/tools/load"
	"extauthz/tools/rig"
)

var soakLength = flag.Duration("soak", 10*time.Minute, "how long the soak lasts")

const (
	soakRate  = 200 // calls a second, to the node that stays and again to its peers
	soakRound = 3 * time.Second
	// The last third's median may be this far above the middle third's.
	heapGrowth, goroutineGrowth = 0.05, 2
)

// soakKeys churn. Only the last has a fixed set of values, whose counts outlive the restarts.
var soakKeys = []string{"sliding", "fixed", "token", "leaky", "slots", "monthly"}

// soakRules differ in each round, by an amount and by the name of one rule.
func soakRules(round int) string {
	return fmt.Sprintf(`domain: %s
descriptors:
- {key: sliding, detailed_metric: true, rate_limit: {unit: second, unit_multiplier: 5, requests_per_unit: %d}}
- {key: fixed, rate_limit: {unit: second, unit_multiplier: 2, requests_per_unit: 3, algorithm: fixed_window}}
- {key: token, rate_limit: {unit: second, requests_per_unit: 2, algorithm: token_bucket}}
- {key: leaky, rate_limit: {unit: second, requests_per_unit: 20, algorithm: leaky_bucket}}
- {key: slots, rate_limit: {concurrent: 2, lease: 2s}}
- {key: monthly, rate_limit: {unit: month, requests_per_unit: 1000000}}
- {key: round-%d, rate_limit: {unit: second, requests_per_unit: 1}}
`, Domain, 2+round%3, round)
}

// A churn deals calls from one sequence, so that all nodes meet the same keys.
type churn struct{ next, leases atomic.Int64 }

// run calls for a while, and releases every other lease. The rest expire.
func (ch *churn) run(ctx context.Context, conns []*load.Conn, length time.Duration) load.Result {
	const callsPerValue, monthlyValues = 4, 100
	return load.Paced(ctx, load.Job{
		Conns: conns, Duration: length,
		Message: func(int) []byte {
			i := int(ch.next.Add(1))
			key, value := soakKeys[i%len(soakKeys)], i/len(soakKeys)/callsPerValue
			if key == "monthly" {
				value %= monthlyValues
			}
			return Hit(key, strconv.Itoa(value))
		},
		Each: func(_ int, r load.Reply) {
			if lease, _ := r.Lease(); lease != "" && ch.leases.Add(1)%2 == 0 {
				conns[0].Send(load.Method, load.Release(Domain, lease), load.DefaultTimeout, func(load.Reply) {})
			}
		},
	}, soakRate)
}

// soak watches one node while its two peers are stopped and killed in turn.
func soak(ctx context.Context, t *Trial) error {
	rules, err := t.WriteFile("rules.yaml", soakRules(0))
	if err != nil {
		return err
	}
	c, err := t.DurableCluster(ctx, rig.Embedded, 3, rig.NodeConfig{Rules: rules})
	if err != nil {
		return err
	}
	stays, peers := c.Nodes[0], c.Nodes[1:]
	conns, err := t.Dial(stays)
	if err != nil {
		return err
	}
	var ch churn
	done := make(chan load.Result, 1)
	go func() { done <- ch.run(ctx, conns, *soakLength) }()

	var heap, goroutines []float64
	for round, end := 1, time.Now().Add(*soakLength-soakRound); time.Now().Before(end); round++ {
		if err := rig.Replace(rules, soakRules(round)); err != nil {
			return err
		}
		peerConns, err := t.Dial(peers...)
		if err != nil {
			return err
		}
		if err := ch.run(ctx, peerConns, soakRound).Err; err != nil {
			return err
		}
		// Asking for a heap profile this way collects first, which leaves the live heap.
		_, err = rig.Get(ctx, stays.Admin, "/debug/pprof/heap?gc=1")
		live, err1 := stays.Metric(ctx, "go_memstats_heap_alloc_bytes")
		running, err2 := stays.Metric(ctx, "go_goroutines")
		if err := errors.Join(err, err1, err2); err != nil {
			return err
		}
		heap, goroutines = append(heap, live/mebibyte), append(goroutines, running)

		if peer := peers[round%2]; round%3 == 0 {
			err = peer.Kill()
		} else {
			err = peer.Stop(ctx)
		}
		if err := errors.Join(err, c.Revive(ctx)); err != nil {
			return err
		}
	}
	result := <-done
	reloads, err1 := stays.Metric(ctx, "extauthz_rules_loads_total", `result="success"`)
	released, err2 := stays.Metric(ctx, "extauthz_leases_released_total")
	if err := errors.Join(err1, err2, result.Err); err != nil {
		return err
	}
	t.Notef("%d calls admitted and %d refused, %.0f leases released, %.0f reloads, %d restarts", result.Allowed, result.Refused, released, reloads-1, len(heap))
	if result.Refused == 0 || released == 0 || int(reloads) <= len(heap) || len(heap) < 9 {
		return errors.New("too little happened to judge: the soak needs refusals, releases, a reload in each round, and nine rounds")
	}
	middle, last := laterThirds(heap)
	t.Notef("median live heap %.2f MiB in the middle third and %.2f in the last", middle, last)
	if last > middle*(1+heapGrowth) {
		t.Missf("the live heap grew by %.1f%%, want at most %g%%", 100*(last/middle-1), 100*heapGrowth)
	}
	middle, last = laterThirds(goroutines)
	t.Notef("goroutines %.0f and %.0f", middle, last)
	if last > middle+goroutineGrowth {
		t.Missf("goroutines grew by %.0f, want at most %d", last-middle, goroutineGrowth)
	}
	return nil
}

// laterThirds returns the medians of the middle and the last third. The first is warm-up.
func laterThirds(samples []float64) (middle, last float64) {
	third := len(samples) / 3
	median := func(from int) float64 { return slices.Sorted(slices.Values(samples[from : from+third]))[third/2] }
	return median(len(samples) - 2*third), median(len(samples) - third)
}
