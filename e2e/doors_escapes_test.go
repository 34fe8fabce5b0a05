package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"extauthz/tools/rig"
)

// An escape is a source with a limit of one call, and attempts to get a second.
type escape struct {
	name, source string
	first        rawRequest
	// same must be refused after first. Each of the others has a count of its own.
	same, others []rawRequest
}

func requestLines(lines ...string) (list []rawRequest) {
	for _, line := range lines {
		list = append(list, rawRequest{line: line})
	}
	return list
}

func forwardedFor(values ...string) (list []rawRequest) {
	for _, value := range values {
		list = append(list, withHeaders("X-Forwarded-For: "+value))
	}
	return list
}

var requestEscapes = []escape{{
	name: "path", source: "from: path", first: rawRequest{line: "GET /v1/login"},
	same: requestLines("GET /v1/login?x=1", "GET //v1//login", "GET /v1/login/", "GET /v1/%6cogin", "GET /%761/%6Cogin",
		"GET /v1/x/../login", "GET /v1/./login", "GET /v1/x/%2e%2e/login", "GET /v1/login;a=b", "GET http://api.test/v1/login"),
	others: requestLines("GET /v1/logout", "GET /v1/login/x"),
}, {
	name: "template", source: `from: path, templates: ["/a/{id}"]`, first: rawRequest{line: "GET /a/1"},
	same: requestLines("GET /a/2", "GET //a/3/?b"), others: requestLines("GET /a/1/b"),
}, {
	name: "host", source: "from: host", first: rawRequest{host: "api.test"},
	same: []rawRequest{{host: "API.Test"}, {host: "api.test:8443"}}, others: []rawRequest{{host: "www.test"}},
}, {
	name: "method", source: "from: method", first: rawRequest{line: "POST /"},
	same: requestLines("POST /a"), others: requestLines("PUT /"),
}, {
	name: "header", source: "from: header.x-key", first: withHeaders("X-Key: a"),
	same: []rawRequest{
		withHeaders("x-kEY:   a "), withHeaders("X-Key: b", "X-Key: a"), withHeaders("X-Key: a", "X-Key: c"), withHeaders("X-Key: d, a"),
		withHeaders("X-Key:", "X-Key: a"), withHeaders("X-Key: \xff", "X-Key: a"), withHeaders("X-Key: a", "X-Other: \xff"),
	},
	others: []rawRequest{withHeaders("X-Key: b"), {}},
}, {
	name: "missing", source: "from: header.x-key",
	same: []rawRequest{{}, withHeaders("X-Key:"), withHeaders("X-Key: ,")}, others: []rawRequest{withHeaders("X-Key: a")},
}, {
	name: "bytes", source: "from: header.x-key", first: withHeaders("X-Key: a\xff"),
	same: []rawRequest{withHeaders("X-Key: a\xff")}, others: []rawRequest{{}, withHeaders("X-Key: b\xff")},
}, {
	name: "query", source: "from: query.key", first: rawRequest{line: "GET /?key=a"},
	same:   requestLines("GET /?x=1&key=a", "GET /?key=b&key=a", "GET /?key=a&key=c", "GET /?%6bey=%61"),
	others: requestLines("GET /?key=b", "GET /"),
}, {
	name: "peer", source: "from: remote_address",
	same: forwardedFor("192.0.2.1", "192.0.2.2, 192.0.2.3", "\xff"), others: []rawRequest{{from: freshLoopback()}},
}, {
	name: "hop", source: "from: remote_address, trusted_hops: 1", first: withHeaders("X-Forwarded-For: 192.0.2.1"),
	same: append(forwardedFor("192.0.2.9, 192.0.2.1", "\xff,192.0.2.1"),
		withHeaders("X-Forwarded-For: 192.0.2.8", "X-Forwarded-For: 192.0.2.1")),
	others: forwardedFor("192.0.2.2", "192.0.2.1, 192.0.2.3"),
}}

