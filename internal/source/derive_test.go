package source

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"extauthz/internal/rules"
)

const api = `
domain: api
sources:
  client: {from: header.x-key}
  endpoint: {from: path, templates: ["/v3/{id}", /health]}
  address: {from: remote_address, trusted_hops: 1}
  tag: {from: query.tag, lowercase: true}
  agent: {from: header.user-agent}
descriptors:
  - key: client
    rate_limit: &limit {unit: minute, requests_per_unit: 5}
    descriptors:
      - {key: endpoint, rate_limit: {unit: minute, requests_per_unit: 5, cost: {from: response_header.x-rows}}}
      - {key: endpoint, value: /health, rate_limit: {unlimited: true}}
      - {key: tag, regex: "t[0-9]*", rate_limit: *limit}
  - key: client
    absent: true
    descriptors: [{key: address, rate_limit: *limit}]
  - {key: agent, regex: ".*Bot.*", rate_limit: *limit}
`

func parse(t *testing.T) *rules.Domain {
	set, problems := rules.Parse([]rules.File{{Name: "api.yaml", Data: []byte(api)}})
	if set == nil {
		t.Fatal(problems)
	}
	return set.Domain("api")
}

// raw returns a raw descriptor that lists just the inputs that it has.
func raw(pairs ...string) []rules.Entry {
	entries := []rules.Entry{{Key: RequestKey}}
	for pair := range slices.Chunk(pairs, 2) {
		entries[0].Value += pair[0] + ","
		entries = append(entries, rules.Entry{Key: pair[0], Value: pair[1]})
	}
	return entries
}

// request returns one that lists all that a domain needs.
func request(domain *rules.Domain, pairs ...string) []rules.Entry {
	entries := raw(pairs...)
	entries[0].Value = strings.Join(Inputs(domain), ",")
	return entries
}

func show(descriptors ...[]rules.Entry) string {
	var list []string
	for _, entries := range descriptors {
		var pairs []string
		for _, e := range entries {
			pairs = append(pairs, e.Key+"="+e.Value)
		}
		list = append(list, strings.Join(pairs, ">"))
	}
	return strings.Join(list, " | ")
}

func numbered(prefix, separator string, n int) string {
	items := make([]string, n)
	for i := range items {
		items[i] = prefix + strconv.Itoa(i)
	}
	return strings.Join(items, separator)
}

