package source

import (
	"fmt"
	"math"
	"net/url"
	"path"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"extauthz/internal/rules"
	"extauthz/internal/spelling"
)

// declared parses the inside of a source's map.
func declared(keys string) *rules.Source {
	set, problems := rules.Parse([]rules.File{{Data: []byte("{domain: d, sources: {k: {" + keys + "}}, descriptors: [{key: k}]}")}})
	if set == nil {
		panic(fmt.Sprint(problems))
	}
	return set.Domain("d").Source("k")
}

func templated(templates ...string) *rules.Source {
	return declared(`from: path, templates: ["` + strings.Join(templates, `", "`) + `"]`)
}

func normal(source *rules.Source, value string) string {
	return source.Normalize(new(spelling.Arena), value)
}

// spellings gives, for each source, normal forms and other ways to write them.
var spellings = map[*rules.Source]map[string][]string{
	declared("from: path"): {
		"/a/b": {
			"/a/b?x=/../c", "/a/b#c?d", "//a///b", "/a/b/", "/a/./b/.", "/x/../a/b", "/../../a/b", "/a/x/%2e%2E/b", "/a/x/.%2e/b",
			"/a;v=1/b;jsessionid=2", "/a/x/..;/b", "/a/;x/b", "/%61/%62", `\a\b`, `/a/x\..\b`, "a/b", "HTTP://h:80/a/b?c", `http://h\a/b`,
		},
		"/":           {"//", "/..", "?a", "/;a", "http://h", "http://h?x=/a"},
		"/a%2Fb":      {"/a%2fb"},
		"/a%3Bb%5C":   {"/a%3bb%5c"},
		"/a:run@,+":   {"/a%3Arun%40%2c%2B"},
		"/caf%C3%A9":  {"/café", "/caf%c3%a9"},
		"/%25zz%25":   {"/%zz%"},
		"/%2541":      {"/%%34%31"},
		"/%FF%00%20":  {"/\xff\x00 "},
		"/A/...":      {"/A/.../"},
		"/http:/h/a":  {"/http://h/a"},
		"/%252e%252e": {"/%252%65%252e"},
	},
	declared("from: path, lowercase: true"): {"/a%2fb": {"/%41%2FB/"}},
	templated("/v3/me", "/v3/{id}", "/{v}/you", "/v3/{id}/café", "/"): {
		"/v3/me":        {"/v3//me/?a", "/v3%2Fme"},
		"/v3/{id}":      {"/v3/7", "/v3/you", "/v3/a%2Fb", "/v3/7%2F..%2F..", "/v3%5c7"},
		"/{v}/you":      {"/v2/you"},
		"/v3/{id}/café": {"/v3/me/caf%c3%a9"},
		"/":             {"/v3/.."},
		"other":         {"/v3", "/v3/", "/v3/7/8", "/V3/me"},
	},
	templated("/{page}"): {"/{page}": {"/other"}, "other": {"/"}},
	declared(`from: path, lowercase: true, templates: ["/v/{ID}"]`): {"/v/{ID}": {"/V/7", "/%56/7"}},
	declared("from: host"): {
		"api.test":      {"API.Test", "api.test:443", "api.test.", "API.test.:80", "api.test:"},
		"[2001:db8::1]": {"[2001:DB8:0::01]:443", "2001:db8::1", "[2001:db8::1%25eth0]"},
		"192.0.2.1":     {"192.0.2.1:80", "[::ffff:192.0.2.1]:80"},
	},
	declared("from: remote_address"): {
		"192.0.2.1":         {"192.0.2.1:4000", "::ffff:192.0.2.1", "[::FFFF:c000:201]:1"},
		"2001:db8:1:2::/64": {"2001:DB8:1:2:3:4:5:6", "[2001:db8:1:2::9]:443", "2001:db8:1:2::1%eth0"},
		"/run/envoy.sock":   nil,
	},
	declared("from: method"):                    {"POST": {"post"}},
	declared("from: header.h"):                  {"Key": {" Key\t"}},
	declared("from: header.h, lowercase: true"): {"é\xff\uFFFDa": {"É\xff\uFFFDA"}},
}

func TestSpellings(t *testing.T) {
	for source, forms := range spellings {
		for want, others := range forms {
			for _, text := range append(others, want) {
				if got := normal(source, text); got != want {
					t.Errorf("%q becomes %q, want %q", text, got, want)
				}
			}
		}
	}
}

func checkIdempotent(t rapid.TB, text string) {
	for source := range spellings {
		once := normal(source, text)
		if twice := normal(source, once); twice != once {
			t.Fatalf("%+v: %q becomes %q, and then %q", *source, text, once, twice)
		}
	}
}

