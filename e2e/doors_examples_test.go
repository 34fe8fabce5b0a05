package e2e

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"extauthz/tools/rig"
)

// A visit is one example's script on one door. It keeps the responses that
// cannot depend on which node answered: first calls, and refusals.
type visit struct {
	ctx   context.Context
	envoy *rig.Envoy
	kept  []rig.Response
	err   error
}

func (v *visit) check(errs ...error) { v.err = errors.Join(append(errs, v.err)...) }

// admit makes n calls that must pass.
func (v *visit) admit(n int, req rawRequest) {
	for range n {
		resp, err := req.expect(v.ctx, v.envoy, 200)
		v.check(err, headerBetween(resp, "X-RateLimit-Remaining", 0, 1000))
		if len(v.kept) == 0 {
			v.kept = append(v.kept, resp)
		}
	}
}

// refuse makes calls that a limit of the given amount must refuse.
func (v *visit) refuse(limit int, requests ...rawRequest) {
	for _, req := range requests {
		resp, err := req.expect(v.ctx, v.envoy, 429)
		v.check(err)
		v.keepRefusal(resp, limit)
	}
}

func (v *visit) keepRefusal(resp rig.Response, limit int) {
	v.check(headerBetween(resp, "X-RateLimit-Limit", limit, limit), headerBetween(resp, "X-RateLimit-Remaining", 0, 0),
		headerBetween(resp, "Retry-After", 1, 24*60*60))
	v.kept = append(v.kept, resp)
}

// hold starts n calls that stay in flight until the test ends.
func (v *visit) hold(t *testing.T, n int, key string) {
	for range n {
		req, err := http.NewRequestWithContext(v.ctx, http.MethodGet, v.envoy.URL(), nil)
		must(t, err)
		req.Header = http.Header{"X-Api-Key": {key}, "X-Hold": {"yes"}}
		resp, err := http.DefaultClient.Do(req)
		must(t, err)
		t.Cleanup(func() { resp.Body.Close() })
		if resp.StatusCode != http.StatusOK {
			v.check(fmt.Errorf("a held call got %s", resp.Status))
		}
	}
}

func keyed(key, line string, more ...string) rawRequest {
	return rawRequest{line: line, headers: append(more, "X-Api-Key: "+key)}
}

