package e2e

import (
	"context"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"extauthz/tools/rig"
)

// A heavy client calls 25 times a second, a quarter of its full limit.
const (
	fullLimit  = 6000
	heavyEvery = 40 * time.Millisecond
)

// signalRules gives each load a key of the same name, with an adaptive limit.
func signalRules(signals map[string]string) string {
	loads, descriptors := "domain: example\nload:\n", "descriptors:\n"
	for name, signal := range signals {
		loads += fmt.Sprintf("  %s: {%s}\n", name, signal)
		descriptors += fmt.Sprintf("  - {key: %s, rate_limit: {unit: minute, requests_per_unit: %d, adaptive: {load: %[1]s}}}\n", name, fullLimit)
	}
	return loads + descriptors
}

func submit(ctx context.Context, method, url, body string) (rig.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return rig.Response{}, err
	}
	return rig.Do(req)
}

// steer puts a value or a pin.
func steer(ctx context.Context, n *rig.Node, path, body string) error {
	resp, err := submit(ctx, http.MethodPut, "http://"+n.Admin.String()+"/api/v1/"+path, body)
	if err == nil && resp.Status != http.StatusNoContent {
		err = fmt.Errorf("PUT %s: status %d: %s", path, resp.Status, resp.Body)
	}
	return err
}

// A loadView is one load as one node shows it.
type loadView struct {
	t    *testing.T
	node *rig.Node
	load string
}

func (v loadView) call(ctx context.Context, client string) (rig.Response, error) {
	return submit(ctx, http.MethodPost, "http://"+v.node.HTTP.String()+"/json",
		fmt.Sprintf(`{"domain": "example", "descriptors": [{"entries": [{"key": %q, "value": %q}]}]}`, v.load, client))
}

// keepCalling offers the heavy client's calls until the test ends.
func (v loadView) keepCalling() {
	repeat(v.t, heavyEvery, func(ctx context.Context) error {
		_, err := v.call(ctx, "heavy")
		return err
	})
}

// repeat runs step at an interval until the test ends.
func repeat(t *testing.T, every time.Duration, step func(context.Context) error) {
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		for ctx := t.Context(); rig.Sleep(ctx, every) == nil; {
			if err := step(ctx); err != nil && ctx.Err() == nil {
				t.Error(err)
				return
			}
		}
	})
}

// await waits for a series of extauthz_load_* to be 1.
func (v loadView) await(metric, label, value string) {
	v.t.Helper()
	must(v.t, v.node.Await(v.t.Context(), func(ctx context.Context) error {
		got, err := v.node.Metric(ctx, "extauthz_load_"+metric, fmt.Sprintf("load=%q", v.load), fmt.Sprintf("%s=%q", label, value))
		if err != nil || got == 1 {
			return err
		}
		status, _ := rig.Get(ctx, v.node.Admin, "/api/v1/load/"+v.load) // only to explain
		_ = rig.Sleep(ctx, 100*time.Millisecond)                        // Scrapes cost CPU.
		return fmt.Errorf("%s is not %s: %s", metric, value, status)
	}))
}

// awaitReduced waits until the metrics blame a signal, and the heavy client is
// refused and told of a lower limit.
func (v loadView) awaitReduced(cause string) {
	v.t.Helper()
	v.await("cause", "signal", cause)
	must(v.t, v.node.Await(v.t.Context(), func(ctx context.Context) error {
		resp, err := v.call(ctx, "heavy")
		if err != nil {
			return err
		}
		limit, err := strconv.Atoi(resp.Header.Get("X-RateLimit-Limit"))
		if err != nil || limit >= fullLimit || resp.Status != http.StatusTooManyRequests || resp.Header.Get("Retry-After") == "" {
			return fmt.Errorf("%s: want a refusal under a reduced limit, got %d %v", v.load, resp.Status, resp.Header)
		}
		return nil
	}))
}

// awaitFull waits for the normal state, in which the heavy client has its full limit.
func (v loadView) awaitFull() {
	v.t.Helper()
	v.await("state", "state", "normal")
	resp, err := v.call(v.t.Context(), "heavy")
	must(v.t, err)
	if resp.Status != http.StatusOK || resp.Header.Get("X-RateLimit-Limit") != strconv.Itoa(fullLimit) {
		v.t.Fatalf("%s: want the full limit, got %d %v", v.load, resp.Status, resp.Header)
	}
}

// guarded puts TLS and a bearer token before p, and returns the rules' fields for them.
func guarded(t *testing.T, r *rig.Rig, p *rig.Prometheus) string {
	const token = "the-prometheus-token"
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: p.Addr.String()})
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.Header.Get("Authorization") != "Bearer "+token {
			http.Error(w, "who are you?", http.StatusUnauthorized)
			return
		}
		proxy.ServeHTTP(w, req)
	}))
	t.Cleanup(server.Close)
	ca, err := r.WriteFile("ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	must(t, err)
	tokenFile, err := r.WriteFile("token", token+"\n")
	must(t, err)
	return fmt.Sprintf("url: %q, ca_file: %q, bearer_token_file: %q", server.URL, ca, tokenFile)
}