var claimEscapes = []escape{{
	name: "number", source: "from: claim.uid", first: withHeaders(bearer(`"uid": 1234567890123`)),
	same: []rawRequest{
		withHeaders(bearer(`"uid": "1234567890123"`)),
		{line: "GET /?access_token=" + signedToken(`"uid": 7`), headers: []string{bearer(`"uid": 1234567890123`)}},
	},
	others: []rawRequest{withHeaders(bearer(`"uid": 1234567890124`)), withHeaders(bearer(`"uid": true`)), {}},
}, {
	name: "anonymous", source: "from: claim.uid",
	same:   []rawRequest{withHeaders("Uid: 1", "Claim.Uid: 1", "X-Jwt-Claim-Uid: 1"), withHeaders(bearer(`"name": "a"`))},
	others: []rawRequest{withHeaders(bearer(`"uid": 1`))},
}, {
	name: "nested", source: "from: claim.org.id", first: withHeaders(bearer(`"org": {"id": 12345678}`)),
	same:   []rawRequest{withHeaders(bearer(`"org.id": 12345678, "org": {"id": 1}`))},
	others: []rawRequest{withHeaders(bearer(`"org": {"id": 12345679}`)), {}},
}, {
	name: "url", source: `from: "claim.https://issuer.test/org.id"`, first: withHeaders(bearer(`"https://issuer.test/org": {"id": "a"}`)),
	same: []rawRequest{withHeaders(bearer(`"https://issuer.test/org.id": "a"`))}, others: []rawRequest{{}},
}}

// escapeRules gives each escape a branch, which the header X-Run picks and keeps fresh.
func escapeRules(escapes []escape) string {
	sources, descriptors := "domain: doors\nsources:\n  run: {from: header.x-run}\n", "descriptors:\n"
	for _, e := range escapes {
		sources += fmt.Sprintf("  %s: {%s}\n", e.name, e.source)
		descriptors += fmt.Sprintf("  - {key: run, value: %s-*, descriptors: [{key: %[1]s, rate_limit: {unit: hour, requests_per_unit: 1}}]}\n", e.name)
	}
	return sources + descriptors
}

// try spends the one call through one Envoy, and makes the attempts through another.
func (e escape) try(t *testing.T, c *rig.Cluster, spend, attempt *rig.Envoy) {
	exactly(t, c, func(key string) error {
		send := func(to *rig.Envoy, status int, requests ...rawRequest) (err error) {
			for _, req := range requests {
				req.headers = append(slices.Clone(req.headers), "X-Run: "+e.name+"-"+key)
				resp, failure := req.expect(t.Context(), to, status)
				// An admission without a verdict has no such header.
				err = errors.Join(err, failure, headerBetween(resp, "X-RateLimit-Limit", 1, 1))
			}
			return err
		}
		return errors.Join(send(spend, 200, e.first), send(attempt, 429, e.same...), send(attempt, 200, e.others...))
	})
}

// Spending through one door and being refused at the other shows that both see the same values.
func TestNoRequestEscapesEitherDoor(t *testing.T) {
	r := begin(t)
	escapes := slices.Concat(requestEscapes, claimEscapes)
	rules := writeRules(t, r, escapeRules(escapes))
	c := startCluster(t, r, rig.External, rules)
	keys, err := r.Serve(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, issuerSet) }))
	must(t, err)
	envoys := startDoors(t, r, c, rules, "--jwt-issuer", tokenIssuer, "--jwt-audience", "api", "--jwks", "http://"+keys.String()+"/keys")
	// Envoy cannot print these claims, so they must share a count instead of going unlimited.
	for _, values := range [][2]string{{"1.25", "1.5"}, {`["a"]`, `["b"]`}, {`{"a": 1}`, `{"b": 2}`}} {
		odd := escape{name: "number", first: withHeaders(bearer(`"uid": ` + values[0])), same: []rawRequest{withHeaders(bearer(`"uid": ` + values[1]))}}
		t.Run("ratelimit/odd claim", func(t *testing.T) { odd.try(t, c, envoys["ratelimit"], envoys["ratelimit"]) })
	}
	for i, door := range bothDoors {
		for _, e := range escapes {
			t.Run(door+"/"+e.name, func(t *testing.T) { e.try(t, c, envoys[bothDoors[1-i]], envoys[door]) })
		}
		t.Run(door+"/bad token", func(t *testing.T) {
			signed, forged := strings.Split(bearer(`"uid": 1`), "."), strings.Split(bearer(`"uid": 2`), ".")
			_, err := withHeaders(signed[0]+"."+forged[1]+"."+signed[2]).expect(t.Context(), envoys[door], 401)
			must(t, err)
		})
		t.Run(door+"/upstream learns the peer", func(t *testing.T) {
			req := rawRequest{from: freshLoopback(), headers: []string{"X-Forwarded-For: 192.0.2.1"}}
			resp, err := req.expect(t.Context(), envoys[door], 200)
			if want := "192.0.2.1," + req.from.String(); err != nil || resp.Body != want {
				t.Errorf("the upstream got %q, want %q: %v", resp.Body, want, err)
			}
		})
	}
}
