package rules

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

const configMapHead = "apiVersion: v1\nkind: Service\n---\napiVersion: v1\nkind: ConfigMap\ndata:\n"

func literalEntry(name, text string) string {
	return "  " + name + ": |\n    " + strings.ReplaceAll(strings.TrimSuffix(text, "\n"), "\n", "\n    ") + "\n"
}

// manifests returns the ways that people and tools put a file in a ConfigMap.
func manifests(t *testing.T, text string) map[string]string {
	resource := map[string]any{"apiVersion": "v1", "kind": "ConfigMap", "data": map[string]string{"r": text}}
	list, err := json.Marshal(map[string]any{"apiVersion": "v1", "kind": "List", "items": []any{resource}})
	if err != nil {
		t.Fatal(err)
	}
	styled := func(style yaml.Style) string {
		scalar, err := yaml.Marshal(map[string]*yaml.Node{"r": {Kind: yaml.ScalarNode, Style: style, Value: text}})
		if err != nil {
			t.Fatal(err)
		}
		return configMapHead + "  " + strings.ReplaceAll(string(scalar), "\n", "\n  ")
	}
	windows := func(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") }
	block := configMapHead + literalEntry("r", text)
	escaped := configMapHead + "  r: " + strconv.QuoteToASCII(windows(text))
	return map[string]string{
		"block": block, "block from Windows": windows(block), "JSON list": string(list),
		"single quotes": styled(yaml.SingleQuotedStyle), "double quotes": styled(yaml.DoubleQuotedStyle),
		"escaped": escaped, "wrapped": strings.ReplaceAll(escaped, `\n `, "\\n\\\n    \\ "),
	}
}

func TestAManifestGivesWhatItsMountedFileDoes(t *testing.T) {
	const text = "\ndomain: café\n\ndescriptors:\n  - {key: 'ключ', value: \"日本\\t\", rate_limit: {unit: hour, requests_per_unit: 5}}\n"
	want := mustParse(t, text)
	for name, manifest := range manifests(t, text) {
		if got := mustParse(t, manifest); got.Version() != want.Version() || got.Describe() != want.Describe() {
			t.Errorf("%s: got %s %s, want %s %s", name, got.Version(), got.Describe(), want.Version(), want.Describe())
		}
	}
}

func TestProblemsPointIntoTheManifest(t *testing.T) {
	const head = "domain: café\n\ndescriptors:\n"
	for _, mistake := range []string{
		"  - {key: 'ключ', value: \"日本\\t\", rate_limit: {unit: HERE}}\n",
		"  - key: é\n    HERE: 1\n",
		"  - key: é\n   HERE: 1\n",
	} {
		for name, manifest := range manifests(t, head+mistake) {
			before, _, _ := strings.Cut(manifest, "HERE")
			line, column := End([]byte(before))
			if _, problems := parseTexts(manifest); len(problems) == 0 ||
				problems[len(problems)-1].Line != line || problems[len(problems)-1].Column != column {
				t.Errorf("%s: got %v, want one at %d:%d of\n%s", name, problems, line, column, manifest)
			}
		}
	}
}

func TestEntriesLoadInTheOrderOfAMount(t *testing.T) {
	a, b := "domain: a\n", "domain: b\n"
	got := mustParse(t, configMapHead+literalEntry("b", b)+literalEntry(".hidden", "[")+literalEntry("a", a), "{apiVersion: v1, kind: Pod}")
	if got.Version() != mustParse(t, a, b).Version() {
		t.Errorf("the version is not that of the mounted files, with domains %v", got.Domains())
	}
}

func TestLetterCase(t *testing.T) {
	const text = `domain: d
sources: {k: {from: %s.%s}}
descriptors:
  - key: k
    value: Exact
    shadow_mode: %s
    rate_limit: {unit: %s, requests_per_unit: 5, algorithm: %s, max_delay: %s, charge: %s,
      overrides: [{value: Exact, requests_per_unit: 6, until: %s}]}
`
	spelt := func(spell func(string) string) *Set {
		var words []any
		for word := range strings.FieldsSeq("header x-key true minute leaky_bucket 500ms before 2027-03-01t00:00:00z") {
			words = append(words, spell(word))
		}
		return mustParse(t, fmt.Sprintf(text, words...))
	}
	upper, lower := spelt(strings.ToUpper), spelt(strings.ToLower)
	if upper.Describe() != lower.Describe() {
		t.Errorf("upper case gives %s, and lower case %s", upper.Describe(), lower.Describe())
	}
	if d := upper.Domain("d"); d.Match(entries("k=Exact")) == nil || d.Match(entries("k=exact")) != nil {
		t.Error("values are not exact")
	}
}
