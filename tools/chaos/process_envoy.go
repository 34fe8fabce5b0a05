package chaos

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"extauthz/tools/load"
	"extauthz/tools/rig"
)

const (
	requestsPerSecond = 300
	// realDrain is a cluster's default, which the rig otherwise turns off.
	realDrain = "--drain-delay=5s"
)

// A gateway is an Envoy that spends the payer's budget all the time.
type gateway struct {
	*rig.Envoy
	rig.Discovery
	cluster *rig.Cluster
	stop    func() Calls
}

// gateway runs the example's Envoy, health checks and all, with [Deadline].
func (t *Trial) gateway(ctx context.Context, bus rig.Bus, descriptors string) (g gateway, err error) {
	if g.cluster, _, err = t.durableTrio(ctx, bus, descriptors, realDrain); err != nil {
		return g, err
	}
	g.Envoy, g.Discovery, err = t.DiscoveringEnvoy(ctx, g.cluster,
		rig.Edit{Old: "timeout: 0.1s", New: fmt.Sprintf("timeout: %gs", Deadline.Seconds())},
		rig.Edit{Old: "domain: example", New: "domain: " + Domain},
		rig.Edit{Old: "{remote_address: {}}", New: fmt.Sprintf("{generic_key: {descriptor_key: %s, descriptor_value: %s}}", budgetKey, payer)},
	)
	if err != nil {
		return g, err
	}
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan Calls, 1)
	go func() { done <- requestUntilDone(ctx, g.URL()) }()
	g.stop = sync.OnceValue(func() Calls { cancel(); return <-done })
	t.atEnd(func() { g.stop() })
	return g, rig.Sleep(ctx, time.Second)
}

// requestUntilDone gives an Err to each request that a node did not admit.
func requestUntilDone(ctx context.Context, url string) (requests Calls) {
	client := &http.Client{Timeout: load.DefaultTimeout, Transport: &http.Transport{MaxIdleConnsPerHost: requestsPerSecond}}
	defer client.CloseIdleConnections()
	ticker := time.NewTicker(time.Second / requestsPerSecond)
	defer ticker.Stop()
	var mu sync.Mutex
	var inFlight sync.WaitGroup
	for ; ctx.Err() == nil; <-ticker.C {
		inFlight.Go(func() {
			r := load.Reply{Sent: time.Now()}
			r.Err = requestAdmitted(client, url)
			r.Received = time.Now()
			mu.Lock()
			defer mu.Unlock()
			requests = append(requests, r)
		})
	}
	inFlight.Wait()
	return requests
}

func requestAdmitted(client *http.Client, url string) error {
	resp, err := client.Get(url)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if left := resp.Header.Get("X-RateLimit-Remaining"); resp.StatusCode != http.StatusOK || left == "" {
		return fmt.Errorf("status %d with X-RateLimit-Remaining %q", resp.StatusCode, left)
	}
	_, err = io.Copy(io.Discard, resp.Body)
	return err
}

// judge ends the load. Clients and Envoy's own counters must show a verdict for
// every request, and the nodes must have counted each once.
func (g gateway) judge(ctx context.Context, t *Trial) error {
	requests := g.stop()
	failed := requests.where(func(r load.Reply) bool { return r.Err != nil })
	page, err := rig.Get(ctx, g.Admin, "/stats/prometheus")
	if err != nil {
		return err
	}
	admitted, err := rig.Sum(page, "envoy_cluster_ratelimit_ok")
	if err != nil {
		return err
	}
	timeouts, err := rig.Sum(page, "envoy_cluster_upstream_rq_timeout", `envoy_cluster_name="extauthz"`)
	if err != nil {
		return err
	}
	var faults float64
	if name := "envoy_cluster_ratelimit_error"; strings.Contains(page, name) { // Envoy adds it at the first error
		if faults, err = rig.Sum(page, name); err != nil {
			return err
		}
	}
	t.Notef("%d of %d requests had no verdict; Envoy counted %.0f errors and %.0f timeouts", len(failed), len(requests), faults, timeouts)
	if int(admitted) != len(requests)-len(failed) || int(max(faults, timeouts)) > len(failed) {
		t.Missf("Envoy counted %.0f verdicts, and its clients saw %d", admitted, len(requests)-len(failed))
	}
	if len(failed) > 0 {
		// Only a timeout can be the machine's doing. Envoy's timers round to a millisecond.
		early := failed.where(func(r load.Reply) bool { return took(r) < Deadline-time.Millisecond })
		calm := failed.where(func(r load.Reply) bool { return t.control.heldUp(r.Sent, r.Received) < Stall })
		if len(early) > 0 {
			t.Missf("%d requests failed before the deadline, one with: %v", len(early), early[0].Err)
		} else {
			shown := append(calm, failed...)[0]
			t.MissUnlessStalledf(shown.Sent, shown.Received, Stall, "%d requests had no verdict, one after %s", len(failed), Millis(took(shown)))
		}
	}
	return t.exactBudget(ctx, g.cluster, monthlyBudget-int(admitted), len(failed))
}

func rollingRestart(ctx context.Context, t *Trial, bus rig.Bus) error {
	g, err := t.gateway(ctx, bus, budgetRule)
	if err != nil {
		return err
	}
	for _, n := range g.cluster.Nodes {
		if err := n.Restart(ctx); err != nil {
			return err
		}
		if err := awaitInService(ctx, n); err != nil {
			return err
		}
	}
	return g.judge(ctx, t)
}

// awaitInService waits until Envoy sends a node calls.
func awaitInService(ctx context.Context, n *rig.Node) error {
	return n.Await(ctx, func(ctx context.Context) error {
		calls, err := n.Metric(ctx, "extauthz_calls_total")
		if err == nil && calls < requestsPerSecond/5 {
			err = fmt.Errorf("only %.0f calls came from Envoy", calls)
		}
		return err
	})
}

func scale(ctx context.Context, t *Trial, bus rig.Bus) error {
	const hotLimit = 1000
	g, err := t.gateway(ctx, bus, fmt.Sprintf("%s- {key: hot, rate_limit: {unit: minute, requests_per_unit: %d}}", budgetRule, hotLimit))
	if err != nil {
		return err
	}
	c := g.cluster
	spendOnLast := func() error {
		conns, err := t.Dial(c.Nodes[len(c.Nodes)-1])
		if err != nil {
			return err
		}
		size, began := len(c.Running()), time.Now()
		admitted := Send(ctx, conns, hotLimit*11/10, hotLimit, Always(Hit("hot", fmt.Sprint(size)))).Admitted()
		t.Notef("one node of %d admitted %d of a limit of %d", size, admitted, hotLimit)
		if admitted != hotLimit {
			t.MissUnlessStalledf(began, time.Now(), Stall, "one node of %d admitted %d, want %d", size, admitted, hotLimit)
		}
		return nil
	}

	for range 2 {
		if _, err := c.AddDurable(); err != nil {
			return err
		}
	}
	if err := g.Publish(c.Nodes); err != nil {
		return err
	}
	first, added := c.Nodes[:3], c.Nodes[3:]
	for _, n := range added {
		if err := awaitInService(ctx, n); err != nil {
			return err
		}
	}
	if err := spendOnLast(); err != nil {
		return err
	}
	// The list changes last, so only the drain keeps calls from the nodes that leave.
	if err := stopTogether(ctx, first); err != nil {
		return err
	}
	if err := g.Publish(added); err != nil {
		return err
	}
	if err := spendOnLast(); err != nil {
		return err
	}
	return g.judge(ctx, t)
}
