package admin

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"extauthz/internal/counter"
	"extauthz/internal/explain"
	"extauthz/internal/limiter"
	"extauthz/internal/rules"
	"extauthz/internal/source"
	"extauthz/internal/stats"
)

// watched is a node for the status API, whose calls happen now.
func watched(t *testing.T) (sources Sources, call func(domain, key, value string)) {
	sources, _ = newSources(t, "domain: api\ndescriptors: [{key: k, rate_limit: {unit: hour, requests_per_unit: 0}}]")
	recorder, l := stats.New(sources.Rules(), quiet), limiter.New(counter.New(counter.Options{Self: 1, MaxBytes: 8 << 20}), sources.Rules(), limiter.Options{})
	sources.Samples, sources.Stopping = recorder, func() bool { return false }
	sources.Decisions = func() stats.Snapshot { return recorder.Snapshot(time.Now()) }
	return sources, func(domain, key, value string) {
		c := &limiter.Call{Request: limiter.Request{Domain: domain, Descriptors: []limiter.Descriptor{{Entries: []rules.Entry{{Key: key, Value: value}}}}}}
		l.Prepare(1, c)
		l.Try(1, c, limiter.Basis{Late: true})
		recorder.Record(time.Now(), c)
	}
}

// deaf is a bus on which nobody answers.
type deaf struct{ published int }

func (*deaf) Subscribe(string, func([]byte)) {}
func (d *deaf) Publish(string, []byte, bool) { d.published++ }

func TestSurveysAreSharedAndOutlastASilentPeer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sources, call := watched(t)
		sources.Cluster = func() Cluster { return Cluster{Self: "0000000a", Live: 1, Peers: []Peer{{ID: "0000000b", Live: true}}} }
		bus := &deaf{}
		surveyor := NewSurveyor(sources, bus)
		if time.Sleep(time.Hour); bus.published > 0 {
			t.Fatal("an unwatched node sent a message")
		}
		surveyor.current()
		for range 10 {
			call("api", "k", "v")
		}
		time.Sleep(time.Second - answerWait)
		got, asked := surveyor.current(), bus.published
		if surveyor.current(); bus.published != asked {
			t.Error("a second watcher made a second survey")
		}
		if o := got.overview(sources, false); o.Rules[0].Rates != (Rates{Refused: 10}) || o.Nodes[0].Refused != 10 || o.Nodes[1].State != silent {
			t.Errorf("overview: %+v", o)
		}
	})
}

func TestFaultsComeAndGo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sources, call := watched(t)
		var evicted uint64
		sources.Table = func() counter.Stats { return counter.Stats{Evicted: evicted} }
		sources.Reachable, sources.TLS = func() bool { return false }, func() TLS { return TLS{Failing: true} }
		sources.Loads.Note(false)
		r := reader{sources: sources}
		r.read()
		evicted++
		call("apj", "k", "v")
		expect := func(want bool, parts ...string) {
			t.Helper()
			faults := strings.Join(r.read().Faults, "\n")
			for _, part := range parts {
				if strings.Contains(faults, part) != want {
					t.Errorf("%q is there: want %v in\n%s", part, want, faults)
				}
			}
		}
		expect(true, "have errors", `"apj"`, "only by expiry", "Most peers", "Neither NATS", "disk", "table is full", "TLS files", "valid only until")
		time.Sleep(faultLinger)
		expect(false, "apj", "table is full")
	})
}

