package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	authv3 "github.com/envoyproxy/go-control-plane/envoy/service/auth/v3"
	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"github.com/nats-io/nats.go"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"extauthz/internal/admin"
	"extauthz/tools/rig"
)

func statusOf(t *testing.T, n *rig.Node, args ...string) string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), "../bin/extauthz", append([]string{"status", "--admin", n.Admin.String()}, args...)...).CombinedOutput()
	if err != nil {
		t.Fatalf("status: %v: %s", err, out)
	}
	return string(out)
}

// awaitOverview returns the first overview, values revealed, that has every node and satisfies ok.
func awaitOverview(t *testing.T, n *rig.Node, ok func(admin.Overview) bool) (o admin.Overview) {
	t.Helper()
	must(t, n.Await(t.Context(), func(context.Context) error {
		text := statusOf(t, n, "--json", "--reveal")
		o = admin.Overview{}
		must(t, json.Unmarshal([]byte(text), &o))
		if slices.ContainsFunc(o.Nodes, func(n admin.NodeView) bool { return n.State != "ready" }) || !ok(o) {
			return fmt.Errorf("overview: %s", text)
		}
		return nil
	}))
	return o
}

// callJSON sends one descriptor, written as the fields of its JSON.
func callJSON(ctx context.Context, n *rig.Node, domain, descriptor string) error {
	_, err := submit(ctx, http.MethodPost, "http://"+n.HTTP.String()+"/json", fmt.Sprintf(`{"domain": %q, "descriptors": [{%s}]}`, domain, descriptor))
	return err
}

func resetAt(t *testing.T, n *rig.Node, body string) {
	t.Helper()
	resp, err := submit(t.Context(), http.MethodPost, "http://"+n.Admin.String()+"/api/v1/reset", body)
	if err != nil || resp.Status != http.StatusNoContent {
		t.Fatalf("reset %s: %v %v", body, resp, err)
	}
}

func TestAnyNodeShowsAndResetsAClientThatOnlyOthersSaw(t *testing.T) {
	r, ctx := begin(t), t.Context()
	named := "  - {key: user, value: " + hush + "-named, rate_limit: {unit: hour, requests_per_unit: 9}}\n"
	c := startCluster(t, r, rig.External, writeRules(t, r, perHour(3)+named))
	a, b, bystander := c.Nodes[0], c.Nodes[1], c.Nodes[2]
	listener, err := nats.Connect(c.NATS.URL(), nats.Timeout(30*time.Second))
	must(t, err)
	defer listener.Close()
	heard, err := listener.SubscribeSync("extauthz.*.overview.>")
	must(t, err)
	must(t, listener.Flush())

	exhaust := func() {
		ask(t, a, "user", hush, 3)
		must(t, awaitBalance(t, []*rig.Node{b}, "user", hush, 0, 3)) // A look that finds nothing is a refusal.
		ask(t, a, "user", hush, 1)
	}
	exhaust()
	ask(t, a, "usr", hush, 1)
	ask(t, a, "user", hush+"-named", 1)
	must(t, callJSON(ctx, b, "exampel", `"entries": [{"key": "user", "value": "ann"}]`))

	far := awaitOverview(t, bystander, func(o admin.Overview) bool { return len(o.Nodes) == 3 && len(o.Refused) == 1 })
	refused, err := c.Metric(ctx, "extauthz_rule_decisions_total", `result="refused"`)
	must(t, err)
	if client := far.Refused[0]; client.Rule != "user" || len(client.Entries) > 0 || float64(client.Refusals) != refused {
		t.Errorf("of %v refusals, the bystander shows %+v", refused, client)
	}
	if len(far.Unmatched) != 1 || far.Unmatched[0].Entries[0] != (admin.EntryView{Key: "usr", Masked: true}) || !strings.Contains(fmt.Sprint(far.Faults), "exampel") {
		t.Errorf("the bystander shows %+v and %q", far.Unmatched, far.Faults)
	}
	masked, revealed := statusOf(t, a), statusOf(t, a, "--reveal")
	t.Log(masked)
	if strings.Contains(masked, hush) || !strings.Contains(masked, "user=sha256:") || !strings.Contains(revealed, "user="+hush) {
		t.Errorf("masked:\n%s\nrevealed:\n%s", masked, revealed)
	}
	awaitOverview(t, bystander, func(o admin.Overview) bool {
		ask(t, a, "user", hush+"-named", 0)
		return o.Rules[0].Rule == "user="+hush+"-named" && o.Rules[0].Allowed > 0
	})

	for _, body := range []string{fmt.Sprintf(`{"id": %q}`, far.Refused[0].ID), `{"descriptors": ["user=` + hush + `"]}`} {
		// The bystander must have heard of the spending, and a look would make it see the client.
		must(t, bystander.Await(ctx, func(context.Context) error {
			resetAt(t, bystander, body)
			return balance(t, a, "user", hush, 3, 3)
		}))
		must(t, awaitBalance(t, []*rig.Node{b}, "user", hush, 3, 3))
		resetAt(t, bystander, body) // Those looks may have been refused.
		awaitOverview(t, a, func(o admin.Overview) bool { return len(o.Refused) == 0 })
		exhaust()
	}
	if log := bystander.Logs(); !strings.Contains(log, "client reset") || strings.Contains(log, hush) {
		t.Errorf("the bystander's log:\n%s", log)
	}

	must(t, listener.Flush())
	answers, _, err := heard.Pending()
	if must(t, err); answers == 0 {
		t.Fatal("no answer crossed NATS")
	}
	for range answers {
		message, err := heard.NextMsg(30 * time.Second)
		if must(t, err); strings.Contains(string(message.Data), hush) {
			t.Fatalf("a value crossed NATS: %s", message.Data)
		}
	}
}

