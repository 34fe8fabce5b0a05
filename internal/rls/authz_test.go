package rls

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	auth "github.com/envoyproxy/go-control-plane/envoy/service/auth/v3"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"extauthz/internal/limiter"
	"extauthz/internal/meter"
	"extauthz/internal/rules"
)

const sourced = `
domain: api
sources:
  key: {from: header.x-key}
  path: {from: path}
  method: {from: method}
  host: {from: host}
  address: {from: remote_address}
  caller: {from: principal}
  user: {from: claim.user.id}
descriptors:
  - {key: key, rate_limit: {unit: minute, requests_per_unit: 1, cost: {from: response_header.x-rows}}}
`

const attributesJSON = `{"attributes": {
	"source": {"address": {"socketAddress": {"address": "192.0.2.1", "portValue": 5}}, "principal": "spiffe://a"},
	"destination": {"address": {"socketAddress": {"address": "192.0.2.2"}}, "principal": "spiffe://b"},
	"request": {"http": {"method": "GET", "path": "/a?b", "host": "h:1", "headers": {"x-key": "a,b", "x-other": "c"}}},
	"contextExtensions": {"other": "x"},
	"metadataContext": {"filterMetadata": {
		"envoy.filters.http.jwt_authn": {"any": {"sub": "s", "user": {"id": 12345678}}, "later": {"user": {"id": 1}}},
		"other": {"a": {"user": {"id": 2}}}
	}}
}}`

type decideFunc func(*limiter.Call)

func (f decideFunc) Decide(_ context.Context, _ time.Time, call *limiter.Call) { f(call) }

func giving(v limiter.Verdict) decideFunc { return func(call *limiter.Call) { call.Verdict = v } }

func rulesOf(t testing.TB, text string) func() *rules.Set {
	set, problems := rules.Parse([]rules.File{{Name: "api.yaml", Data: []byte(text)}})
	if set == nil {
		t.Fatal(problems)
	}
	return func() *rules.Set { return set }
}

func encode(t testing.TB, m proto.Message) []byte {
	message, err := proto.Marshal(m)
	if err != nil {
		t.Fatal(err)
	}
	return message
}

func ask(t *testing.T, s *Server, message []byte) *auth.CheckResponse {
	x, response := s.acquire(), new(auth.CheckResponse)
	defer s.release(x)
	(*checkExchange)(x).receive(mem.BufferSlice{mem.SliceBuffer(message)})
	check(t, proto.Unmarshal(s.answer(t.Context(), &s.authzDoor, x, nil), response))
	return response
}