var exampleScripts = map[string]func(*testing.T, *visit){
	"api": func(t *testing.T, v *visit) {
		v.admit(20, keyed("a", "GET /v3/campaign/1"))
		v.refuse(20, keyed("a", "GET /v3/campaign/2?x=1"), keyed("a", "GET //v3/%63ampaign/1/"), keyed("a", "GET /v3/campaign/1", "X-Api-Key: b"))
		v.admit(1, keyed("a", "GET /v3/reports/1"))

		v.admit(15, keyed("acme-reporting", ""))
		v.admit(15, keyed("acme-bidding", ""))
		v.refuse(30, keyed("acme-reporting", ""))
		v.admit(1, keyed("acme", ""))

		v.admit(5, rawRequest{})
		v.refuse(5, rawRequest{}, withHeaders("X-Forwarded-For: 192.0.2.1"), withHeaders("X-Api-Key:"))
		v.admit(1, rawRequest{from: freshLoopback()})

		v.hold(t, 4, "busy")
		v.refuse(4, keyed("busy", ""))
	},
	"login": func(_ *testing.T, v *visit) {
		v.admit(5, rawRequest{line: "POST /login"})
		v.refuse(5, requestLines("POST /login", "POST /Login/", "POST //login?x=1", "POST /%6cogin")...)
		v.refuse(5, rawRequest{line: "POST /login", host: "API.TEST", headers: []string{"X-Forwarded-For: 192.0.2.1"}})
		v.admit(1, rawRequest{line: "POST /login", from: freshLoopback()})
		for _, unlimited := range requestLines("GET /login", "POST /search") {
			resp, err := unlimited.expect(v.ctx, v.envoy, 200)
			v.check(err)
			v.kept = append(v.kept, resp)
		}
	},
	"tiers": func(_ *testing.T, v *visit) {
		user := func(id int, tier string) rawRequest {
			return withHeaders(bearer(fmt.Sprintf(`"user_id": %d, "tier": %q`, id, tier)), "Tier: enterprise")
		}
		v.admit(5, user(12345678, "free"))
		v.refuse(5, user(12345678, "free"), withHeaders(bearer(`"user_id": 12345678`)))
		v.admit(5, user(12345678, "pro"))
		v.refuse(10, user(12345678, "pro"))
		v.admit(5, user(12345679, "free"))
		v.admit(5, rawRequest{})
		v.refuse(5, withHeaders("User_id: 1"))
	},
	"tokens": func(_ *testing.T, v *visit) {
		v.admit(2, keyed("a", "", "Reply-X-Tokens-Used: 600"))
		// The costs are reported after the responses.
		v.check(rig.Poll(v.ctx, func(ctx context.Context) error {
			resp, err := keyed("a", "", "Reply-X-Tokens-Used: 0").expect(ctx, v.envoy, 403)
			if err == nil {
				v.keepRefusal(resp, 1000)
			}
			return err
		}))
		v.admit(1, keyed("b", ""))
	},
	"queue": func(_ *testing.T, v *visit) {
		began := time.Now()
		v.admit(4, keyed("a", ""))
		if took := time.Since(began); took < 250*time.Millisecond {
			v.check(fmt.Errorf("4 calls took %v, so they did not queue", took))
		}
		responses, errs := make([]rig.Response, 100), make([]error, 100)
		var burst sync.WaitGroup
		for i := range responses {
			burst.Go(func() { responses[i], errs[i] = keyed("b", "").send(v.ctx, v.envoy) })
		}
		burst.Wait()
		v.check(errs...)
		slices.SortFunc(responses, func(a, b rig.Response) int { return a.Status - b.Status })
		if tenth, last := responses[9], responses[99]; tenth.Status != 200 || last.Status != 429 {
			v.check(fmt.Errorf("a burst should fill the queue and overflow, but got %v and %v", tenth, last))
		}
		v.keepRefusal(responses[99], 10)
	},
}

func TestBothDoorsEnforceEachExampleAlike(t *testing.T) {
	for name, script := range exampleScripts {
		t.Run(name, func(t *testing.T) {
			r := begin(t)
			keys, err := r.WriteFile("jwks.json", issuerSet)
			must(t, err)
			// Groups and addresses are fixed keys, so each visit takes a fresh cluster.
			unlessLate(t, func(int) (late int, failure error) {
				began := time.Now()
				var visits []*visit
				for _, door := range bothDoors {
					rules := "../config/rules/" + name + ".yaml"
					c := startCluster(t, r, rig.External, rules)
					e, err := r.GeneratedEnvoy(t.Context(), c, rules, door, mirrorBackend(t, r),
						"--timeout", "20s", "--jwt-issuer", tokenIssuer, "--jwks", keys)
					must(t, err)
					v := &visit{ctx: t.Context(), envoy: e}
					script(t, v)
					n, err := c.LateDecisions(t.Context())
					must(t, err)
					if late += n; v.err != nil {
						return late, fmt.Errorf("%s: %w", door, v.err)
					}
					visits = append(visits, v)
				}
				for i, resp := range visits[0].kept {
					failure = errors.Join(failure, sameHeaders(resp, visits[1].kept[i], time.Since(began)))
				}
				return late, failure
			})
		})
	}
}

// sameHeaders lets times differ by as long as the test has run.
func sameHeaders(a, b rig.Response, apart time.Duration) (err error) {
	either := a.Header.Clone()
	maps.Copy(either, b.Header)
	for name := range either {
		seconds, _ := strconv.Atoi(a.Header.Get(name)) // used only for times
		switch slack := int(apart.Seconds()) + 1; {
		case name == "Date" || name == "X-Envoy-Upstream-Service-Time":
		case (name == "Retry-After" || name == "X-Ratelimit-Reset") && len(a.Header[name]) == 1:
			err = errors.Join(err, headerBetween(b, name, seconds-slack, seconds+slack))
		case !slices.Equal(a.Header[name], b.Header[name]):
			err = errors.Join(err, fmt.Errorf("%s is %q on one door and %q on the other", name, a.Header[name], b.Header[name]))
		}
	}
	return err
}
