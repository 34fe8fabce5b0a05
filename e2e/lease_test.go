package e2e

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"extauthz/tools/load"
	"extauthz/tools/rig"
)

// tenancy is one user's calls under a limit of four at a time. It stops at the
// first surprise. e2e/overload tests slots that change hands quickly.
type tenancy struct {
	gateway
	t    *testing.T
	user string
	open []io.Closer // the responses still in flight
	err  error
}

func (s *tenancy) step(what string, do func() error) {
	if s.err != nil {
		return
	}
	if err := do(); err != nil {
		s.err = fmt.Errorf("%s: %w", what, err)
	}
}

// enter makes a call that stays in flight.
func (s *tenancy) enter() error {
	req, err := http.NewRequestWithContext(s.t.Context(), http.MethodGet, s.URL(), nil)
	must(s.t, err)
	req.Header = http.Header{"X-User": {s.user}, "X-Hold": {"10m"}}
	resp, err := http.DefaultClient.Do(req) //nolint:bodyclose // By leave, or with the test's context.
	if err != nil {
		return err
	}
	s.open = append(s.open, resp.Body)
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("status %d, headers %v", resp.StatusCode, resp.Header)
	}
	return nil
}

// leave hangs up on the oldest call.
func (s *tenancy) leave() error {
	oldest := s.open[0]
	s.open = s.open[1:]
	return oldest.Close()
}

// free waits until every node knows of exactly so many free slots.
func (s *tenancy) free(slots uint32) error {
	return awaitBalance(s.t, s.cluster.Nodes, "user", s.user, slots, 4)
}

// full wants refusals, enough of them to come from every node after Envoy has
// reported earlier ones as done.
func (s *tenancy) full() error {
	for range 9 {
		resp, err := expect(s.t.Context(), s.Envoy, headers{"X-User": s.user}, http.StatusTooManyRequests)
		if err = errors.Join(err, headerBetween(resp, "Retry-After", 1, 1)); err != nil {
			return err
		}
	}
	return s.free(0)
}

// call stands in for a second proxy, whose reports the test controls.
func (s *tenancy) call(node int, message []byte) load.Reply {
	conn, err := load.Dial(s.cluster.Nodes[node].GRPC.String())
	must(s.t, err)
	defer conn.Close()
	reply := conn.Call(message, 30*time.Second)
	must(s.t, reply.Err)
	return reply
}

// takeAndRelease takes a slot on one node, frees it on the next, and returns the spent lease.
func (s *tenancy) takeAndRelease(node int) (string, error) {
	lease, err := s.call(node, load.Request("example", []load.Descriptor{{{Key: "user", Value: s.user}}}, 1)).Lease()
	if lease == "" {
		return "", errors.Join(errors.New("no lease"), err)
	}
	if err := s.free(0); err != nil {
		return "", err
	}
	s.call((node+1)%3, load.Release("example", lease))
	return lease, s.free(1)
}

func TestNoReportFreesAnotherCallsSlot(t *testing.T) {
	atBothGateways(t, headerRules("concurrent: 4, lease: 10m"), func(t *testing.T, g gateway) {
		exactly(t, g.cluster, func(key string) error {
			s := &tenancy{gateway: g, t: t, user: key}
			for range 4 {
				s.step("one of four calls", s.enter)
			}
			s.step("with four in flight", s.full)

			s.step("hanging up", s.leave)
			s.step("after a caller left", func() error { return s.free(1) })
			s.step("taking its slot", s.enter)
			s.step("with its slot taken", s.full)

			// Whichever node grants the slot next, it has granted one of these leases before.
			s.step("hanging up", s.leave)
			s.step("after another caller left", func() error { return s.free(1) })
			stale := []string{"no lease at all"}
			for node := range 3 {
				s.step("a release on another node", func() error {
					lease, err := s.takeAndRelease(node)
					stale = append(stale, lease)
					return err
				})
			}
			s.step("taking the released slot", s.enter)
			s.step("after repeated reports", func() error {
				for _, lease := range stale {
					for node := range 3 {
						s.call(node, load.Release("example", lease))
					}
				}
				return s.full()
			})

			for range 4 {
				s.step("hanging up", s.leave)
			}
			s.step("after all left", func() error { return s.free(4) })
			return s.err
		})
	})
}

// The example's Envoy was not written for leases, and never releases one.
func TestUnreleasedLeasesExpireAndAreReported(t *testing.T) {
	const lease = time.Second
	r := begin(t)
	c := startCluster(t, r, rig.Embedded, writeRules(t, r, userRules("concurrent: 4, lease: "+lease.String())))
	e := startEnvoy(t, r, c, documentedRateLimits(t))
	reported := func(ctx context.Context) bool {
		nodes, err := c.Metric(ctx, "extauthz_leases_unreleased")
		must(t, err)
		return nodes > 0
	}
	if reported(t.Context()) {
		t.Fatal("a fault is reported before any lease was granted")
	}

	exactly(t, c, func(key string) error {
		began, admitted := time.Now(), 0
		return untilDone(t.Context(), func(ctx context.Context) (bool, error) {
			resp, err := send(ctx, e.URL(), headers{"X-User": key})
			if resp.Status == http.StatusOK {
				admitted++
			}
			if elapsed := time.Since(began); admitted > 4*int(1+elapsed/lease) {
				return false, fmt.Errorf("%d admitted in %v, so a slot came free early", admitted, elapsed)
			}
			return admitted > 4 && reported(ctx), err
		})
	})
	must(t, rig.Poll(t.Context(), func(context.Context) error {
		for _, n := range c.Nodes {
			if strings.Contains(n.Logs(), "only ever expire") {
				return nil
			}
		}
		return errors.New("no node logged the fault")
	}))
}
