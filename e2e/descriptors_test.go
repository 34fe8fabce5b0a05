package e2e

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"extauthz/tools/rig"
)

// documented returns the rules and the rate_limits of docs/envoy.md.
func documented(t *testing.T) (rules, rateLimits string) {
	t.Helper()
	page, err := os.ReadFile("../docs/envoy.md")
	must(t, err)
	blocks := regexp.MustCompile("(?s)```yaml\r?\n(.*?)```").FindAllStringSubmatch(string(page), -1)
	if len(blocks) != 2 {
		t.Fatalf("docs/envoy.md has %d YAML examples, and these tests run 2", len(blocks))
	}
	return blocks[0][1], blocks[1][1]
}

func documentedRateLimits(t *testing.T) rig.Edit {
	t.Helper()
	_, rateLimits := documented(t)
	return rig.Edit{
		Old: "- actions: [{remote_address: {}}]",
		New: strings.ReplaceAll(rateLimits, "\n", "\n"+strings.Repeat(" ", 28)),
	}
}

// requestPrice sets the request's own hits_addend from X-Weight.
var requestPrice = rig.Edit{Old: "http_filters:", New: `http_filters:
                  - name: envoy.filters.http.set_filter_state
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.set_filter_state.v3.Config
                      on_request_headers:
                        - object_key: envoy.ratelimit.hits_addend
                          skip_if_empty: true
                          format_string: {text_format_source: {inline_string: "%REQ(x-weight)%"}, omit_empty_values: true}`}

// story is a series of requests that stops at the first surprise.
type story struct {
	t       *testing.T
	envoy   *rig.Envoy
	cluster *rig.Cluster
	last    rig.Response
	err     error
}

func (s *story) expect(h headers, statuses ...int) {
	if s.err == nil {
		s.last, s.err = expect(s.t.Context(), s.envoy, h, statuses...)
	}
}

func (s *story) header(name string, want int) {
	if s.err == nil {
		s.err = headerBetween(s.last, name, want, want)
	}
}

// left waits until every node knows what remains of a limit of 100.
func (s *story) left(key, value string, remaining int) {
	if s.err == nil {
		s.err = awaitBalance(s.t, s.cluster.Nodes, key, value, uint32(remaining), 100)
	}
}

var stories = map[string]func(s *story, key string){
	"invalid UTF-8 is limited like any other value": func(s *story, key string) {
		s.expect(headers{"X-User": key + "\xff"}, 200, 200, 200, 200, 200, 429)
		s.expect(headers{"X-User": key + "\xfe"}, 200)
	},
	"a refused request pays no price": func(s *story, key string) {
		s.expect(headers{"X-Account": key, "X-Price": "40"}, 200, 200, 429)
		s.expect(headers{"X-Account": key, "X-Price": "20"}, 200)
		s.header("X-RateLimit-Remaining", 0)
		s.expect(headers{"X-Account": key, "X-Price": "1"}, 429)
	},
	"no wait helps a price above the limit": func(s *story, key string) {
		s.expect(headers{"X-Account": key, "X-Price": "101"}, 429)
		if wait := s.last.Header.Get("Retry-After"); wait != "" {
			s.err = errors.Join(s.err, fmt.Errorf("got Retry-After %s", wait))
		}
	},
	"a request has a price": func(s *story, key string) {
		s.expect(headers{"X-User": key, "X-Weight": "2"}, 200, 200, 429)
		s.expect(headers{"X-User": key}, 200, 429)
	},
	"a look spends nothing": func(s *story, key string) {
		look := headers{"X-Account": key, "X-Price": "0"}
		s.expect(look, 200, 200, 200)
		s.header("X-RateLimit-Remaining", 100)
		s.expect(headers{"X-Account": key, "X-Price": "100"}, 200)
		s.left("account", key, 0)
		s.expect(look, 429, 429, 429)
	},
	"a refund frees budget on every node": func(s *story, key string) {
		s.expect(headers{"X-Account": key, "X-Price": "100"}, 200)
		s.left("account", key, 0)
		s.expect(headers{"X-Account": key, "X-Refund": "30"}, 200)
		s.left("account", key, 30)
		s.expect(headers{"X-Account": key, "X-Price": "15"}, 200, 200, 429)
	},
	"a refund stops at zero": func(s *story, key string) {
		s.expect(headers{"X-Account": key, "X-Refund": "50"}, 200)
		s.expect(headers{"X-Account": key, "X-Price": "50"}, 200, 200, 429)
	},
	"a response is charged afterwards, even past the limit": func(s *story, key string) {
		for left := 100; left > 0; {
			s.expect(headers{"X-Tenant": key}, 200)
			left -= len(rig.BackendBody)
			s.left("tenant", key, max(left, 0))
		}
		s.expect(headers{"X-Tenant": key}, 429)
	},
	"an override replaces the rule's limit": func(s *story, key string) {
		s.expect(headers{"X-Trial-User": key}, 200, 200, 429)
		s.header("X-RateLimit-Limit", 2)
	},
	"a request is charged to all of its limits or to none": func(s *story, key string) {
		s.expect(headers{"X-User": key, "X-Account": key, "X-Price": "10"}, 200, 200, 200, 200, 200, 429, 429, 429)
		s.header("X-RateLimit-Limit", 5)
		s.expect(headers{"X-Account": key, "X-Price": "25"}, 200, 200, 429)
	},
}

func TestDocumentedDescriptors(t *testing.T) {
	r := begin(t)
	rules, _ := documented(t)
	c := startCluster(t, r, rig.Embedded, writeRules(t, r, rules))
	e := startEnvoy(t, r, c, documentedRateLimits(t), requestPrice)
	for name, tell := range stories {
		t.Run(name, func(t *testing.T) {
			exactly(t, c, func(key string) error {
				s := &story{t: t, envoy: e, cluster: c}
				tell(s, key)
				return s.err
			})
		})
	}
}