// Four loads go over target together, and each finds its own way back.
func TestPrometheusSignals(t *testing.T) {
	r := begin(t)
	var gauges sync.Map
	exporter, err := r.Serve(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain; version=0.0.4")
		for load, value := range gauges.Range {
			fmt.Fprintf(w, "busy{load=%q} %s\n", load, value)
		}
	}))
	must(t, err)
	lasting, err := r.Prometheus(t.Context(), exporter)
	must(t, err)
	doomed, err := r.Prometheus(t.Context(), exporter)
	must(t, err)

	// Each load is named for the health that it ends in.
	secure := guarded(t, r, lasting)
	loads := map[string]string{"ok": secure, "empty": secure, "invalid": secure, "failed": "url: " + doomed.URL()}
	for load, server := range loads {
		loads[load] = fmt.Sprintf(`prometheus: [{%s, name: busy, query: 'busy{load="%s"}', target: 0.8, interval: 250ms}]`, server, load)
		gauges.Store(load, "1.1")
	}
	n := startNode(t, r, rig.NodeConfig{Rules: writeRules(t, r, signalRules(loads))})
	for load := range loads {
		loadView{t, n, load}.keepCalling()
	}
	for load := range loads {
		loadView{t, n, load}.awaitReduced("busy")
	}

	gauges.Store("ok", "0.1")
	gauges.Delete("empty")
	gauges.Store("invalid", "NaN")
	must(t, doomed.Kill())
	for load := range loads {
		v := loadView{t, n, load}
		v.await("signal_health", "health", load)
		v.awaitFull()
	}
	for _, want := range []string{`load=ok state=reducing cause=busy value=1.1 target=0.8`, `"Prometheus query failed" load=failed signal=busy`} {
		if !strings.Contains(n.Logs(), want) {
			t.Errorf("no %s in the log:\n%s", want, n.Logs())
		}
	}
}

func queueCluster(t *testing.T) (*rig.Cluster, []loadView) {
	t.Helper()
	r := begin(t)
	c := startCluster(t, r, rig.Embedded, writeRules(t, r, signalRules(map[string]string{"queue": "push: {depth: 100}"})))
	var views []loadView
	for _, n := range c.Nodes {
		views = append(views, loadView{t, n, "queue"})
	}
	return c, views
}

// awaitLeader waits until exactly one node leads, and returns it and the rest.
func awaitLeader(t *testing.T, views []loadView) (leader loadView, rest []loadView) {
	t.Helper()
	must(t, rig.Poll(t.Context(), func(ctx context.Context) error {
		rest = slices.DeleteFunc(slices.Clone(views), func(v loadView) bool {
			leads, err := v.node.Metric(ctx, "extauthz_load_leader")
			must(t, err)
			if leads == 1 {
				leader = v
			}
			return leads == 1
		})
		if leaders := len(views) - len(rest); leaders != 1 {
			return fmt.Errorf("%d leaders", leaders)
		}
		return nil
	}))
	return leader, rest
}

func TestPushedValueReducesEverywhereAndOutlivesTheLeader(t *testing.T) {
	_, views := queueCluster(t)
	leader, rest := awaitLeader(t, views)
	var depth atomic.Int64
	depth.Store(140)
	rest[0].keepCalling()
	repeat(t, 250*time.Millisecond, func(ctx context.Context) error {
		return steer(ctx, rest[1].node, "load/queue/depth", fmt.Sprintln(depth.Load()))
	})
	for _, v := range views {
		v.awaitReduced("depth")
	}

	must(t, leader.node.Kill())
	awaitLeader(t, rest)
	for _, v := range rest {
		v.awaitReduced("depth")
		_, since, _ := strings.Cut(v.node.Logs(), "state=reducing")
		if strings.Contains(since, "state=normal") {
			t.Errorf("the reduction lapsed:\n%s", since)
		}
	}

	// Only a new leader can cut deeper.
	factor := func(v loadView) float64 {
		f, err := v.node.Metric(t.Context(), "extauthz_load_factor", `priority="normal"`)
		must(t, err)
		return f
	}
	before := factor(rest[0])
	depth.Store(1000)
	for _, v := range rest {
		must(t, v.node.Await(t.Context(), func(context.Context) error {
			if now := factor(v); now > 0.7*before {
				return fmt.Errorf("the factor went from %v to %v", before, now)
			}
			return nil
		}))
	}
}

func TestPinHoldsEverywhereAndExpires(t *testing.T) {
	c, views := queueCluster(t)
	must(t, steer(t.Context(), c.Nodes[0], "pin/queue", `{"factor": 0.005, "for": "1h"}`))
	for _, v := range views {
		v.await("state", "state", "pinned")
	}

	// The pin leaves a call every two seconds.
	exactly(t, c, func(client string) error {
		var resp rig.Response
		for i := 0; resp.Status != http.StatusTooManyRequests; i++ {
			var err error
			resp, err = views[i%len(views)].call(t.Context(), client)
			must(t, err)
			if resp.Header.Get("X-RateLimit-Limit") != "30" || i == 100 {
				return fmt.Errorf("call %d under a limit of 30: %d %v", i+1, resp.Status, resp.Header)
			}
		}
		wait, err := strconv.Atoi(resp.Header.Get("Retry-After"))
		if err != nil || wait < 1 || wait > 2 {
			return fmt.Errorf("want a Retry-After of 1 or 2, got %v", resp.Header)
		}
		time.Sleep(time.Duration(wait) * time.Second)
		if resp, err = views[1].call(t.Context(), client); err == nil && resp.Status != http.StatusOK {
			err = fmt.Errorf("after waiting %d s: %d %v", wait, resp.Status, resp.Header)
		}
		return err
	})

	must(t, steer(t.Context(), c.Nodes[2], "pin/queue", `{"factor": 0.005, "for": "500ms"}`))
	for _, v := range views {
		v.awaitFull()
	}
}
