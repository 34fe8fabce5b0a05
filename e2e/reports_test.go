package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"

	"extauthz/tools/rig"
)

// listedRules has its first descriptor on line 3.
func listedRules(descriptors ...string) string {
	return "domain: example\ndescriptors:\n  - {" + strings.Join(descriptors, "}\n  - {") + "}\n"
}

func minutely(amount int) string {
	return fmt.Sprintf("rate_limit: {unit: minute, requests_per_unit: %d}", amount)
}

func nodeListing(t *testing.T, descriptors ...string) *rig.Node {
	t.Helper()
	r := begin(t)
	return startNode(t, r, rig.NodeConfig{Rules: writeRules(t, r, listedRules(descriptors...))})
}

// admittedOf sends calls to the nodes in turn.
func admittedOf(t *testing.T, calls int, key, value string, nodes ...*rig.Node) (admitted int) {
	t.Helper()
	for i := range calls {
		if ask(t, nodes[i%len(nodes)], key, value, 1).GetCode() == rlsv3.RateLimitResponse_OK {
			admitted++
		}
	}
	return admitted
}

func TestALoweredLimitKeepsWhatWasSpent(t *testing.T) {
	r := begin(t)
	m := mountConfigMap(t, listedRules("key: k, "+minutely(3)))
	n := startNode(t, r, rig.NodeConfig{Rules: string(m)})
	ask(t, n, "k", "v", 1)
	m.update(t, listedRules("key: k, "+minutely(1)))
	must(t, n.AwaitMetric(t.Context(), 1, "extauthz_rule_limit", `rule="k"`))
	must(t, balance(t, n, "k", "v", 0, 1))
}

func TestADuplicateIsNamedByBothLinesAndNeverLoads(t *testing.T) {
	r := begin(t)
	duplicate := listedRules("key: k, "+minutely(5), "key: k, "+minutely(9))
	bothLines := regexp.MustCompile(`rules.yaml:4:.*duplicate.*rules.yaml:3`)

	refused, err := r.Node(rig.NodeConfig{Rules: writeRules(t, r, duplicate)})
	must(t, err)
	err = refused.Wait(t.Context())
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 1 || !bothLines.MatchString(refused.Logs()) {
		t.Errorf("got %v, want exit status 1 and both lines in:\n%s", err, refused.Logs())
	}

	m := mountConfigMap(t, listedRules("key: k, "+minutely(3)))
	n := startNode(t, r, rig.NodeConfig{Rules: string(m)})
	m.update(t, duplicate)
	must(t, n.AwaitMetric(t.Context(), 0, "extauthz_rules_last_load_successful"))
	must(t, balance(t, n, "k", "v", 3, 3))
}

func TestDottedValuesKeepTheirOwnSeries(t *testing.T) {
	n := nodeListing(t, "key: a, descriptors: [{key: b, descriptors: ["+
		"{key: c, value: 10.0.0.0/8, "+minutely(5)+"}, {key: c, value: api.example.com, "+minutely(5)+"}]}]")
	for _, value := range []string{"10.0.0.0/8", "api.example.com"} {
		body := `{"domain": "example", "descriptors": [{"entries": [
			{"key": "a", "value": "x"}, {"key": "b", "value": "y"}, {"key": "c", "value": "` + value + `"}]}]}`
		req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+n.HTTP.String()+"/json", strings.NewReader(body))
		must(t, err)
		req.Header.Set("Content-Type", "application/json")
		_, err = rig.Do(req)
		must(t, err)
		must(t, n.AwaitMetric(t.Context(), 1, "extauthz_rule_hits_total", `rule="a > b > c=`+value+`"`))
	}
}

func TestMetricsShowUseBesideTheLimit(t *testing.T) {
	n := nodeListing(t, "key: k, value: v, "+minutely(100))
	admittedOf(t, 80, "k", "v", n)
	must(t, n.AwaitMetric(t.Context(), 100, "extauthz_rule_limit", `rule="k=v"`))
	must(t, n.AwaitMetric(t.Context(), 80, "extauthz_rule_hits_total", `rule="k=v"`))
}

func TestARegexLimitsOnlyThePathsThatItFits(t *testing.T) {
	n := nodeListing(t, `key: path, regex: "/users/[0-9]+", `+minutely(1))
	for _, want := range []rlsv3.RateLimitResponse_Code{rlsv3.RateLimitResponse_OK, rlsv3.RateLimitResponse_OVER_LIMIT} {
		if got := ask(t, n, "path", "/users/1", 1).GetCode(); got != want {
			t.Errorf("/users/1 is %v, want %v", got, want)
		}
	}
	if s := ask(t, n, "path", "/users/me", 1); s.GetCode() != rlsv3.RateLimitResponse_OK || s.GetCurrentLimit() != nil {
		t.Errorf("/users/me has %v, want no limit", s)
	}
}

func TestAnAddressOrItsNetworkCanBeExempt(t *testing.T) {
	for _, exemption := range []string{"value: 10.0.0.1", "cidr: 10.0.0.0/8"} {
		t.Run(exemption, func(t *testing.T) {
			n := nodeListing(t, "key: ip, "+minutely(1), "key: ip, "+exemption)
			if own, other := admittedOf(t, 5, "ip", "10.0.0.1", n), admittedOf(t, 5, "ip", "192.0.2.1", n); own != 5 || other != 1 {
				t.Errorf("of five calls each, the exempt address got %d and another %d, want 5 and 1", own, other)
			}
		})
	}
}

func TestAClusterAdmitsOneOfThirtyAtOneAMinute(t *testing.T) {
	onEachBus(t, func(t *testing.T, bus rig.Bus) {
		r := begin(t)
		c := startCluster(t, r, bus, writeRules(t, r, listedRules("key: k, "+minutely(1))))
		exactly(t, c, func(value string) error {
			if admitted := admittedOf(t, 30, "k", value, c.Nodes...); admitted != 1 {
				return fmt.Errorf("%d admitted, want 1", admitted)
			}
			return nil
		})
	})
}

func TestTheVersionIsSemanticAndHasAChangelog(t *testing.T) {
	begin(t)
	output, err := exec.CommandContext(t.Context(), "../bin/extauthz", "version").Output()
	must(t, err)
	version := regexp.MustCompile(`^extauthz (\d+\.\d+\.\d+)(\S*) `).FindStringSubmatch(string(output))
	if version == nil {
		t.Fatalf("no semantic version in %q", output)
	}
	heading := "\n## " + version[1]
	if version[2] != "" {
		heading = "\n## "
	}
	changelog, err := os.ReadFile("../CHANGELOG.md")
	must(t, err)
	if !strings.Contains(string(changelog), heading) {
		t.Errorf("the changelog has no %q", heading)
	}
}
