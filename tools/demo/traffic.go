package main

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"

	"extauthz/tools/rig"
)

// The backend can serve 100 calls a second: about twice its usual load, and
// two thirds of a surge.
const (
	workers  = 5
	callTime = 50 * time.Millisecond
)

// Each cycle has a surge in its middle.
const (
	cycle      = 40 * time.Second
	surgeStart = 10 * time.Second
	surgeEnd   = 30 * time.Second
)

// A caller makes so many calls a second, at random times.
type caller struct {
	client, path string
	calm, surge  float64
}

var callers = []caller{
	{"storefront", "/search", 14, 14},
	{"mobile-app", "/search", 8, 8},
	{"crawler", "/search", 4, 110},
	{"storefront", "/orders", 10, 10},
	{"mobile-app", "/orders", 5, 5},
	{"dashboard", "/reports", 2, 2},
	{"bulk-export", "/reports", 7, 7},
	{"storefront", "/login", 0.2, 0.2},
	{"retry-loop", "/login", 3, 3},
	{"partner", "/feed", 5, 5},
	{"mobile-app", "/order", 1, 1}, // No rule has this path.
}

// backend makes calls queue for a worker.
func backend() http.Handler {
	busy := make(chan struct{}, workers)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case busy <- struct{}{}:
			time.Sleep(callTime)
			<-busy
			fmt.Fprint(w, rig.BackendBody)
		case <-r.Context().Done():
		}
	})
}

// makeTraffic runs every caller until ctx ends.
func makeTraffic(ctx context.Context, url string) {
	// The timeout bounds the calls in flight.
	client := &http.Client{Timeout: 3 * time.Second, Transport: &http.Transport{MaxIdleConnsPerHost: 100}}
	defer client.CloseIdleConnections()
	began := time.Now()
	var running sync.WaitGroup
	for _, c := range callers {
		running.Go(func() {
			for rig.Sleep(ctx, c.pause(time.Since(began))) == nil {
				running.Go(func() { c.call(ctx, client, url) })
			}
		})
	}
	running.Wait()
}

func (c caller) pause(elapsed time.Duration) time.Duration {
	rate := c.calm
	if at := elapsed % cycle; surgeStart <= at && at < surgeEnd {
		rate = c.surge
	}
	return time.Duration((0.25 + 1.5*rand.Float64()) / rate * float64(time.Second))
}

// call ignores the outcome: refusals and timeouts are what the demo is for.
func (c caller) call(ctx context.Context, client *http.Client, url string) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url+c.path, nil)
	if err != nil {
		return
	}
	req.Header.Set("X-Client", c.client)
	if resp, err := client.Do(req); err == nil {
		_, _ = io.Copy(io.Discard, resp.Body)
		resp.Body.Close()
	}
}
