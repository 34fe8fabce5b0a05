package rules

import (
	"fmt"
	"net/netip"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestOrderOfMatchers(t *testing.T) {
	set := mustParse(t, `
domain: d
descriptors:
  - {key: k}
  - {key: k, regex: '1[0-9.]+5'}
  - {key: k, value: "1*"}
  - {key: k, regex: '1.*|b.b'}
  - {key: k, cidr: 10.0.0.0/8}
  - {key: k, cidr: 10.1.0.0/16}
  - {key: k, cidr: "2001:db8::/32"}
  - {key: k, cidr: "2001:db8::/96"}
  - {key: k, value: 10.1.1.1}
  - {key: k, value: 10.0.0.0/16}
  - {key: k, regex: "1*"}
  - {key: k, absent: true}
  - {key: "k (absent)"}
  - {key: "k~1*"}
`)
	domain := set.Domain("d")
	for value, want := range map[string]string{
		"":                 "k (absent)",
		"10.1.1.1":         "k=10.1.1.1",
		"10.1.1.5":         "k (10.1.0.0/16)",
		"::ffff:10.2.0.5":  "k (10.0.0.0/8)",
		"11.0.0.5":         "k~1[0-9.]+5",
		"11.0.0.6":         "k=1*",
		"2001:db8::1":      "k (2001:db8::/96)",
		"2001:DB8::1%eth0": "k (2001:db8::/96)",
		"2001:db8::/64":    "k (2001:db8::/32)", // only a part of it is in the /96
		"2001:db9::/64":    "k",
		"b\nb":             "k~1.*|b.b",
		"b\xffb":           "k~1.*|b.b",
		"abab":             "k", // the whole value
		"bab\n":            "k",
		"unknown":          "k",
	} {
		descriptor := []Entry{{"k", value}}
		if got := domain.Match(descriptor).Path(); got != want {
			t.Errorf("%q meets %q, want %q", value, got, want)
		}
		if n := testing.AllocsPerRun(100, func() { domain.Match(descriptor) }); n > 0 {
			t.Errorf("matching %q allocates %v times", value, n)
		}
	}
	paths, patterns := map[string]bool{}, map[string]bool{}
	for _, rule := range set.Rules() {
		if paths[rule.Path()] || rule.Pattern() != "" && patterns[rule.Pattern()] {
			t.Errorf("%s repeats a path or pattern", rule.Path())
		}
		paths[rule.Path()], patterns[rule.Pattern()] = true, true
	}
}

func TestEmptyValue(t *testing.T) {
	const source, star, keyOnly = "sources: {k: {from: header.k}}\n", `{key: k, value: "*"}, `, "{key: k}"
	for text, want := range map[string]string{
		"descriptors: [" + star + keyOnly + "]":          "k=*",
		source + "descriptors: [" + star + keyOnly + "]": "k",
		source + "descriptors: [" + star + "]":           "k=*",
	} {
		if got := mustLoad(t, "domain: d\n"+text).Domain("d").Match(entries("k=")).Path(); got != want {
			t.Errorf("under %s, no value meets %q, want %q", text, got, want)
		}
	}
}

// firstLevel parses one rule of key k for each of values.
func firstLevel(t *rapid.T, matcher string, values []string) *Domain {
	text := "domain: d\ndescriptors:\n"
	for _, value := range values {
		text += fmt.Sprintf("  - {key: k, %s: %q}\n", matcher, value)
	}
	set, problems := parseTexts(text)
	if set == nil {
		t.Fatal(problems)
	}
	return set.Domain("d")
}

func TestRegexIndexAgreesWithTryingEach(t *testing.T) {
	piece := rapid.SampledFrom([]string{"a", "b", "ab", "A", ".", "a*", "b+", "(a|b)", "|", "^", "$", "(?i)", `\x{fffd}`, `\b`})
	regex := rapid.Map(rapid.SliceOfN(piece, 1, 4), func(pieces []string) string { return strings.Join(pieces, "") })
	rapid.Check(t, func(t *rapid.T) {
		regexes := rapid.SliceOfNDistinct(regex, 1, 8, rapid.ID).Draw(t, "regexes")
		domain := firstLevel(t, "regex", regexes)
		for range 20 {
			value := string(rapid.SliceOfN(rapid.SampledFrom([]byte("aabbA\n\xff")), 0, 4).Draw(t, "value"))
			var got, want string
			for _, text := range regexes {
				if want == "" && regexp.MustCompile(`(?s)^(?:`+text+`)$`).MatchString(value) {
					want = text
				}
			}
			if rule := domain.Match([]Entry{{"k", value}}); rule != nil {
				got = rule.Regex
			}
			if got != want {
				t.Fatalf("%q meets %q, want %q", value, got, want)
			}
		}
	})
}

func TestNetworkIndexAgreesWithTryingEach(t *testing.T) {
	address := rapid.Custom(func(t *rapid.T) netip.Addr {
		n := rapid.SampledFrom([]int{4, 16}).Draw(t, "size")
		address, _ := netip.AddrFromSlice(rapid.SliceOfN(rapid.SampledFrom([]byte{0, 0, 0, 129}), n, n).Draw(t, "bytes"))
		return address
	})
	network := rapid.Custom(func(t *rapid.T) string {
		a := address.Draw(t, "address")
		return netip.PrefixFrom(a, rapid.IntRange(0, a.BitLen()).Draw(t, "bits")).Masked().String()
	})
	rapid.Check(t, func(t *rapid.T) {
		networks := rapid.SliceOfNDistinct(network, 1, 20, rapid.ID).Draw(t, "networks")
		domain := firstLevel(t, "cidr", networks)
		for range 20 {
			value := address.Draw(t, "value")
			var got, want netip.Prefix
			for _, text := range networks {
				if n := netip.MustParsePrefix(text); n.Contains(value) && n.Bits() > want.Bits() {
					want = n
				}
			}
			if rule := domain.Match([]Entry{{"k", value.String()}}); rule != nil {
				got = rule.CIDR
			}
			if got != want {
				t.Fatalf("%s meets %s, want %s", value, got, want)
			}
		}
	})
}

func TestRegexesAreBounded(t *testing.T) {
	_, problems := parseTexts("domain: d\ndescriptors: [{key: k, regex: '" + strings.Repeat("a{1000}", 1001) + "'}]")
	if !strings.Contains(fmt.Sprint(problems), "limit of 2000000 steps") {
		t.Errorf("got %.300s", fmt.Sprint(problems))
	}
}

func BenchmarkMatchAmong10000(b *testing.B) {
	for name, test := range map[string]struct{ rule, value string }{
		"cidr":  {"cidr: 10.%d.%d.0/24", "10.39.15.7"},
		"regex": {"regex: 't-%d-%d-[0-9]+'", "t-39-15-7"},
	} {
		b.Run(name, func(b *testing.B) {
			var text strings.Builder
			for i := range 10_000 {
				fmt.Fprintf(&text, "  - {key: k, "+test.rule+"}\n", i/256, i%256)
			}
			domain, descriptor := mustParse(b, "domain: d\ndescriptors:\n"+text.String()).Domain("d"), []Entry{{"k", test.value}}
			for b.Loop() {
				if domain.Match(descriptor) == nil {
					b.Fatal("no match")
				}
			}
		})
	}
}
