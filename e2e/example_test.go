package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"syscall"
	"testing"
	"time"

	"extauthz/internal/admin"
	"extauthz/tools/rig"
)

var fullMinute = flag.Bool("full-minute", false, "also wait out the example's Retry-After, about a minute")

func TestExampleAdmitsExactlyFive(t *testing.T) {
	onEachBus(t, func(t *testing.T, bus rig.Bus) {
		r := begin(t)
		// The key is this client's address, so a fresh key takes a fresh cluster.
		unlessLate(t, func(int) (int, error) {
			c := startCluster(t, r, bus, exampleRules)
			failure := fiveAMinute(t.Context(), startEnvoy(t, r, c))
			late, err := c.LateDecisions(t.Context())
			must(t, err)
			return late, failure
		})
	})
}

func fiveAMinute(ctx context.Context, e *rig.Envoy) error {
	began := time.Now()
	for i := 1; i <= 5; i++ {
		// A forged address must not buy a new budget.
		resp, err := expect(ctx, e, headers{"X-Forwarded-For": fmt.Sprintf("192.0.2.%d", i)}, http.StatusOK)
		if err != nil {
			return err
		}
		if resp.Body != rig.BackendBody || resp.Header.Get("Retry-After") != "" {
			return fmt.Errorf("request %d: %+v", i, resp)
		}
		// A node may not have heard yet of what the others admitted.
		if err := errors.Join(
			headerBetween(resp, "X-RateLimit-Limit", 5, 5),
			headerBetween(resp, "X-RateLimit-Remaining", 5-i, 4),
			headerBetween(resp, "X-RateLimit-Reset", 0, 61),
		); err != nil {
			return fmt.Errorf("request %d: %w", i, err)
		}
	}

	// Envoy takes the nodes in turn, so each of the three refuses.
	refusal, err := expect(ctx, e, nil, 429, 429, 429)
	if err != nil {
		return err
	}
	soonest := int((time.Minute - time.Since(began)).Seconds())
	if err := errors.Join(
		headerBetween(refusal, "X-RateLimit-Limit", 5, 5),
		headerBetween(refusal, "X-RateLimit-Remaining", 0, 0),
		headerBetween(refusal, "X-RateLimit-Reset", soonest, 61),
		headerBetween(refusal, "Retry-After", soonest, 61),
	); err != nil || !*fullMinute {
		return err
	}
	return retryAsTold(ctx, e, nil, refusal)
}

func headerBetween(resp rig.Response, name string, low, high int) error {
	values := resp.Header.Values(name)
	if len(values) == 1 {
		if n, err := strconv.Atoi(values[0]); err == nil && low <= n && n <= high {
			return nil
		}
	}
	return fmt.Errorf("%s is %q, want one number from %d to %d", name, values, low, high)
}

func retryAsTold(ctx context.Context, e *rig.Envoy, h headers, refusal rig.Response) error {
	seconds, err := strconv.Atoi(refusal.Header.Get("Retry-After"))
	if err != nil {
		return fmt.Errorf("reading Retry-After: %w", err)
	}
	time.Sleep(time.Duration(seconds) * time.Second)
	_, err = expect(ctx, e, h, http.StatusOK)
	return err
}

func TestWaitingOutRetryAfterAdmits(t *testing.T) {
	onEachBus(t, func(t *testing.T, bus rig.Bus) {
		r := begin(t)
		c := startCluster(t, r, bus, writeRules(t, r, userRules("unit: second, unit_multiplier: 2, requests_per_unit: 5")))
		e := startEnvoy(t, r, c, documentedRateLimits(t))
		exactly(t, c, func(key string) error {
			h := headers{"X-User": key}
			// On a slow machine the window may slide before the sixth request.
			for range 100 {
				resp, err := send(t.Context(), e.URL(), h)
				if err != nil {
					return err
				}
				if resp.Status != http.StatusOK {
					return errors.Join(headerBetween(resp, "Retry-After", 1, 3), retryAsTold(t.Context(), e, h, resp))
				}
			}
			return errors.New("no request was refused")
		})
	})
}

func TestDemoRefusesAndCleansUp(t *testing.T) {
	r := begin(t)
	scratch := t.TempDir()
	demo, err := r.Start(rig.Command{Path: "../bin/demo", Env: []string{"TMPDIR=" + scratch}})
	must(t, err)
	var curl []string
	must(t, demo.Await(t.Context(), func(context.Context) error {
		if curl = regexp.MustCompile(`curl -i '(http://.*/)\[1-6\]'`).FindStringSubmatch(demo.Logs()); curl == nil {
			return errors.New("no curl line")
		}
		return nil
	}))

	// The demo's traffic shows on the page that it names, and leaves curl's budget alone.
	page := regexp.MustCompile(`(?m)^  (http://\S+/)$`).FindStringSubmatch(demo.Logs())
	if page == nil {
		t.Fatalf("no page in %q", demo.Logs())
	}
	must(t, demo.Await(t.Context(), func(ctx context.Context) error {
		resp, err := send(ctx, page[1]+"api/v1/status", nil)
		if err != nil {
			return err
		}
		var status admin.Overview
		must(t, json.Unmarshal([]byte(resp.Body), &status))
		if len(status.Refused) == 0 || len(status.Unmatched) == 0 || len(status.Loads) == 0 || status.Loads[0].Signals[0].Value == 0 {
			return fmt.Errorf("want refusals, a miss and a load's latency: %s", resp.Body)
		}
		return nil
	}))
	first, err := send(t.Context(), curl[1], nil)
	if err != nil || first.Status != http.StatusOK {
		t.Errorf("curl's first request: %+v, %v", first, err)
	}

	// The demo keeps the example's short timeout, so only the tests above count requests.
	must(t, demo.Await(t.Context(), func(ctx context.Context) error {
		resp, err := send(ctx, curl[1], nil)
		if err == nil && resp.Status != http.StatusTooManyRequests {
			err = fmt.Errorf("status %d", resp.Status)
		}
		return err
	}))

	must(t, demo.Signal(os.Interrupt))
	must(t, demo.Wait(t.Context()))
	children := regexp.MustCompile(`pid (\d+)`).FindAllStringSubmatch(demo.Logs(), -1)
	if len(children) != 4 {
		t.Errorf("want Envoy and three nodes, got %q", children)
	}
	for _, child := range children {
		pid, err := strconv.Atoi(child[1])
		must(t, err)
		if err := syscall.Kill(pid, 0); !errors.Is(err, syscall.ESRCH) {
			t.Errorf("process %d outlived the demo: %v", pid, err)
		}
	}
	if left, err := os.ReadDir(scratch); len(left) > 0 || err != nil {
		t.Errorf("files outlived the demo: %v, %v", left, err)
	}
}
