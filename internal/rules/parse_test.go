package rules

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
)

// parseTexts names its files a.yaml, b.yaml and so on.
func parseTexts(texts ...string) (*Set, Problems) {
	var files []File
	for i, text := range texts {
		files = append(files, File{Name: fmt.Sprintf("%c.yaml", 'a'+i), Data: []byte(text)})
	}
	return Parse(files)
}

func mustParse(t testing.TB, texts ...string) *Set {
	t.Helper()
	set, problems := parseTexts(texts...)
	if len(problems) > 0 {
		t.Fatalf("problems: %v", problems)
	}
	return set
}

// mustLoad allows warnings, for rules that are meant to lose to a sibling.
func mustLoad(t testing.TB, text string) *Set {
	t.Helper()
	set, problems := parseTexts(text)
	if set == nil {
		t.Fatalf("problems: %v", problems)
	}
	return set
}

func TestRuleFields(t *testing.T) {
	set := mustParse(t, `domain: d
descriptors:
  - key: parent
    value_to_metric: on
    shadow_mode: Yes
    descriptors:
      - {key: child, detailed_metric: true, quota_mode: n}
`)
	parent, child := set.Rules()[0], set.Rules()[1]
	if !parent.ValueToMetric || !parent.Shadow || parent.DetailedMetric || parent.Parent != nil || parent.Line != 3 {
		t.Errorf("parent is %+v", parent)
	}
	if child.ValueToMetric || child.Shadow || child.Quota || !child.DetailedMetric || child.Parent != parent ||
		child.Index != 1 || child.Domain != set.Domains()[0] || child.File != "a.yaml" || child.Line != 7 {
		t.Errorf("child is %+v", child)
	}
	if set.Domain("other") != nil {
		t.Error("an unknown domain exists")
	}
}

func TestMetadata(t *testing.T) {
	set := mustParse(t, `domain: d
descriptors:
  - &first
    key: a
    metadata: {tier: gold, on: yes, text: "yes", n: 1.5, hex: 0x10, list: [1, ~, {x: .inf}], day: 2027-01-02}
  - {<<: *first, key: b, metadata: {tier: silver, list: []}}
  - {key: c, metadata: {}}
`)
	want := map[string]any{
		"tier": "gold", "on": true, "text": "yes", "n": 1.5, "hex": 16.0, "day": "2027-01-02",
		"list": []any{1.0, nil, map[string]any{"x": ".inf"}},
	}
	if diff := cmp.Diff(want, set.Rules()[0].Metadata.AsMap()); diff != "" {
		t.Error(diff)
	}
	want["tier"], want["list"] = "silver", []any{}
	if diff := cmp.Diff(want, set.Rules()[1].Metadata.AsMap()); diff != "" {
		t.Error(diff)
	}
	if metadata := set.Rules()[2].Metadata; metadata != nil {
		t.Errorf("empty metadata is %v", metadata)
	}
}

func TestSecretKeys(t *testing.T) {
	const byName, listed = "domain: d", "domain: d\nsecret_keys: [tenant]"
	for _, test := range []struct {
		files []string
		want  string
	}{
		{[]string{byName}, "X-API-Key apiKey Authorization id_token"},
		{[]string{listed}, "tenant"},
		{[]string{"domain: d\nsecret_keys: []"}, ""},
		{[]string{listed, "domain: d\nsecret_keys: [path]"}, "tenant path"},
		{[]string{listed, byName}, "X-API-Key apiKey Authorization id_token tenant"},
	} {
		domain := mustParse(t, test.files...).Domain("d")
		var got []string
		for key := range strings.FieldsSeq("X-API-Key apiKey Authorization id_token tenant path generic_key") {
			if domain.Secret(key) {
				got = append(got, key)
			}
		}
		if strings.Join(got, " ") != test.want {
			t.Errorf("%q keeps %q secret, want %q", test.files, got, test.want)
		}
	}
}

func TestSavedFormsAreAlike(t *testing.T) {
	const text = "domain: café\ndescriptors:\n  - key: k\n    rate_limit:\n      unit: hour\n"
	crlf := strings.ReplaceAll(text, "\n", "\r\n")
	utf16 := func(order unicode.Endianness) string {
		encoded, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(crlf)
		if err != nil {
			t.Fatal(err)
		}
		return encoded
	}
	outcome := func(text string) string {
		set, problems := parseTexts(text)
		if set == nil {
			t.Fatalf("%q: %v", text, problems)
		}
		return fmt.Sprint(set.Version(), set.Describe(), problems)
	}
	for _, form := range []string{crlf, "\ufeff" + text, utf16(unicode.LittleEndian), utf16(unicode.BigEndian)} {
		if got, want := outcome(form), outcome(text); got != want {
			t.Errorf("%q gives %s, want %s", form, got, want)
		}
	}
}

