package rules_test

import (
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"extauthz/internal/rules"
	"extauthz/internal/source"
)

// However a member is spelt, a request with that spelling must be in its group.
func TestMembersAreNormalisedAsRequestsAre(t *testing.T) {
	text := func(pieces ...string) *rapid.Generator[string] {
		return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(pieces), 1, 6), func(s []string) string { return strings.Join(s, "") })
	}
	paths := text("/", "/", "a", "B", ".", "..", ";", "?", "#", `\`, "%41", "%2e", "%2f", "%", "é", " ")
	for from, values := range map[string]*rapid.Generator[string]{
		"path":                      paths,
		"path, lowercase: true":     paths,
		"header.h, lowercase: true": rapid.StringMatching(` ?[aAÉ]+ ?`),
		"query.q":                   text("a", "A", " "),
		"method":                    text("get", "POST"),
		"host":                      rapid.StringMatching(`(Api\.test\.?|10\.0\.0\.1|\[2001:DB8::1\])(:80)?`),
		"remote_address":            rapid.StringMatching(`(::ffff:)?10\.0\.0\.1|2001:DB8:0:[01]::[1a]`),
	} {
		t.Run(from, rapid.MakeCheck(func(t *rapid.T) {
			value := values.Draw(t, "value")
			file := fmt.Sprintf("{domain: d, sources: {k: {from: %s}}, groups: {k: {g: [%q]}}, descriptors: [{key: k}]}", from, value)
			set, problems := rules.Parse([]rules.File{{Data: []byte(file)}})
			if len(problems) > 0 {
				t.Fatal(problems)
			}
			entry := new(source.Deriver).Normalize(set.Domain("d"), []rules.Entry{{Key: "k", Value: value}})[0]
			if set.Domain("d").Group(entry) != "g" {
				t.Fatalf("%q becomes %q, which is no member", value, entry.Value)
			}
		}))
	}
}
