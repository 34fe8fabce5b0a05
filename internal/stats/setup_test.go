package stats

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"extauthz/internal/limiter"
	"extauthz/internal/source"
)

const sourced = `
domain: api
sources: {page: {from: path}, verb: {from: method}}
descriptors:
  - {key: page, detailed_metric: true, rate_limit: {unit: day, requests_per_unit: 99, cost: {from: response_header.n}}}
  - {key: verb, rate_limit: {unit: second, requests_per_unit: 4, algorithm: leaky_bucket}}
`

func TestRawRequestsCountByWhatTheyYield(t *testing.T) {
	n := newNode(t, sourced, limiter.Options{})
	const inputs = "method,path,response_header.n"
	for range 3 {
		n.Record(n.now, n.decide("api", descriptor(source.RequestKey, inputs, "path", "//a?b", "method", "GET")))
	}
	n.Record(n.now, n.decide("api", descriptor(source.RequestKey, inputs, source.DoneKey, "1", "path", "/a", "response_header.n", "7")))

	got := n.Snapshot(n.now)
	want := Series{Domain: "api", Rule: "page", Descriptor: "page=/a", Allowed: 3, Hits: 7}
	if len(got.Descriptors) != 1 || got.Descriptors[0].Labels != want.Labels || got.Descriptors[0].Counts != want.Counts || got.Unmatched != 0 {
		t.Errorf("got %+v, want only %+v", got, want)
	}
	if got.Queued != 2 || got.DelaySeconds != 0.75 {
		t.Errorf("%d calls queued for %v s, want 2 for 0.75 s", got.Queued, got.DelaySeconds)
	}
}

func TestMissingInputsAreReportedWithinBounds(t *testing.T) {
	n := newNode(t, sourced, limiter.Options{})
	call := n.decide("api", descriptor(source.RequestKey, "method"))
	n.Record(n.now, call)
	for i := range 2 * MaxMissingInputs {
		call.Verdict.Missing = []string{"header." + strconv.Itoa(i)}
		n.Record(n.now, call)
	}
	if log := n.logged.String(); strings.Count(log, "\n") != 1 || !strings.Contains(log, "generate") || !strings.Contains(log, "domain=api input=path") {
		t.Errorf("log = %s", log)
	}
	got := n.Snapshot(n.now).MissingInputs
	named := func(s Series) bool { return s.Labels == Labels{Domain: "api", Input: "path"} && s.Allowed == 1 }
	if len(got) != MaxMissingInputs+1 || !slices.ContainsFunc(got, named) {
		t.Errorf("%d series: %+v", len(got), got)
	}
}