func TestClusterFaultsNameTheirNodes(t *testing.T) {
	nodes := []NodeView{{ID: "a", RulesVersion: "1"}, {ID: "b", RulesVersion: "2"}}
	got := clusterFaults(nodes, []figures{{Node: nodes[0], Faults: []string{"All."}}, {Node: nodes[1], Faults: []string{"All.", "One."}}})
	want := []string{"All.", "On b: One.", "Nodes have different rules (1, 2): unless a change is rolling out, give them the same files."}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestResetFindsTheCountsOfAnySpelling(t *testing.T) {
	for _, value := range []string{"plain", "", `a,b="c"`, "\x1b\xff\\", "'x'", " é = "} {
		sources, call := watched(t)
		call("api", "k", value)
		var reset []counter.Key
		sources.Reset = func(keys []counter.Key) bool { reset = keys; return true }
		sources.Cluster = func() Cluster { return Cluster{} }
		sources.Surveyor = NewSurveyor(sources, nil)
		want := sources.Samples.Refused(time.Now(), 1)[0].Keys
		body, _ := json.Marshal(explain.Query{Descriptors: []string{fmt.Sprintf("k=%q", value)}})
		w := visit{}.send(Private(sources, Token{}, quiet), http.MethodPost, "/api/v1/reset", string(body))
		if w.Code != 204 || !cmp.Equal(reset, want) || len(sources.Samples.Refused(time.Now(), 1)) > 0 {
			t.Errorf("%q: %d %s, reset %x, want %x", value, w.Code, w.Body, reset, want)
		}
	}
}

func TestBadQueriesSayWhy(t *testing.T) {
	sources, _ := watched(t)
	handler := Private(sources, Token{}, quiet)
	for _, c := range []struct{ path, body, want string }{
		{"reset", `{}`, `400 want either`},
		{"reset", `{"id": "00", "request": "GET /"}`, `400 want either`},
		{"reset", `{"id": "abcd"}`, `400 "id" is "abcd"`},
		{"reset", `{"descriptors": ["x=1"]}`, `400 the call meets no limit`},
		{"explain", `{"descriptor": "k=1"}`, `400 cannot read the body (json: unknown field "descriptor")`},
		{"explain", `{} {}`, `400 cannot read the body (more follows`},
		{"explain", `{"descriptors": ["k"]}`, `400 descriptor 1`},
		{"explain", strings.Repeat(" ", maxQueryBytes+1), `413 the body is over 65536 bytes`},
		{"explain", "\ufeff" + `{"descriptors": ["k=1"]}` + "\r\n", `200 {`},
	} {
		w := visit{}.send(handler, http.MethodPost, "/api/v1/"+c.path, c.body)
		if got := fmt.Sprint(w.Code, " ", w.Body); !strings.HasPrefix(got, c.want) {
			t.Errorf("%s %.50s: %s, want %s", c.path, c.body, got, c.want)
		}
		if got := (visit{headers: []string{"Origin: null"}}).send(handler, http.MethodPost, "/api/v1/"+c.path, c.body).Code; got != 403 {
			t.Errorf("%s answers another site with %d", c.path, got)
		}
	}
}

func TestResetByRequestFindsWhatTheDoorCounts(t *testing.T) {
	sources, _ := newSources(t, `
domain: api
sources:
  client: {from: header.x-key}
  endpoint: {from: path, templates: ["/{name}", "/a/{id}"]}
  address: {from: remote_address}
descriptors:
  - {key: client, descriptors: [{key: endpoint, rate_limit: {unit: hour, requests_per_unit: 1}}]}
  - {key: client, absent: true, descriptors: [{key: address, rate_limit: {unit: hour, requests_per_unit: 1}}]}
`)
	set := sources.Rules()
	for _, c := range []struct{ path, key string }{{"/a/7?q", "x"}, {"/no/such/path", "x"}, {"/b", "x, y"}, {"/b", ""}} {
		query := explain.Query{Request: "GET " + c.path, Peer: "2001:db8::1"}
		raw := []rules.Entry{{Key: source.RequestKey, Value: "header.x-key,path,peer"}, {Key: "path", Value: c.path}, {Key: "peer", Value: query.Peer}}
		if c.key != "" {
			query.Headers, raw = []string{"x-key: " + c.key}, append(raw, rules.Entry{Key: "header.x-key", Value: c.key})
		}
		call := &limiter.Call{Request: limiter.Request{Domain: "api", Descriptors: []limiter.Descriptor{{Entries: raw}}}}
		want := countsOfCall(set, call)
		if got, err := countsOfQuery(set, query); err != nil || len(want) == 0 || !cmp.Equal(got, want) {
			t.Errorf("%+v: %x %v, want %x of %v", c, got, err, want, call.Verdict.Descriptors)
		}
	}
}