const sourcedDomain = `---
domain: web
sources: {client: {from: header.x-client}}
load: {db: {requests_per_second: 1000}}
descriptors: [{key: client, rate_limit: {unit: second, requests_per_unit: 5, adaptive: {load: db}}}]
`

// lacksInput is from a proxy that sends none of the sources of sourcedDomain.
const lacksInput = `"entries": [{"key": "extauthz.request", "value": "method"}]`

func TestLogStaysQuietUnderBadCalls(t *testing.T) {
	r, ctx := begin(t), t.Context()
	n := startNode(t, r, rig.NodeConfig{Rules: writeRules(t, r, perHour(0)+sourcedDomain+strings.Replace(perHour(1), "domain: example", "---\ndomain: app\nsources: {user: {from: host}}", 1))})
	conn := dial(t, n)
	before, began := strings.Count(n.Logs(), "\n"), time.Now()
	const rounds = 100
	for i := range rounds {
		entry := fmt.Sprintf(`{"key": "user", "value": "%d"}`, i)
		for _, call := range [][2]string{
			{"example", `"entries": [` + entry + `]`},
			{fmt.Sprint("unknown", i), `"entries": [` + entry + `]`},
			{"", `"entries": [` + entry + `]`},
			{"example", fmt.Sprintf(`"entries": [{"key": "stray%d"}]`, i)},
			{"example", `"entries": [` + entry + `], "limit": {"requestsPerUnit": 1}`},
			{"example", `"entries": [` + strings.Repeat(entry+",", 64) + entry + `]`},
			{"example", strings.Repeat("},{", 1024)},
			{"example", `"entries": [{"key": "extauthz.release", "value": "junk"}]`},
			{"example", "not JSON"},
			{"web", lacksInput},
		} {
			must(t, callJSON(ctx, n, call[0], call[1]))
		}
		// The metrics below show that these arrived, whatever they were answered.
		const method = rlsv3.RateLimitService_ShouldRateLimit_FullMethodName
		_ = conn.Invoke(ctx, method, &rlsv3.RateLimitRequest{Domain: "example"}, &emptypb.Empty{})
		torn := &emptypb.Empty{}
		torn.ProtoReflect().SetUnknown([]byte{0x12, 0x7f})
		_ = conn.Invoke(ctx, method, torn, &emptypb.Empty{})
		if i%10 == 0 {
			_ = conn.Invoke(ctx, method, wrapperspb.Bytes(make([]byte, 4<<20+1)), &emptypb.Empty{})
		}
		_, _ = authv3.NewAuthorizationClient(conn).Check(ctx, &authv3.CheckRequest{})
	}
	for _, fault := range []string{"too_many_descriptors", "too_many_entries", "undecodable", "no_domain", "no_descriptors", "bad_json", "no_authz_domain"} {
		must(t, n.AwaitMetric(ctx, rounds, "extauthz_call_faults_total", `fault="`+fault+`"`))
	}
	must(t, n.AwaitMetric(ctx, rounds/10, "extauthz_call_faults_total", `fault="too_large"`))
	for _, metric := range []string{"unknown_domain_calls", "missing_input_calls", "bad_overrides"} {
		must(t, n.AwaitMetric(ctx, rounds, "extauthz_"+metric+"_total"))
	}
	// Three kinds of set-up fault are each logged every 10 seconds, and readiness may be logged late.
	lines, most := strings.Count(n.Logs(), "\n")-before, 1+3*int(1+time.Since(began)/(10*time.Second))
	if t.Log(lines, "lines"); lines > most {
		t.Errorf("%d lines, want at most %d:\n%s", lines, most, n.Logs())
	}
	for _, want := range []string{"has no rules", "does not send an input", "no one domain with sources"} {
		awaitOverview(t, n, func(o admin.Overview) bool {
			_, _ = authv3.NewAuthorizationClient(conn).Check(ctx, &authv3.CheckRequest{})
			return strings.Contains(fmt.Sprint(o.Faults), want)
		})
	}
}
