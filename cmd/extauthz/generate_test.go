package main

import (
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"extauthz/internal/rulefiles"
	"extauthz/internal/rules"
)

var update = flag.Bool("update", false, "rewrite the generated files in config/envoy")

func TestShippedEnvoyConfigurationsAreCurrent(t *testing.T) {
	t.Chdir("../..")
	examples, err := filepath.Glob("config/rules/*.yaml")
	if err != nil {
		t.Fatal(err)
	}
	expected := []string{"config/envoy/envoy.yaml"}
	for _, example := range examples {
		set, problems := rulefiles.Load([]string{example})
		if set == nil {
			t.Fatal(problems)
		}
		sources := set.Domains()[0].Sources()
		if len(sources) == 0 {
			continue
		}
		command := "generate envoy --rules " + example + " --service 127.0.0.1:8081,127.0.0.1:8082,127.0.0.1:8083"
		if slices.ContainsFunc(sources, func(s *rules.Source) bool { return s.Part == rules.FromClaim }) {
			command += " --jwt-issuer https://id.example.com --jwks /etc/envoy/jwks.json"
		}
		path := "config/envoy/" + filepath.Base(example)
		expected = append(expected, path)
		checkGenerated(t, path, command)
		if filepath.Base(example) == "api.yaml" {
			expected = append(expected, "config/envoy/api-authz.yaml")
			checkGenerated(t, "config/envoy/api-authz.yaml", command+" --door authz")
		}
	}
	found, err := filepath.Glob("config/envoy/*")
	if slices.Sort(expected); err != nil || !slices.Equal(found, expected) {
		t.Errorf("config/envoy has %q, want %q: %v", found, expected, err)
	}
}

func checkGenerated(t *testing.T, path, command string) {
	t.Helper()
	code, want := runHere(t, strings.Fields(command)...)
	if code != 0 {
		t.Fatalf("%s: %s", command, want)
	}
	want = "# extauthz " + command + "\n#\n" + want
	if *update {
		if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	got, err := os.ReadFile(path)
	if diff := cmp.Diff(want, string(got)); err != nil || diff != "" {
		t.Errorf("%s is stale; run `go test ./cmd/extauthz -run ShippedEnvoy -update`: %v\n%s", path, err, diff)
	}
}

func TestDocumentedGenerateCommandsRun(t *testing.T) {
	t.Chdir("../..")
	for _, path := range []string{"docs/envoy.md", "docs/istio.md"} {
		page, err := os.ReadFile(path)
		commands := regexp.MustCompile(`(?m)^extauthz (generate [^>\n]*)`).FindAllStringSubmatch(strings.ReplaceAll(string(page), "\\\n", ""), -1)
		if len(commands) == 0 {
			t.Errorf("%s has no commands: %v", path, err)
		}
		for _, command := range commands {
			if code, output := runHere(t, strings.Fields(command[1])...); code != 0 {
				t.Errorf("%s: %s\n%s", path, command[0], output)
			}
		}
	}
}

func TestGenerateRefusesWrongUsage(t *testing.T) {
	const mesh = " --service a.b.svc.cluster.local:1"
	for line, want := range map[string]string{
		"envoy --service nodes":                          `"nodes": want HOST:PORT`,
		"envoy --service nodes:0":                        "want HOST:PORT",
		"envoy --service :8081":                          "want HOST:PORT",
		"envoy --upstream http://api:80":                 "want HOST:PORT",
		"envoy --service=":                               "--service",
		"envoy --service a:1,unix:/b":                    "cannot mix",
		"envoy --listen localhost:1":                     "want an IP address",
		"envoy --listen unix:/a":                         "no client address",
		"envoy --door side":                              "--door",
		"envoy --timeout 0s":                             "want 1ms to 1h",
		"envoy --jwt-issuer a":                           "both --jwt-issuer and --jwks",
		"envoy --jwks a":                                 "both --jwt-issuer and --jwks",
		"envoy --jwt-audience a":                         "both --jwt-issuer and --jwks",
		"envoy --jwt-issuer a --jwks ftp://b":            "http or https URL",
		"envoy --jwt-issuer a --jwks https://u:p@b":      "without a user or password",
		"istio --workload a=b":                           "--service",
		"istio --workload a=b --service extauthz:8081":   "full name",
		"istio" + mesh:                                   "give --workload",
		"istio --workload a" + mesh:                      "--workload",
		"istio-authz" + mesh:                             "either --workload",
		"istio-authz --workload a=b --waypoint w" + mesh: "either --workload",
	} {
		code, output := runHere(t, strings.Fields("generate "+line+" --rules unread.yaml")...)
		if code != exitUsage || !strings.Contains(output, want) {
			t.Errorf("generate %s exits %d after %q, want %q", line, code, output, want)
		}
	}
}