func TestNormalFormsStay(t *testing.T) {
	pieces := rapid.SampledFrom(strings.Split(`/|\|.|..|%|2|5|e|F|%2f|%2E|;|?|#|:|://|[|]|::|1.2.3.4| |v3|me|É|`+"\xc3|\x89", "|"))
	rapid.Check(t, func(t *rapid.T) { checkIdempotent(t, strings.Join(rapid.SliceOf(pieces).Draw(t, "pieces"), "")) })
}

func FuzzNormal(f *testing.F) {
	for _, forms := range spellings {
		for _, others := range forms {
			for _, text := range others {
				f.Add(text)
			}
		}
	}
	f.Fuzz(func(t *testing.T, text string) { checkIdempotent(t, text) })
}

// The standard library stands for a backend: what it resolves to one path is one value.
func TestPathsAgreeWithABackend(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"/", "/", ".", "%2e", "%2E", "a", "%61", "é", "%c3%A9", ":", "%3a", "%25", "%3F"})
	rapid.Check(t, func(t *rapid.T) {
		target := "/" + strings.Join(rapid.SliceOf(pieces).Draw(t, "pieces"), "")
		decoded, err := url.PathUnescape(target)
		if err != nil {
			t.Fatal(err)
		}
		want := (&url.URL{Path: path.Clean(decoded)}).EscapedPath()
		if got := new(spelling.Arena).Path(target, false); got != want {
			t.Fatalf("%q becomes %q, want %q", target, got, want)
		}
	})
}

func TestTheFirstTemplateThatFitsWins(t *testing.T) {
	paths := func(segments ...string) *rapid.Generator[string] {
		return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(segments), 1, 3), func(s []string) string { return "/" + strings.Join(s, "/") })
	}
	rapid.Check(t, func(t *rapid.T) {
		templates := rapid.SliceOfN(paths("a", "b", "{x}"), 1, 20).Draw(t, "templates")
		target, want := paths("a", "b", "c").Draw(t, "path"), spelling.Other
		for _, template := range slices.Backward(templates) {
			if fits, _ := path.Match(strings.ReplaceAll(template, "{x}", "*"), target); fits {
				want = template
			}
		}
		if got := normal(templated(templates...), target); got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

func TestTrustedHops(t *testing.T) {
	const peer = "10.0.0.1:555"
	for _, c := range []struct {
		forwarded string
		hops      int
		want      string
	}{
		{"192.0.2.1", 1, "192.0.2.1"},
		{"203.0.113.9, 192.0.2.1", 1, "192.0.2.1"},
		{"203.0.113.9, 192.0.2.1,10.0.0.1", 1, "192.0.2.1"},
		{"192.0.2.1, ::ffff:10.0.0.1", 1, "192.0.2.1"},
		{"192.0.2.1, 10.0.0.1, 10.0.0.1", 1, "10.0.0.1"},
		{"junk, 192.0.2.1:80, 10.0.0.2", 2, "192.0.2.1"},
		{"[2001:db8::1]:80", 1, "2001:db8::/64"},
		{"192.0.2.1", 2, "10.0.0.1"},
		{"192.0.2.1, unknown", 1, "10.0.0.1"},
		{"192.0.2.1,", 1, "10.0.0.1"},
		{"", 1, "10.0.0.1"},
		{"192.0.2.1", 0, "10.0.0.1"},
	} {
		source := declared("from: remote_address")
		source.TrustedHops = c.hops
		d := Deriver{raw: raw(Peer, peer, forwardedFor.String(), c.forwarded)}
		if got := d.collect(source); !slices.Equal(got, []string{c.want}) {
			t.Errorf("%q with %d hops gives %q, want %q", c.forwarded, c.hops, got, c.want)
		}
	}
}

func TestCost(t *testing.T) {
	var d Deriver
	header, query := rules.Origin{Part: rules.FromHeader, Name: "n"}, rules.Origin{Part: rules.FromQuery, Name: "n"}
	for text, want := range map[string]uint64{
		"": 0, "7": 7, "007": 7, "1, 500,2": 500, " +500 ": 500, "5e2": 500, "499.1": 500, ".5": 1, "500rows": 500, "0x1F4": 500,
		"1_000": 1000, "-5": 0, "many": 0, "NaN": 0, ".": 0, "9007199254740993": 1<<53 + 1,
		"99999999999999999999": math.MaxUint64, "1e999": math.MaxUint64,
	} {
		if got, missing := d.Cost(raw("header.n", text), header); got != want || missing != "" {
			t.Errorf("%q costs %d (missing %q), want %d", text, got, missing, want)
		}
	}
	if got, _ := d.Cost(raw(Path, "/?n=1&%6E=%35%30&m=99&n=2"), query); got != 50 {
		t.Errorf("parameters cost %d, want 50", got)
	}
	if got := fmt.Sprintln(d.Cost(raw("header.nn", "3"), header)); got != "0 header.n\n" {
		t.Errorf("an unlisted input gives %s", got)
	}
}
