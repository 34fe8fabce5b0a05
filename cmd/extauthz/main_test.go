package main

import (
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/alecthomas/kong"
	"github.com/rogpeppe/go-internal/testscript"

	"extauthz/internal/rulefiles"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"extauthz": main})
}

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{Dir: "testdata"})
}

// runHere runs a command line in this process.
func runHere(t *testing.T, args ...string) (code int, output string) {
	var text strings.Builder
	code = run(args, &environment{ctx: t.Context(), stdout: &text, stderr: &text})
	return code, text.String()
}

func TestExitCodes(t *testing.T) {
	for line, want := range map[string]int{
		"version": 0, "--help": 0, "check --help": 0,
		"check missing.yaml": exitFailure,
		"":                   exitUsage, "nonsense": exitUsage, "check": exitUsage, "version --nonsense": exitUsage,
	} {
		if code, output := runHere(t, strings.Fields(line)...); code != want || output == "" {
			t.Errorf("%q exits %d, want %d, after %q", line, code, want, output)
		}
	}
}

func TestHelpShowsNoValueOfAVariable(t *testing.T) {
	const secret = "hunter2"
	for _, command := range kong.Must(&commands{}, kong.DefaultEnvars("EXTAUTHZ")).Model.Children {
		for _, flag := range command.Flags {
			for _, variable := range flag.Envs {
				if variable != "-" && flag.Target.Kind() == reflect.String {
					t.Setenv(variable, secret)
				}
			}
		}
		if code, help := runHere(t, command.Name, "--help"); code != 0 || strings.Contains(help, secret) {
			t.Errorf("%s --help exits %d after:\n%s", command.Name, code, help)
		}
	}
}

func TestShippedRulesLoad(t *testing.T) {
	paths, err := filepath.Glob("../../config/rules/*")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no rule files: %v", err)
	}
	if _, problems := rulefiles.Load(paths); len(problems) > 0 {
		t.Error(problems)
	}
}

// Each YAML example of the manual must load without a problem, unless the
// output of check follows it: then it must give that output.
func TestManualExamples(t *testing.T) {
	var manual []byte
	for _, page := range []string{"rules.md", "adaptive.md"} {
		text, err := os.ReadFile("../../docs/" + page)
		if err != nil {
			t.Fatal(err)
		}
		manual = append(manual, text...)
	}
	examples := regexp.MustCompile("(?s)```yaml\n(.*?)```(?:\\s+```console\n\\$ extauthz check api.yaml\n(.*?)```)?").FindAllSubmatch(manual, -1)
	if len(examples) == 0 {
		t.Fatal("no examples")
	}
	t.Chdir(t.TempDir())
	for _, example := range examples {
		text, want := example[1], string(example[2])
		if err := os.WriteFile("api.yaml", text, 0o600); err != nil {
			t.Fatal(err)
		}
		code, got := runHere(t, "check", "--strict", "api.yaml")
		if want == "" && code != 0 || want != "" && got != want {
			t.Errorf("check of\n%s\nprints\n%s", text, got)
		}
	}
}
