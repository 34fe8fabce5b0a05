package rules

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/txtar"
	"google.golang.org/protobuf/proto"
)

// An example is a rule file and what comes of it: its problems, then its limits.
type example struct{ name, text, want string }

// examples reads archives in which each NAME.yaml is followed by its outcome.
func examples(t testing.TB) []example {
	paths, err := filepath.Glob("testdata/*.txtar")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no examples: %v", err)
	}
	var all []example
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		for files := txtar.Parse(data).Files; len(files) > 0; files = files[2:] {
			all = append(all, example{files[0].Name, string(files[0].Data), string(files[1].Data)})
		}
	}
	return all
}

func TestExamples(t *testing.T) {
	for _, e := range examples(t) {
		t.Run(e.name, func(t *testing.T) {
			set, problems := parseTexts(e.text)
			var got strings.Builder
			for _, problem := range problems {
				fmt.Fprintln(&got, problem)
			}
			if set != nil {
				got.WriteString(set.Describe())
			}
			if diff := cmp.Diff(strings.Split(e.want, "\n"), strings.Split(got.String(), "\n")); diff != "" {
				t.Errorf("-want +got:\n%s", diff)
			}
		})
	}
}

var patterned = regexp.MustCompile(`[*\\!]|regex|absent`)

func FuzzParse(f *testing.F) {
	for _, e := range examples(f) {
		f.Add(e.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		set, problems := parseTexts(text)
		if (set == nil) != problems.HasErrors() {
			t.Fatalf("set %v with problems %v", set, problems)
		}
		for _, p := range problems {
			if p.Line < 1 || p.Column < 1 || !utf8.ValidString(p.Message) || strings.ContainsAny(p.Message, "\n\x1b") {
				t.Errorf("badly formed problem %q", p)
			}
		}
		if set == nil {
			return
		}
		if text := set.Describe(); strings.Contains(text, "\x1b") {
			t.Errorf("described as %q", text)
		}
		for _, rule := range set.Rules() {
			var descriptor []Entry
			for r := rule; r != nil; r = r.Parent {
				descriptor = append([]Entry{{r.Key, r.pattern}}, descriptor...)
			}
			// Only a pattern, or a sibling that takes empty values, can stand in the way.
			if rule.Domain.Match(descriptor) != rule && !patterned.MatchString(text) {
				t.Errorf("%s does not match itself", rule.Path())
			}
			for _, limit := range rule.Limits {
				if !limit.Period.Valid() || limit.Algorithm == 0 || !utf8.ValidString(limit.Name) {
					t.Errorf("%s has limit %+v", rule.Path(), limit)
				}
			}
			if _, err := proto.Marshal(rule.Metadata); err != nil {
				t.Errorf("%s: metadata: %v", rule.Path(), err)
			}
		}
	})
}
