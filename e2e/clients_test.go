package e2e

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"extauthz/tools/rig"
)

// These are the clients of docs/clients.md, with its minute scaled down to two seconds.
const (
	minute    = 2 * time.Second
	perMinute = 5
)

// retryAfter is the wait that a refusal asks for. Without one, waiting will not help.
func retryAfter(h http.Header) (wait time.Duration, ok bool) {
	seconds, err := strconv.Atoi(h.Get("Retry-After"))
	return time.Duration(seconds) * time.Second, err == nil
}

// backOff is the wait before retry n, counted from 0.
func backOff(n int, base, most time.Duration) time.Duration {
	wait := min(float64(most), float64(base)*math.Exp2(float64(n)))
	return time.Duration(wait * (1 + rand.Float64()/2))
}

func TestClientsPageShowsTheTestedCode(t *testing.T) {
	page, err := os.ReadFile("../docs/clients.md")
	must(t, err)
	source, err := os.ReadFile("clients_test.go")
	must(t, err)
	example := regexp.MustCompile("(?s)```go\r?\n(.+?)```").FindSubmatch(page)
	if example == nil || !strings.Contains(string(source), string(example[1])) {
		t.Error("the example in docs/clients.md is not the code in this file")
	}
}

// apiClient remembers when it called.
type apiClient struct {
	url, user string
	sent      []time.Time
}

func (c *apiClient) call(ctx context.Context) (rig.Response, error) {
	c.sent = append(c.sent, time.Now())
	resp, err := send(ctx, c.url, headers{"X-User": c.user})
	if err == nil && resp.Status != http.StatusOK && resp.Status != http.StatusTooManyRequests {
		err = fmt.Errorf("status %d", resp.Status)
	}
	return resp, err
}

// getThrottled calls without a pause until it has been refused, and returns the refusal.
func (c *apiClient) getThrottled(ctx context.Context) (rig.Response, error) {
	for range 100 {
		if resp, err := c.call(ctx); err != nil || resp.Status != http.StatusOK {
			return resp, err
		}
	}
	return rig.Response{}, errors.New("no call was refused")
}

// retries is a client that must get through within so many waits.
func retries(waits int, wait func(n int, refusal http.Header) time.Duration) func(context.Context, *apiClient) error {
	return func(ctx context.Context, c *apiClient) error {
		resp, err := c.getThrottled(ctx)
		if err = errors.Join(err,
			headerBetween(resp, "X-RateLimit-Limit", perMinute, perMinute), headerBetween(resp, "X-RateLimit-Remaining", 0, 0),
			headerBetween(resp, "X-RateLimit-Reset", 1, 2), headerBetween(resp, "Retry-After", 1, 2),
		); err != nil {
			return err
		}
		for n := range waits {
			time.Sleep(wait(n, resp.Header))
			if resp, err = c.call(ctx); err != nil || resp.Status == http.StatusOK {
				return err
			}
		}
		return fmt.Errorf("still refused after %d waits: %v", waits, resp.Header)
	}
}

// hammerThenSlowDown would get through in its second minute, if refusals did not count.
func hammerThenSlowDown(ctx context.Context, c *apiClient) error {
	if _, err := c.getThrottled(ctx); err != nil {
		return err
	}
	for judged, began := 0, time.Now(); judged < 50 || time.Since(began) < 2*minute; time.Sleep(minute / 100) {
		resp, err := c.call(ctx)
		if err != nil {
			return err
		}
		// A stall of the machine slows the client down too. Refused calls are known
		// late, so only count on those that the answering node saw itself.
		first, _ := slices.BinarySearchFunc(c.sent, time.Now().Add(-minute), time.Time.Compare)
		recent := len(c.sent) - first - 1
		if recent <= 3*perMinute {
			continue
		}
		if judged++; resp.Status == http.StatusOK {
			return fmt.Errorf("admitted after %v of hammering, with %d calls in the last window", time.Since(began), recent)
		}
	}

	// It never pauses for a whole window, but keeps within the limit from now on.
	const pause = minute / (perMinute - 1)
	for waited := pause; waited <= minute+2*pause; waited += pause {
		time.Sleep(pause)
		resp, err := c.call(ctx)
		if err != nil {
			return err
		}
		if waited > minute && resp.Status != http.StatusOK {
			return fmt.Errorf("refused %v after slowing down: %v", waited, resp.Header)
		}
	}
	return nil
}

func TestClientsUnderCountDenied(t *testing.T) {
	clients := map[string]func(context.Context, *apiClient) error{
		"waits for Retry-After": retries(1, func(_ int, refusal http.Header) time.Duration {
			wait, _ := retryAfter(refusal)
			return wait
		}),
		"waits a minute": retries(1, func(int, http.Header) time.Duration { return minute }),
		// The seventh wait is the first of a whole minute.
		"backs off": retries(7, func(n int, _ http.Header) time.Duration { return backOff(n, minute/60, minute) }),
		"hammers":   hammerThenSlowDown,
	}
	rules := headerRules(fmt.Sprintf("unit: second, unit_multiplier: %d, requests_per_unit: %d, count_denied: true", minute/time.Second, perMinute))
	var scraping sync.Mutex // a node serves only a few scrapes at once
	atBothGateways(t, rules, func(t *testing.T, g gateway) {
		tests := map[string]func(*testing.T){}
		for name, behave := range clients {
			tests[name] = func(t *testing.T) {
				lateSoFar := func() int {
					scraping.Lock()
					defer scraping.Unlock()
					late, err := g.cluster.LateDecisions(t.Context())
					must(t, err)
					return late
				}
				unlessLate(t, func(try int) (int, error) {
					before := lateSoFar()
					failure := behave(t.Context(), &apiClient{url: g.URL(), user: fmt.Sprint(t.Name(), try)})
					return lateSoFar() - before, failure
				})
			}
		}
		sideBySide(t, tests)
	})
}

func TestRefusalsThatRetryingWillNotMend(t *testing.T) {
	const rules = `domain: example
sources:
  user: {from: header.x-user}
descriptors:
  - key: user
    rate_limit: {unit: hour, requests_per_unit: 1, status: 403}
  - key: user
    value: banned
    rate_limit: {unit: hour, requests_per_unit: 0}
`
	atBothGateways(t, rules, func(t *testing.T, g gateway) {
		exactly(t, g.cluster, func(key string) error {
			spent, err := expect(t.Context(), g.Envoy, headers{"X-User": key}, http.StatusOK, http.StatusForbidden)
			return errors.Join(err, headerBetween(spent, "X-RateLimit-Remaining", 0, 0), headerBetween(spent, "Retry-After", 3500, 3600))
		})
		banned, err := expect(t.Context(), g.Envoy, headers{"X-User": "banned"}, http.StatusTooManyRequests)
		must(t, errors.Join(err, headerBetween(banned, "X-RateLimit-Limit", 0, 0)))
		if wait, ok := retryAfter(banned.Header); ok {
			t.Errorf("a limit of 0 asks for a wait of %v", wait)
		}
	})
}
