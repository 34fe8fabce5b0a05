package admin

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"extauthz/internal/bus"
	"extauthz/internal/counter"
	"extauthz/internal/limiter"
	"extauthz/internal/meter"
	"extauthz/internal/rls"
	"extauthz/internal/rules"
	"extauthz/internal/state"
	"extauthz/internal/stats"
)

const prod = `
domain: prod
descriptors:
  - {key: k, value: v, rate_limit: {unit: minute, requests_per_unit: 100}}
  - key: user
    detailed_metric: true
    rate_limit: [{unit: hour, requests_per_unit: 9}, {unit: hour, requests_per_unit: 7}, {unit: day, requests_per_unit: 50}]
`

// newSources has a real limiter behind its rules, and a different figure everywhere else.
func newSources(t *testing.T, text string) (sources Sources, call func(domain, key, value string)) {
	set, problems := rules.Parse([]rules.File{{Name: "prod.yaml", Data: []byte(text)}})
	if set == nil {
		t.Fatal(problems)
	}
	now, recorder := time.Unix(1e9, 0), stats.New(set, quiet)
	l := limiter.New(counter.New(counter.Options{Self: 1, MaxBytes: 8 << 20}), set, limiter.Options{})
	call = func(domain, key, value string) {
		c := &limiter.Call{Request: limiter.Request{Domain: domain, Descriptors: []limiter.Descriptor{{Entries: []rules.Entry{{Key: key, Value: value}}}}}}
		l.Prepare(meter.At(now), c)
		l.Try(meter.At(now), c, limiter.Basis{Late: true})
		recorder.Record(now, c)
	}
	latency := rls.Histogram{Buckets: []rls.Bucket{{UpTo: time.Millisecond / 2, Count: 5}}, Count: 6, Sum: time.Second}
	return Sources{
		Version: "1.2.3", Commit: "abc", Loads: &Loads{}, Rules: l.Rules, Governor: &governor{},
		Ready: func() bool { return true }, Reachable: func() bool { return true },
		Decisions: func() stats.Snapshot {
			s := recorder.Snapshot(now)
			s.MissingInputs = []stats.Series{{Domain: "prod", Input: "path", Allowed: 41}}
			s.Queued, s.DelaySeconds = 42, 4.3
			return s
		},
		TLS:    func() TLS { return TLS{Expiry: now} },
		Leases: func() limiter.LeaseStats { return limiter.LeaseStats{Granted: 44, Released: 45, Unreleased: true} },
		Doors: func() rls.Stats {
			return rls.Stats{
				Doors:  []rls.DoorStats{{Door: "json", Allowed: 1, Refused: 2, Failed: 3, Latency: latency}},
				Faults: map[string]uint64{"panic": 4}, LogStreams: 7, LogEntries: 8, LogMalformed: 9,
			}
		},
		State: func() state.Stats { return state.Stats{} },
		Table: func() counter.Stats {
			return counter.Stats{Keys: 11, Bytes: 12, MaxBytes: 13, Evicted: 14, Overflowed: 15, Unmerged: 16}
		},
		Cluster: func() Cluster {
			return Cluster{Live: 21, Silent: 22, Minority: true, Waits: 23, Late: 24, Rounds: 25, DroppedRounds: 26, Fetches: 27, Malformed: 28}
		},
		Bus: func() bus.Stats {
			return bus.Stats{MessagesIn: 31, MessagesOut: 32, BytesIn: 33, BytesOut: 34, Dropped: 35, Reconnects: 36, Routes: 37, Backlog: 38}
		},
	}, call
}

func newRegistry(sources Sources) *prometheus.Registry {
	registry := prometheus.NewPedanticRegistry()
	Register(registry, sources)
	return registry
}

func scrape(t *testing.T, sources Sources) string {
	t.Helper()
	w := httptest.NewRecorder()
	Public(sources, newRegistry(sources), http.NotFoundHandler(), Token{}).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	if w.Code != http.StatusOK {
		t.Fatalf("scrape: %d %s", w.Code, w.Body)
	}
	return w.Body.String()
}