func TestCheckBuildsTheRawDescriptor(t *testing.T) {
	var got string
	s := New(decideFunc(func(call *limiter.Call) { got = fmt.Sprint(call.Request.Descriptors[0].Entries) }), Options{Rules: rulesOf(t, sourced)})
	const listed = "[{extauthz.request claim.user.id,header.x-key,host,method,path,peer,principal}"
	expect := func(message []byte, want string) {
		t.Helper()
		if ask(t, s, message); got != listed+want+"]" {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	const want = " {claim.user.id 12345678} {header.x-key a,b} {host h:1} {method GET} {path /a?b} {peer 192.0.2.1} {principal spiffe://a}"
	request := fromJSON(t, attributesJSON, &auth.CheckRequest{})
	expect(encode(t, request), want)
	expect(bytes.Replace(encode(t, request), []byte("/a?b"), []byte("/a?\xff"), 1), strings.Replace(want, "?b", "?\xff", 1))
	expect(nil, "")

	http := request.GetAttributes().GetRequest().GetHttp()
	http.Headers, http.HeaderMap = nil, &core.HeaderMap{Headers: []*core.HeaderValue{
		{Key: "x-key", RawValue: []byte("\xff")}, {Key: "x-other", RawValue: []byte("c")}, {Key: "x-key", Value: "b"},
	}}
	expect(encode(t, request), strings.Replace(want, "a,b", "\xff,b", 1))
}

func TestClaimNames(t *testing.T) {
	tokens := encode(t, fromJSON(t, `{"code": 3, "payload": {
		"https://a.test/tier": "gold", "a": {"b": "nested", "c": "only"}, "a.b": "whole", "none": null,
		"negative": -5, "fraction": 0.12345678, "huge": 1e20
	}}`, &structpb.Struct{}))
	for name, want := range map[string]string{
		"https://a.test/tier": "gold", "a.b": "whole", "a.c": "only", "a.c.d": "", "ab": "", "none": "", "code": "",
		"negative": "-5", "fraction": "0.12345678", "huge": "100000000000000000000",
	} {
		if got := string(appendClaim(nil, tokens, name)); got != want {
			t.Errorf("claim %s is %q, want %q", name, got, want)
		}
	}
}

func TestBothDoorsGiveTheVerdict(t *testing.T) {
	slots := limiter.Status{Kind: limiter.Limited, Concurrent: true, Amount: 4, Period: meter.Period{Count: 30, Unit: meter.Second}}
	const retry = `"headers": [{"header": {"key": "retry-after", "value": "2"}}]`
	added := func(name, value string) string {
		return `{"header": {"key": "x-ratelimit-` + name + `", "value": "` + value + `"}, "appendAction": "OVERWRITE_IF_EXISTS_OR_ADD"}`
	}
	for _, c := range []struct {
		verdict limiter.Verdict
		status  int
		want    string
	}{
		{limiter.Verdict{}, 200, `{"status": {}, "okResponse": {}}`},
		{
			limiter.Verdict{Lease: []byte("abc"), Tightest: slots, Statuses: []limiter.Status{slots}}, 200,
			`{"status": {}, "dynamicMetadata": {"lease": "abc"}, "okResponse": {"responseHeadersToAdd": [` +
				added("limit", "4") + "," + added("remaining", "0") + "," + added("reset", "0") + `]}}`,
		},
		{
			limiter.Verdict{Refused: true, RetryAfter: 1001 * ms}, 429,
			`{"status": {"code": 8}, "deniedResponse": {"status": {"code": 429}, ` + retry + `}}`,
		},
		{
			limiter.Verdict{Refused: true, Forbidden: true, RetryAfter: 1001 * ms}, 403,
			`{"status": {"code": 7}, "dynamicMetadata": {"status": 403}, "deniedResponse": {"status": {"code": 403}, ` + retry + `}}`,
		},
	} {
		s, want := New(giving(c.verdict), Options{Rules: rulesOf(t, sourced)}), fromJSON(t, c.want, &auth.CheckResponse{})
		got, err := auth.NewAuthorizationClient(stockClient(t, s, insecure.NewCredentials())).Check(t.Context(), &auth.CheckRequest{})
		check(t, err)
		wantProto(t, got, want)

		other := parse(t, (<-send(connect(t, s), request("api", ""))).Body)
		wantProto(t, other.GetDynamicMetadata(), want.GetDynamicMetadata())
		for _, status := range other.GetStatuses() {
			if limit := status.GetCurrentLimit(); limit.GetRequestsPerUnit() != 4 || limit.GetUnit() != 0 || limit.GetUnitMultiplier() != nil {
				t.Errorf("a concurrent limit is %v", limit)
			}
		}
		if got := post(s, jsonCall("api")).Code; got != c.status {
			t.Errorf("/json answers %d, want %d", got, c.status)
		}
	}
}

func TestLeaseJoinsTheRequestsMetadata(t *testing.T) {
	s := New(giving(limiter.Verdict{Lease: []byte("abc")}), Options{Rules: rulesOf(t, sourced), Metadata: true})
	if got := ask(t, s, nil).GetDynamicMetadata().AsMap(); got["lease"] != "abc" || got["domain"] != "api" {
		t.Errorf("metadata = %v", got)
	}
}

func TestCheckFaultsAreDenials(t *testing.T) {
	for kind, c := range map[fault]struct {
		decider decideFunc
		message []byte
	}{
		tooLarge:           {message: make([]byte, limiter.MaxCallBytes+1)},
		undecodable:        {message: []byte("\x0a\x06\x22\x04\x12\x02\x1a\x7f")},
		tooManyDescriptors: {decider: giving(limiter.Verdict{Refused: true, Oversized: true})},
		panicked:           {decider: func(*limiter.Call) { panic("broken invariant") }},
	} {
		s := New(c.decider, Options{Rules: rulesOf(t, sourced)})
		got := ask(t, s, c.message)
		if denied := got.GetDeniedResponse(); got.GetStatus().GetCode() == 0 || denied.GetStatus().GetCode() != 429 || denied.GetBody() != kind.explain()+"\n" {
			t.Errorf("%s: got %v", kind, got)
		}
		if stats := s.Stats(); stats.Faults[kind.String()] != 1 || stats.Doors[2].Refused != 1 {
			t.Errorf("%s: stats = %+v", kind, stats)
		}
	}
}

func TestCheckChoosesItsDomain(t *testing.T) {
	const plain = "domain: plain\ndescriptors: [{key: k}]\n"
	one := plain + "---" + sourced
	two := one + "---" + strings.Replace(sourced, "domain: api", "domain: web", 1)
	for _, c := range []struct{ rules, flag, extension, want, advice string }{
		{rules: one, want: "api"},
		{rules: two, flag: "web", want: "web"},
		{rules: two, flag: "web", extension: "api", want: "api"},
		{rules: two, advice: "several domains"},
		{rules: plain, advice: "no domain has sources"},
		{rules: one, flag: "plain", advice: "no such domain"},
		{rules: one, extension: "apj", advice: "domain=apj"},
	} {
		var got string
		var log strings.Builder
		s := New(decideFunc(func(call *limiter.Call) { got = call.Request.Domain }), Options{
			Rules: rulesOf(t, "domain: old\nsources: {k: {from: path}}\ndescriptors: [{key: k}]"), AuthzDomain: c.flag,
			Log: slog.New(slog.NewTextHandler(&log, nil)),
		})
		s.plans()
		s.options.Rules = rulesOf(t, c.rules) // a reload
		message := encode(t, &auth.CheckRequest{Attributes: &auth.AttributeContext{ContextExtensions: map[string]string{"domain": c.extension}}})
		for range 3 {
			if r := ask(t, s, message); r.GetStatus() == nil || r.GetStatus().GetCode() != 0 || got != c.want {
				t.Errorf("%+v: domain %q, reply %v", c, got, r)
			}
		}
		if faults := s.Stats().Faults["no_authz_domain"]; c.want == "" && (faults != 3 || strings.Count(log.String(), c.advice) != 1) {
			t.Errorf("%+v: %d faults, log %s", c, faults, &log)
		}
	}
}

func TestLatencyLeavesOutTheQueue(t *testing.T) {
	s := New(giving(limiter.Verdict{Delay: time.Hour}), Options{Rules: rulesOf(t, sourced)})
	ask(t, s, nil)
	if h := s.Stats().Doors[2].Latency; h.Count != 1 || h.Sum != 0 {
		t.Errorf("histogram = %+v", h)
	}
}

func TestCheckAllocatesNothing(t *testing.T) {
	verdict := limiter.Verdict{Lease: []byte("abc"), Tightest: limiter.Status{Kind: limiter.Limited}}
	s, x := New(giving(verdict), Options{Rules: rulesOf(t, sourced)}), new(exchange)
	data, b := mem.BufferSlice{mem.SliceBuffer(encode(t, fromJSON(t, attributesJSON, &auth.CheckRequest{})))}, []byte(nil)
	if got := testing.AllocsPerRun(100, func() {
		(*checkExchange)(x).receive(data)
		b = s.answer(t.Context(), &s.authzDoor, x, b[:0])
	}); got != 0 || x.fault != noFault {
		t.Errorf("%v allocations for a call, fault %v; want none", got, x.fault)
	}
}

// Whatever the generated code reads, ours must too, and nothing may make it panic.
func FuzzCheck(f *testing.F) {
	f.Add(encode(f, fromJSON(f, attributesJSON, &auth.CheckRequest{})))
	s := New(giving(limiter.Verdict{}), Options{Rules: rulesOf(f, sourced)})
	f.Fuzz(func(t *testing.T, message []byte) {
		x := &exchange{message: message}
		if s.readCheck(x) == undecodable && proto.Unmarshal(message, &auth.CheckRequest{}) == nil {
			t.Error("a valid message was refused")
		}
	})
}
