package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"extauthz/tools/rig"
)

var (
	selectorPattern = regexp.MustCompile(`(extauthz_\w+)(?:\{(.*?)\})?`)
	matcherPattern  = regexp.MustCompile(`(\w+)=~?"(.*?)"`)
	groupingPattern = regexp.MustCompile(`by \((.*?)\)`)
	captionPattern  = regexp.MustCompile(`\{\{ ?(?:\$labels\.)?(\w+) ?\}\}`)
)

// strangers lists the metrics, labels and values that a query or its caption uses, and a page of metrics lacks.
func strangers(page, query, caption string) (missing []string) {
	labels := []string{"job", "instance"} // Prometheus adds these.
	for _, selector := range selectorPattern.FindAllStringSubmatch(query, -1) {
		series := strings.Join(regexp.MustCompile(`(?m)^`+selector[1]+`[{ ].*`).FindAllString(page, -1), "\n")
		if series == "" {
			missing = append(missing, selector[1])
		}
		for _, label := range matcherPattern.FindAllStringSubmatch(series, -1) {
			labels = append(labels, label[1])
		}
		for _, matcher := range matcherPattern.FindAllStringSubmatch(selector[2], -1) {
			for value := range strings.SplitSeq(matcher[2], "|") {
				if pair := fmt.Sprintf("%s=%q", matcher[1], value); matcher[1] != "job" && !strings.Contains(series, pair) {
					missing = append(missing, pair)
				}
			}
		}
	}
	for _, used := range append(groupingPattern.FindAllStringSubmatch(query, -1), captionPattern.FindAllStringSubmatch(caption, -1)...) {
		for label := range strings.SplitSeq(used[1], ", ") {
			if !slices.Contains(labels, label) {
				missing = append(missing, label)
			}
		}
	}
	return missing
}

// fullMetrics scrapes a node that has every optional part, and has met every set-up fault.
func fullMetrics(t *testing.T, r *rig.Rig) string {
	authority := issue(t, nil, time.Hour)
	mount := mountTLS(t, issue(t, authority, time.Hour), authority)
	c, err := r.DurableCluster(t.Context(), rig.External, 1, rig.NodeConfig{
		Rules: writeRules(t, r, perHour(3)+sourcedDomain), Args: []string{"--tls-cert", mount.path("tls.crt"), "--tls-key", mount.path("tls.key")},
	})
	must(t, err)
	must(t, callJSON(t.Context(), c.Nodes[0], "web", lacksInput))
	must(t, callJSON(t.Context(), c.Nodes[0], "unknown", lacksInput))
	page, err := rig.Get(t.Context(), c.Nodes[0].HTTP, "/metrics")
	must(t, err)
	return page
}

func TestDashboardAndAlertsUseRealMetrics(t *testing.T) {
	r, ctx := begin(t), t.Context()
	page := fullMetrics(t, r)
	if problems, err := promlint.New(strings.NewReader(page)).Lint(); err != nil || len(problems) > 0 {
		t.Errorf("promlint: %v %v", problems, err)
	}
	for _, want := range []string{`period="hour",rule="user"} 3`, `le="0.0001"`, `le="0.0005"`} {
		if !strings.Contains(page, want) {
			t.Errorf("the metrics lack %s", want)
		}
	}
	if got := strangers(page, `sum by (a) (extauthz_peers{state="b"} + extauthz_peer)`, "{{c}}"); len(got) != 4 {
		t.Fatalf("of four mistakes, the check finds %q", got)
	}

	// Prometheus does not start on rules that it cannot parse.
	alerts, err := rig.RepoPath("deploy/monitoring/alerts.yaml")
	must(t, err)
	config, err := r.WriteFile("alerting.yaml", fmt.Sprintf("rule_files: [%q]", alerts))
	must(t, err)
	binary, err := rig.RepoPath(".tools/prometheus")
	must(t, err)
	addr := freeAddr(t, r)
	prometheus, err := r.Start(rig.Command{Path: binary, Args: []string{"--config.file", config, "--storage.tsdb.path", config + ".data", "--web.listen-address", addr.String()}})
	must(t, err)
	var listed string
	must(t, prometheus.Await(ctx, func(ctx context.Context) (err error) {
		listed, err = rig.Get(ctx, addr, "/api/v1/rules")
		return err
	}))
	var loaded struct {
		Data struct {
			Groups []struct {
				Rules []struct {
					Query       string
					Annotations struct{ Summary string }
				}
			}
		}
	}
	must(t, json.Unmarshal([]byte(listed), &loaded))
	var dashboard struct {
		Panels []struct {
			Targets []struct{ Expr, LegendFormat string }
		}
	}
	text, err := os.ReadFile("../deploy/monitoring/dashboard.json")
	must(t, err)
	must(t, json.Unmarshal(text, &dashboard))
	if len(loaded.Data.Groups) == 0 || len(dashboard.Panels) == 0 {
		t.Fatal("no alerts, or no panels")
	}

	check := func(query, caption string) {
		query = strings.NewReplacer("$__rate_interval", "1m", "$job", "extauthz").Replace(query)
		if _, err := rig.Get(ctx, addr, "/api/v1/query?query="+url.QueryEscape(query)); err != nil {
			t.Errorf("%s: %v", query, err)
		}
		if missing := strangers(page, query, caption); missing != nil || !selectorPattern.MatchString(query) {
			t.Errorf("%s: a node has no %q", query, missing)
		}
	}
	for _, group := range loaded.Data.Groups {
		for _, alert := range group.Rules {
			check(alert.Query, alert.Annotations.Summary)
		}
	}
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			check(target.Expr, target.LegendFormat)
		}
	}
}
