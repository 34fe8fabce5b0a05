package rules

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v3"
)

const editorSchema = "../../config/rules.schema.json"

func compileSchema(t *testing.T, pointer string) *jsonschema.Schema {
	t.Helper()
	compiled, err := jsonschema.NewCompiler().Compile(editorSchema + pointer)
	if err != nil {
		t.Fatal(err)
	}
	return compiled
}

// validate judges each document as an editor would.
func validate(t *testing.T, compiled *jsonschema.Schema, text string) (verdict error) {
	t.Helper()
	failure := decodeDocuments([]byte(text), func(root *yaml.Node) bool {
		var document any
		if err := root.Decode(&document); err != nil {
			t.Fatal(err)
		}
		data, err := json.Marshal(document)
		if err == nil {
			document, err = jsonschema.UnmarshalJSON(bytes.NewReader(data))
		}
		if err != nil {
			t.Fatal(err)
		}
		verdict = compiled.Validate(document)
		return verdict == nil
	})
	if failure != nil {
		t.Fatal(failure.message)
	}
	return verdict
}

func TestJSONSchemaHasTheParsersKeys(t *testing.T) {
	s, got := newSchema(), map[string][]string{}
	for name, place := range map[string]string{
		"": s.document.place, "rule": s.rule.place, "limit": s.limit.place, "replaces": s.replaces.place,
		"adaptive": s.adaptive.place, "source": s.source.place, "cost": s.cost.place, "override": s.override.place,
		"load": s.load.place, "envoy": s.envoy.place, "query": s.query.place,
	} {
		if name != "" {
			name = "#/definitions/" + name
		}
		object := compileSchema(t, name)
		if object.AdditionalProperties != false {
			t.Errorf("unknown keys pass %s", place)
		}
		for key, property := range object.Properties {
			if got[key] = append(got[key], place); property.Description == "" {
				t.Errorf("%s %s has no description", key, place)
			}
		}
	}
	for _, places := range slices.Concat(slices.Collect(maps.Values(got)), slices.Collect(maps.Values(s.homes))) {
		slices.Sort(places)
	}
	if diff := cmp.Diff(s.homes, got); diff != "" {
		t.Errorf("-parser +schema:\n%s", diff)
	}
}

func withLimit(keys string) string {
	return "domain: d\ndescriptors: [{key: k, rate_limit: {" + keys + "}}]"
}

// The parser lists its keywords when it is given nonsense.
func TestJSONSchemaHasTheParsersKeywords(t *testing.T) {
	for pointer, text := range map[string]string{
		"algorithm":                    withLimit("algorithm: zzz"),
		"limit/properties/unit":        withLimit("unit: zzz"),
		"limit/properties/charge":      withLimit("charge: zzz"),
		"limit/properties/status":      withLimit("status: zzz"),
		"adaptive/properties/priority": withLimit("adaptive: {priority: zzz}"),
		"cost/properties/from":         withLimit("cost: {from: zzz}"),
		"source/properties/from":       "domain: d\nsources: {k: {from: zzz}}",
	} {
		keyword := compileSchema(t, "#/definitions/"+pointer)
		options := keyword.Examples
		for _, alternative := range append(keyword.AnyOf, keyword) {
			if alternative.Enum != nil {
				options = alternative.Enum.Values
			}
		}
		var words []string
		for _, option := range options {
			words = append(words, fmt.Sprint(option))
		}
		want := `"zzz": ` + wantOneOf(words)
		if _, problems := parseTexts(text); !slices.ContainsFunc(problems, func(p Problem) bool { return strings.HasSuffix(p.Message, want) }) {
			t.Errorf("%s offers %v, but the parser says %v", pointer, words, problems)
		}
		for _, word := range words {
			if err := validate(t, keyword, word+"\n---\n"+strings.ToUpper(word)); err != nil {
				t.Error(err)
			}
		}
		if validate(t, keyword, "zzz") == nil {
			t.Errorf("%s takes nonsense", pointer)
		}
	}
}

func TestJSONSchemaTakesEveryExample(t *testing.T) {
	compiled, checked := compileSchema(t, ""), 0
	fenced := regexp.MustCompile("(?s)```yaml\n(.*?)```")
	for _, pattern := range []string{"config/rules/*", "docs/*.md", "README.md"} {
		paths, err := filepath.Glob("../../" + pattern)
		if err != nil || len(paths) == 0 {
			t.Fatalf("no %s: %v", pattern, err)
		}
		for _, path := range paths {
			data, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			texts := []string{string(data)}
			for _, block := range fenced.FindAllStringSubmatch(string(data), -1) {
				texts = append(texts, block[1])
			}
			// The manual also shows mistakes, manifests and Envoy's configuration.
			for _, text := range texts {
				if set, _ := parseTexts(text); set == nil || strings.Contains(text, "apiVersion:") {
					continue
				}
				checked++
				if err := validate(t, compiled, text); err != nil {
					t.Errorf("%s: %v", path, err)
				}
			}
		}
	}
	if checked < 14 {
		t.Errorf("found only %d examples", checked)
	}
}

func TestJSONSchemaRefusesTypicalMistakes(t *testing.T) {
	const rate = "unit: hour, requests_per_unit: 5, "
	compiled := compileSchema(t, "")
	for _, text := range []string{
		"descriptors: []",
		"domain: d\ndescriptors: {key: k}",
		"domain: d\ndescriptors: [{value: v}]",
		"domain: d\ndescriptors: [{key: k, Rate_Limit: {}}]",
		"domain: d\ndescriptors: [{key: k, descriptors: [{key: k, unit: hour}]}]",
		"domain: d\ndescriptors: [{key: k, rate_limit: 5}]",
		"domain: d\ndescriptors: [{key: k, shadow_mode: 'true'}]",
		"domain: d\nsources: {k: {from: header}}",
		"domain: d\ngroups: {acme: [a, b]}",
		"load: {l: {envoy: {cluster: c, error_rate: 0.05}}}",
		"load: {l: {envoy: {cluster: c, latency_p95: 200}}}",
		withLimit("unit: minutes, requests_per_unit: 5"),
		withLimit("unit: hour, requests_per_unit: '5'"),
		withLimit("unit: hour, requests_per_unit: -1"),
		withLimit(rate + "shadow_mode: true"),
		withLimit(rate + "status: 503"),
		withLimit(rate + "replaces: [basic]"),
		withLimit(rate + "overrides: [{value: v}]"),
	} {
		if _, problems := parseTexts(text); len(problems) == 0 || validate(t, compiled, text) == nil {
			t.Errorf("the parser or the schema takes %q; the parser says %v", text, problems)
		}
	}
}