func TestMetrics(t *testing.T) {
	sources, call := newSources(t, prod)
	for range 80 {
		call("prod", "k", "v")
	}
	for range 9 {
		call("prod", "user", "a\"\xff")
	}
	call("prod", "other", "v")
	call("prd", "k", "v")
	call("\xff", "k", "v")
	call(`"\xff"`, "k", "v") // Its label is that of the call before.
	sources.Loads.Note(true)
	sources.Loads.Note(false)
	sources.Loads.Note(false)

	got := scrape(t, sources)
	for want := range strings.Lines(`build_info{commit="abc",version="1.2.3"} 1
ready 1
rules_info{version="` + sources.Rules().Version() + `"} 1
rules_loads_total{result="success"} 1
rules_loads_total{result="failure"} 2
rules_last_load_successful 0
rule_limit{algorithm="sliding_window",domain="prod",period="minute",rule="k=v"} 100
rule_limit{algorithm="sliding_window",domain="prod",period="hour",rule="user"} 7
rule_limit{algorithm="fixed_window",domain="prod",period="day",rule="user"} 50
rule_hits_total{domain="prod",rule="k=v"} 80
rule_near_limit_total{domain="prod",rule="k=v"} 0
rule_near_limit_total{domain="prod",rule="user"} 2
rule_decisions_total{domain="prod",result="allowed",rule="user"} 7
rule_decisions_total{domain="prod",result="refused",rule="user"} 2
rule_decisions_total{domain="prod",result="shadowed",rule="user"} 0
descriptor_hits_total{descriptor="user=\"a\\\"\\xff\"",domain="prod",rule="user"} 9
unknown_domain_calls_total{domain="prd"} 1
unknown_domain_calls_total{domain="\"\\xff\""} 2
unmatched_descriptors_total 1
missing_input_calls_total{domain="prod",input="path"} 41
queued_calls_total 42
queue_delay_seconds_total 4.3
leases_granted_total 44
leases_released_total 45
leases_unreleased 1
calls_total{door="json",result="allowed"} 1
calls_total{door="json",result="refused"} 2
calls_total{door="json",result="failed"} 3
call_faults_total{fault="panic"} 4
call_duration_seconds_bucket{door="json",le="0.0005"} 5
call_duration_seconds_count{door="json"} 6
call_duration_seconds_sum{door="json"} 1
access_log_streams 7
access_log_entries_total 8
access_log_malformed_entries_total 9
table_keys 11
table_bytes 12
table_max_bytes 13
table_evictions_total 14
table_overflows_total 15
table_unmerged_records_total 16
peers{state="live"} 21
peers{state="silent"} 22
minority 1
catching_up 0
waits_total 23
late_decisions_total 24
rounds_total 25
dropped_rounds_total 26
fetches_total 27
malformed_messages_total 28
bus_reachable 1
bus_messages_total{direction="in"} 31
bus_messages_total{direction="out"} 32
bus_bytes_total{direction="in"} 33
bus_bytes_total{direction="out"} 34
bus_dropped_messages_total 35
bus_reconnects_total 36
bus_routes 37
bus_backlog_bytes 38
load_state{load="db",state="reducing"} 1
load_state{load="db",state="normal"} 0
load_cause{load="db",signal="depth"} 1
load_cause{load="db",signal="cpu"} 0
load_factor{load="db",priority="low"} 0.25
load_factor{load="db",priority="high"} 1
load_offered_calls_per_second{load="db"} 41
load_admitted_calls_per_second{load="db"} 42
load_leader{load="db"} 1
load_signal_value{load="db",signal="depth"} 44
load_signal_target{load="db",signal="depth"} 43
load_signal_health{health="over",load="db",signal="depth"} 1
load_signal_health{health="over",load="db",signal="cpu"} 0
load_signal_health{health="stale",load="db",signal="cpu"} 1
`) {
		if !strings.Contains(got, "\nextauthz_"+want) {
			t.Errorf("no line extauthz_%s", want)
		}
	}
	if problems, err := promlint.New(strings.NewReader(got)).Lint(); err != nil || len(problems) > 0 {
		t.Errorf("promlint: %v %v", problems, err)
	}
}

func TestManyRulesMakeABoundedScrape(t *testing.T) {
	const total = 100_000
	var text strings.Builder
	text.WriteString("domain: prod\ndescriptors:\n- {key: first, rate_limit: &l {unit: day, requests_per_unit: 1}}\n")
	for i := range total {
		fmt.Fprintf(&text, "- {key: k%d, rate_limit: *l}\n", i)
	}
	sources, call := newSources(t, text.String())
	for i := range 2 * stats.MaxRules {
		call("prod", fmt.Sprint("k", total-1-i), "v")
	}
	got := scrape(t, sources)
	if n := strings.Count(got, "\nextauthz_rule_limit{"); n != stats.MaxRules || !strings.Contains(got, `period="day",rule="k99999"} 1`) {
		t.Errorf("%d limits, want those of the first %d rules met", n, stats.MaxRules)
	}
	if want := fmt.Sprintf(`extauthz_rule_hits_total{domain="",rule="(overflow)"} %d`, stats.MaxRules); !strings.Contains(got, want) {
		t.Errorf("no line %s", want)
	}
}

func TestManualListsEveryMetricAndLabel(t *testing.T) {
	manual, err := os.ReadFile("../../docs/operations.md")
	if err != nil {
		t.Fatal(err)
	}
	sources, call := newSources(t, prod)
	call("prod", "user", "ann")
	call("prd", "k", "v")
	families, err := newRegistry(sources).Gather()
	if err != nil {
		t.Fatal(err)
	}
	served := map[string][]string{}
	for _, family := range families {
		if strings.HasPrefix(family.GetName(), "extauthz_") {
			served[family.GetName()] = []string{}
			for _, label := range family.GetMetric()[0].GetLabel() {
				served[family.GetName()] = append(served[family.GetName()], "`"+label.GetName()+"`")
			}
		}
	}
	documented, code := map[string][]string{}, regexp.MustCompile("`\\w+`")
	for _, row := range regexp.MustCompile("(?m)^\\| (`extauthz_.*?) \\|(.*?)\\|").FindAllStringSubmatch(string(manual), -1) {
		for _, name := range code.FindAllString(row[1], -1) {
			documented[strings.Trim(name, "`")] = append([]string{}, slices.Sorted(slices.Values(code.FindAllString(row[2], -1)))...)
		}
	}
	if diff := cmp.Diff(documented, served); diff != "" {
		t.Errorf("metrics (-documented +served):\n%s", diff)
	}
}
