package rules

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// entries reads "k=v,k=v".
func entries(descriptor string) []Entry {
	var list []Entry
	for entry := range strings.SplitSeq(descriptor, ",") {
		key, value, _ := strings.Cut(entry, "=")
		list = append(list, Entry{key, value})
	}
	return list
}

func TestMatch(t *testing.T) {
	domain := mustLoad(t, `
domain: d
descriptors:
  - {key: path, descriptors: [{key: method}]}
  - {key: path, value: /api/*}
  - {key: path, value: /api/v2/*}
  - {key: path, value: "*.png"}
  - {key: path, value: /api/health}
  - {key: path, value: /a*a/}
  - {key: path, value: /u/*/posts/*/edit}
  - {key: user, value: "*"}
  - {key: a_b, value: c}
  - {key: a, value: b_c}
  - {key: raw, value: !!binary /w==}
`).Domain("d")

	for descriptor, want := range map[string]string{
		"path=/api/health":          "path=/api/health", // exact, though listed later
		"path=/api/v2/x":            "path=/api/*",      // file order, not the longest
		"path=/api/x.png":           "path=/api/*",
		"path=/api/":                "path=/api/*",
		"path=/x.png":               "path=*.png",
		"path=/API/x":               "path",
		"path=/a/":                  "path", // the two ends may not overlap
		"path=/aa/":                 "path=/a*a/",
		"path=/u/1/2/posts/3/edit":  "path=/u/*/posts/*/edit",
		"path=/u/1/posts/edit":      "path",
		"path=/x,method=GET":        "path > method",
		"path=/api/x,method=GET":    "", // no backtracking
		"path=/x,method=GET,more=1": "",
		"method=GET,path=/x":        "",
		"user=":                     "user=*",
		"user=\xff\x00":             "user=*",
		"user_agent=curl":           "",
		"a_b=c":                     "a_b=c",
		"a=b_c":                     "a=b_c",
		"raw=\xff":                  `raw="\xff"`,
	} {
		if got := domain.Match(entries(descriptor)).Path(); got != want {
			t.Errorf("%q meets %q, want %q", descriptor, got, want)
		}
	}
	if rule := domain.Match(nil); rule != nil {
		t.Errorf("no entries meet %q", rule.Path())
	}

	descriptors := [][]Entry{entries("path=/x,method=GET"), entries("path=/u/1/posts/2/edit")}
	if n := testing.AllocsPerRun(10, func() { domain.Match(descriptors[0]); domain.Match(descriptors[1]) }); n > 0 {
		t.Errorf("Match allocates %v times", n)
	}
}

// naiveMatch tries each rule in turn, as the manual describes matching.
func naiveMatch(all []*Rule, descriptor []Entry) *Rule {
	var parent *Rule
	for _, entry := range descriptor {
		var best *Rule
		bestRank := 0
		for _, rule := range all {
			if rule.Parent == parent && rule.Key == entry.Key {
				if rank := naiveRank(rule.Value, entry.Value); rank > bestRank {
					best, bestRank = rule, rank
				}
			}
		}
		if parent = best; best == nil {
			return nil
		}
	}
	return parent
}

func naiveRank(pattern, value string) int {
	switch {
	case pattern == "":
		return 1
	case pattern == value:
		return 3
	case regexp.MustCompile("^" + strings.ReplaceAll(pattern, "*", ".*") + "$").MatchString(value):
		return 2
	}
	return 0
}

func TestMatchAgreesWithNaiveMatcher(t *testing.T) {
	entry := func(alphabet string) *rapid.Generator[Entry] {
		return rapid.Custom(func(t *rapid.T) Entry {
			return Entry{
				Key:   rapid.SampledFrom([]string{"k", "k", "k", "k_a"}).Draw(t, "key"),
				Value: rapid.StringOfN(rapid.SampledFrom([]rune(alphabet)), 0, 5, -1).Draw(t, "value"),
			}
		})
	}
	var tree func(t *rapid.T, depth int) string
	tree = func(t *rapid.T, depth int) string {
		var siblings []string
		for _, e := range rapid.SliceOfNDistinct(entry("ab*"), 0, 6*depth, rapid.ID).Draw(t, "siblings") {
			siblings = append(siblings, fmt.Sprintf("{key: %q, value: %q, descriptors: %s}", e.Key, e.Value, tree(t, depth-1)))
		}
		return "[" + strings.Join(siblings, ", ") + "]"
	}

	rapid.Check(t, func(t *rapid.T) {
		set, problems := parseTexts("domain: d\ndescriptors: " + tree(t, 2))
		if set == nil {
			t.Fatal(problems)
		}
		for range 50 {
			descriptor := rapid.SliceOfN(entry("aabb*"), 1, 3).Draw(t, "descriptor")
			if got, want := set.Domain("d").Match(descriptor), naiveMatch(set.Rules(), descriptor); got != want {
				t.Fatalf("%v meets %q, want %q", descriptor, got.Path(), want.Path())
			}
		}
	})
}

// siblings returns a file of n rules whose values follow format.
func siblings(n int, format string) string {
	var text strings.Builder
	text.WriteString("domain: d\ndescriptors:\n")
	for i := range n {
		fmt.Fprintf(&text, "  - key: k\n    value: %q\n    rate_limit:\n      unit: minute\n      requests_per_unit: 5\n", fmt.Sprintf(format, i))
	}
	return text.String()
}

func BenchmarkMatch(b *testing.B) {
	for name, format := range map[string]string{"exact": "/t/%d/x", "prefix": "/t/%d/*", "suffix": "*/%d/x", "both": "/t*/%d/x"} {
		b.Run(name, func(b *testing.B) {
			domain, descriptor := mustParse(b, siblings(10_000, format)).Domain("d"), entries("k=/t/9999/x")
			for b.Loop() {
				if domain.Match(descriptor) == nil {
					b.Fatal("no match")
				}
			}
		})
	}
}
