package overload

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"extauthz/tools/rig"
)

// The backend, and what is asked of it.
const (
	Workers  = 20
	CallTime = 50 * time.Millisecond
	Target   = 200 * time.Millisecond
	// Timeout is Envoy's for the backend.
	Timeout = 2 * time.Second
	// FullLimit is each client's for a minute. A heavy one offers three quarters of it.
	FullLimit = 24000

	nominalCapacity = Workers * float64(time.Second/CallTime)
)

// Phase is a part of the overload.
type Phase struct {
	Name string
	Span
	Workers int
}

// The timeline. Before the surge there is only light traffic. After it the
// heavy clients call like light ones, and the backend stays halved.
var (
	Surge  = Phase{"overload", Span{3 * time.Second, 15 * time.Second}, Workers}
	Halved = Phase{"half capacity", Span{Surge.To, 27 * time.Second}, Workers / 2}
	Whole  = Span{0, Halved.To + recoverWithin + time.Second}
)

func overloadSchedule() []Call {
	const light = 0.005 * nominalCapacity
	return schedule(
		crowd{Light, 10, light, Whole},
		crowd{Heavy, 4, 3 * nominalCapacity / 4, Span{Surge.From, Halved.To}},
		crowd{Heavy, 4, light, Span{Halved.To, Whole.To}},
	)
}

// loggedHeaders are those that Envoy copies into its access log as they come.
// The first heavy client always fills them with invalid UTF-8, so that a node
// that choked on it would lose nearly every batch of the log.
var loggedHeaders = []string{"X-Forwarded-For", "X-Request-Id", "X-Envoy-Original-Path"}

// Result is what one overload gave.
type Result struct {
	Calls      []Call
	WorkerRate float64  // calls a second, for one busy worker
	Garbled    []string // headers that passed Envoy with invalid UTF-8
	Noise
}

// Run plays the timeline through Envoy and three nodes, with one guard before the backend.
func Run(ctx context.Context, r *rig.Rig, guard Guard) (Result, error) {
	b := &backend{workers: Workers, garbled: map[string]bool{}}
	envoy, err := guard.start(ctx, r, b)
	if err != nil {
		return Result{}, err
	}
	// One HTTP/2 connection costs far less than one for each call in flight.
	transport := &http.Transport{Protocols: new(http.Protocols), MaxConnsPerHost: 1}
	transport.Protocols.SetUnencryptedHTTP2(true)
	defer transport.CloseIdleConnections()
	client := &http.Client{Transport: transport, Timeout: 5 * Timeout}

	result := Result{Calls: overloadSchedule()}
	defer time.AfterFunc(Halved.From, func() { b.setWorkers(Halved.Workers) }).Stop()
	result.Lag, err = offer(ctx, time.Now(), result.Calls, func(_ int, c *Call) { c.Err = get(ctx, client, envoy.URL(), c) })
	if err != nil {
		return Result{}, err
	}
	b.report(&result)
	timeouts, err := envoy.Metric(ctx, "envoy_cluster_upstream_rq_timeout", `envoy_cluster_name="extauthz"`)
	result.Timeouts = int(timeouts)
	return result, err
}

func get(ctx context.Context, client *http.Client, url string, c *Call) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	req.Header.Set("X-Client", c.name())
	if c.Class == Heavy && c.Client == 0 {
		for _, name := range loggedHeaders {
			req.Header.Set(name, "/\xff\xfe")
		}
	}
	resp, err := client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if limit := resp.Header.Get("X-RateLimit-Limit"); limit != "" {
		if c.Limit, err = strconv.Atoi(limit); err != nil {
			return fmt.Errorf("X-RateLimit-Limit: %w", err)
		}
	}
	c.Status = resp.StatusCode
	return nil
}