// envoyproxy/ratelimit accepts these, and version 4 of the YAML library does not.
func TestLooseYAMLLoads(t *testing.T) {
	for rule, want := range map[string]string{
		"- key: k\n  value: \"a\"# note":             "a",
		`- {key: k, value: "it\'s"}`:                 "it's",
		"- {key: k, value: -}":                       "-",
		"- {key: k, value: urn:, shadow_mode: true}": "urn:",
	} {
		if got := mustLoad(t, "domain: d\ndescriptors:\n"+rule).Rules()[0].Value; got != want {
			t.Errorf("%q has the value %q, want %q", rule, got, want)
		}
	}
}

func TestVersionFollowsContentAlone(t *testing.T) {
	version := mustParse(t, "domain: a").Version()
	if moved, _ := Parse([]File{{"elsewhere", []byte("domain: a")}}); moved.Version() != version {
		t.Error("the file's name changed the version")
	}
	if mustParse(t, "domain: b").Version() == version {
		t.Error("other content has the same version")
	}
}

func TestSyntaxErrorsFarIntoAFile(t *testing.T) {
	before, after := siblings(200, "%d"), strings.Repeat("  - key: x\n", 500)
	for mistake, want := range map[string]string{
		"   - key: k\n":   "a.yaml:1003:4: ",
		"  - key: *k\n":   "a.yaml:1003:3: ",
		"  - key: \xe9\n": "a.yaml:1003:10: ",
		"  - key: 'k\n":   "a.yaml:1003:1: ",
	} {
		_, problems := parseTexts(before + mistake + after)
		if len(problems) != 1 || !strings.HasPrefix(problems[0].String(), want) {
			t.Errorf("%q: got %v, want one at %s", mistake, problems, want)
		}
	}
}

// fanOut returns a file in which each of some levels repeats the one below ten times.
func fanOut(levels int) string {
	list := "[{key: a}]"
	for level := range levels {
		siblings := fmt.Sprintf("[{key: a, descriptors: &l%d %s}", level, list)
		for i := range 9 {
			siblings += fmt.Sprintf(", {key: b%d, descriptors: *l%d}", i, level)
		}
		list = siblings + "]"
	}
	return "domain: d\ndescriptors: " + list
}

func TestInputLimits(t *testing.T) {
	nested := func(levels int) string {
		return "domain: d\ndescriptors: " + strings.Repeat("[{key: k, descriptors: ", levels) + strings.Repeat("}]", levels)
	}
	metadata := func(levels int) string {
		return "domain: d\ndescriptors: [{key: k, metadata: " + strings.Repeat("{a: ", levels) + strings.Repeat("}", levels) + "}]"
	}
	mergeBomb := "domain: d\nname: &m0 {domain: d}\n"
	for i := range 80 {
		mergeBomb += fmt.Sprintf("<<: &m%d {<<: [*m%d, *m%[2]d]}\n", i+1, i)
	}
	half := strings.Repeat(" ", MaxBytes/2+1)
	mustParse(t, nested(maxLevels), strings.Replace(metadata(maxMetadataLevels), "key: k", "key: m", 1))

	for _, test := range []struct {
		want  string
		files []string
	}{
		{"limit of 64 levels", []string{nested(maxLevels + 1)}},
		{"limit of 24 levels", []string{metadata(maxMetadataLevels + 1)}},
		{"limit of 1000000 after", []string{fanOut(6)}},
		{"limit of 256 MiB", []string{fanOut(30)}},
		{"limit of 256 MiB", []string{mergeBomb}},
		{"b.yaml: rule files pass the limit of 64 MiB", []string{half, half}},
		{"stopped after 1000 errors", []string{"domain: d\ndescriptors:\n" + strings.Repeat("- x\n", 2000)}},
	} {
		set, problems := parseTexts(test.files...)
		if set != nil || len(problems) > maxProblems+1 || !strings.Contains(fmt.Sprint(problems), test.want) {
			t.Errorf("want %q, got %.300s", test.want, fmt.Sprint(problems))
		}
	}
}

func TestABombIsRefusedUnbuilt(t *testing.T) {
	bomb := fanOut(6)
	if allocations := testing.AllocsPerRun(1, func() { parseTexts(bomb) }); allocations > maxRules/100 {
		t.Errorf("refusing %d bytes took %v allocations", len(bomb), allocations)
	}
}

func TestWarningsHideNoError(t *testing.T) {
	set, problems := parseTexts(strings.Repeat("domain: d\n", 2*maxProblems), "domain: d\nmistake: 1")
	if set != nil || len(problems) != maxProblems+2 {
		t.Errorf("got set %v and %d problems", set, len(problems))
	}
}

func BenchmarkParse100000Rules(b *testing.B) {
	text := siblings(100_000, "%d")
	for b.Loop() {
		mustParse(b, text)
	}
}