func TestInputs(t *testing.T) {
	want := "header.user-agent header.x-forwarded-for header.x-key path peer response_header.x-rows"
	if got := strings.Join(Inputs(parse(t)), " "); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestDerive(t *testing.T) {
	const key = "header.x-key"
	domain := parse(t)
	for want, requests := range map[string][][]string{
		"client=a | client=a>endpoint=/v3/{id}": {
			{key, "a", Path, "/v3/7"}, {key, ", a ,,a", Path, "/v3/7?tag=x&xtag=t"}, {key, "a", Path, "/v3/7#?tag=t"},
		},
		"client=a | client=a>endpoint=/health | client=b | client=b>endpoint=/health": {{key, "a,b", Path, "/health"}},
		"client=a | client=a>endpoint=other | client=a>tag=t1 | client=a>tag=t2": {
			{key, "a", Path, "/?tag&tag=&tag=T1&t%61g=%74%32&tag=t1&tag=t3,t4#&tag=t5"},
		},
		"client=a | client=a>endpoint=":       {{key, "a"}},
		"client=>address=192.0.2.1":           {{Peer, "192.0.2.1"}, {key, " , ", Peer, "10.0.0.1", "header.x-forwarded-for", "192.0.2.1"}},
		"client=>address= | agent=Bot (a, b)": {{"header.user-agent", "Bot (a, b)"}},
	} {
		for _, pairs := range requests {
			got, err := new(Deriver).Derive(domain, request(domain, pairs...), 4)
			if show(got.Descriptors...) != want || got.Missing != nil || got.Done || err != nil {
				t.Errorf("%q gives %+v, %v; want %s", pairs, got, err, want)
			}
		}
	}
	if got, _ := new(Deriver).Derive(domain, request(domain, DoneKey, "1", key, "a"), 4); !got.Done || len(got.Descriptors) != 2 {
		t.Errorf("at the stream's end: %+v", got)
	}
}

func TestUnlistedInputsSkipTheirLimits(t *testing.T) {
	domain := parse(t)
	for want, entries := range map[string][]rules.Entry{
		"client=a | client=b [path header.user-agent]": raw("header.x-key", "a,b"),
		" [header.x-forwarded-for]":                    raw("header.x-key", "", "header.user-agent", "", Peer, "192.0.2.1"),
		" [header.x-key header.user-agent]":            nil,
	} {
		derived, err := new(Deriver).Derive(domain, entries, 9)
		if got := fmt.Sprint(show(derived.Descriptors...), " ", derived.Missing); got != want || err != nil {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	}
}

func TestEachRepeatIsCountedOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		items := rapid.SliceOfN(rapid.StringMatching(` ?[a-t]? ?`), 0, 60).Draw(t, "items")
		var want []string
		for _, item := range items {
			if item = strings.TrimSpace(item); item != "" && !slices.Contains(want, item) {
				want = append(want, item)
			}
		}
		if want == nil {
			want = []string{""}
		}
		d := Deriver{raw: raw("header.h", strings.Join(items, ","))}
		if got := d.collect(&rules.Source{Part: rules.FromHeader, Name: "h"}); !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

func TestTooMany(t *testing.T) {
	domain := parse(t)
	for name, c := range map[string]struct {
		clients, path string
		want          error
	}{
		"at the limit":          {numbered("c", ",", 512), "/", nil},
		"past it":               {numbered("c", ",", 513), "/", ErrTooMany},
		"one value, often":      {strings.Repeat("c,", 1<<20), "/", nil},
		"one long value":        {strings.Repeat("c", 4<<20), "/", nil},
		"many values":           {numbered("c", ",", 400_000), "/", ErrTooMany},
		"combinations":          {numbered("c", ",", 40), "/?" + numbered("tag=t", "&", 40), ErrTooMany},
		"that lead to no limit": {numbered("c", ",", 500), "/?" + numbered("tag=x", "&", 1000), ErrTooMany},
		"of a long value":       {numbered("c", ",", 500), "/?tag=" + strings.Repeat("x", 1<<20), ErrTooMany},
	} {
		_, err := new(Deriver).Derive(domain, request(domain, "header.x-key", c.clients, Path, c.path), 1024)
		if !errors.Is(err, c.want) {
			t.Errorf("%s: error %v, want %v", name, err, c.want)
		}
	}
}

func TestResultsLastUntilReset(t *testing.T) {
	domain := parse(t)
	var d Deriver
	built := []rules.Entry{{Key: "tag", Value: "T"}, {Key: "endpoint", Value: "/v3/7/"}, {Key: "plain", Value: " A"}}
	normal := d.Normalize(domain, built)
	first, _ := d.Derive(domain, request(domain, Peer, "2001:db8::1"), 9)
	for i := range 100 {
		if _, err := d.Derive(domain, request(domain, Peer, fmt.Sprint("10.0.0.", i)), 9); err != nil {
			t.Fatal(err)
		}
	}
	want := "tag=T>endpoint=/v3/7/>plain= A | tag=t>endpoint=/v3/{id}>plain= A | client=>address=2001:db8::/64"
	if got := show(built, normal, first.Descriptors[0]); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestUsualRequestsAllocateNothing(t *testing.T) {
	domain := parse(t)
	var d Deriver
	for _, entries := range [][]rules.Entry{
		request(domain, "header.x-key", "a, b", Path, "/v3//%37?tag=X%31", "response_header.x-rows", "12"),
		request(domain, Peer, "10.0.0.1:80", "header.x-forwarded-for", "2001:db8::1, 10.0.0.1"),
	} {
		if got := testing.AllocsPerRun(100, func() {
			d.Reset()
			_, _ = d.Derive(domain, entries, 9)
			d.Cost(entries, domain.Costs()[0])
		}); got != 0 {
			t.Errorf("%v allocations for %s", got, show(entries))
		}
	}
}
