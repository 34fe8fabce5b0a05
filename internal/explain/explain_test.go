package explain

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"extauthz/internal/rules"
)

const plain = `domain: shop
groups: {user: {acme: [ann]}}
descriptors:
  - key: user
    descriptors:
      - {key: path, rate_limit: {name: base, unit: minute, requests_per_unit: 5, overrides: [{group: acme, requests_per_unit: 9}]}}
  - {key: user, value: bob, rate_limit: {unit: minute, requests_per_unit: 1}}
  - {key: plan, value: premium, rate_limit: {unlimited: true, replaces: [{name: base}]}}
  - {key: plan, value: idle}
  - {key: token, value: hunter2, descriptors: [{key: path, rate_limit: {unit: day, requests_per_unit: 1}}]}
  - {key: token, regex: "hunter3|x", rate_limit: {unit: day, requests_per_unit: 1, overrides: [{value: hunter3, requests_per_unit: 2}]}}
`

const sourced = `domain: api
sources:
  host: {from: host}
  address: {from: remote_address, trusted_hops: 1}
descriptors:
  - {key: host, descriptors: [{key: address, rate_limit: {unit: second, requests_per_unit: 1}}]}
  - {key: host, value: admin.test, rate_limit: {unit: second, requests_per_unit: 2}}
`

func load(t *testing.T) *rules.Set {
	set, problems := rules.Parse([]rules.File{{Name: "s", Data: []byte(plain)}, {Name: "a", Data: []byte(sourced)}})
	if set == nil {
		t.Fatal(problems)
	}
	return set
}

func TestExplain(t *testing.T) {
	set := load(t)
	shop := func(descriptors ...string) Query { return Query{Domain: "shop", Descriptors: descriptors} }
	for want, query := range map[string]Query{
		`user > path s:6 [5 per minute, sliding_window] }`:                     shop("user=cy,path=/"),
		`9 per minute, sliding_window, by an override, counted as group "acme`: shop("user=ann, path=/"),
		`[unlimited]`: shop("plan=premium"),
		`limit "base" is replaced by rule plan=premium`:    shop("user=cy,path=/", "plan=premium"),
		`no domain "shops": did you mean "shop"?`:          {Domain: "shops", Descriptors: []string{"a=b"}},
		`in domain "shop" it meets rule plan=premium`:      {Domain: "api", Descriptors: []string{"plan=premium"}},
		`has key "usr": did you mean "user"?`:              shop("usr=cy"),
		`want "plan", "token" or "user"`:                   shop("region=eu"),
		`"path" differs only in letter case`:               shop("user=cy,PATH=/"),
		`did you mean "premium"?`:                          shop("plan=premum"),
		`want "premium" or "idle"`:                         shop("plan=gold"),
		`another order, the same entries meet rule user >`: shop("path=/,user=cy"),
		`too short: rule user (s:4) has no limit of its`:   shop("user=cy"),
		`level 3: the descriptor is too long`:              shop("user=cy,path=/,a=b"),
		`rule plan=idle (s:9) has no limit`:                shop("plan=idle"),
		`rule user=bob (s:7) hides rule user > path`:       shop("user=bob,path=/"),
		`secret value at s:10 differs only in letter case`: shop("token=HUNTER2"),
		`want a secret value (the rules have 2)`:           shop("token=hunter1"),
		`token~sha256:`:                                    shop("token=x"),

		`{host=a.test,address=192.0.2.9 host > address`: {Request: "GET http://A.test:80/x", Peer: "10.0.0.1", Headers: []string{"X-Forwarded-For: 192.0.2.9"}},
		`rule host=admin.test (a:7) hides rule host >`:  {Request: "GET /", Headers: []string{"Host: admin.test"}},

		`name a domain: want "shop" or "api"`: {Descriptors: []string{"a=b"}},
		`entry 2 is not key=value`:            shop("a=1,2"),
		`"shop" has no sources`:               {Domain: "shop", Request: "GET /"},
		`header 1 is not`:                     {Request: "GET /", Headers: []string{"hunter2"}},
		`is not an IP address`:                {Request: "GET /", Peer: "home"},
	} {
		report, err := Explain(set, query)
		if got := fmt.Sprint(report, err); !strings.Contains(got, want) || strings.Contains(got, "hunter2") || strings.Contains(got, "hunter3") {
			t.Errorf("%+v gives %s, want %s and no secret", query, got, want)
		}
	}
}

func TestFormatIsPrintableAndParsesBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringOf(rapid.RuneFrom([]rune("a=, \"\\\n\x1bé\u202e")))
		entries := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) rules.Entry {
			return rules.Entry{Key: text.Draw(t, "key") + "k", Value: text.Draw(t, "value")}
		}), 1, 4).Draw(t, "entries")
		written := Format(entries)
		if got, err := parse(written); !slices.Equal(got, entries) || strings.ContainsAny(written, "\n\x1b\u202e") {
			t.Fatalf("%q parses as %q, %v", written, got, err)
		}
	})
}
