package rls

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	pb "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/wrapperspb"
	"pgregory.net/rapid"

	"extauthz/internal/limiter"
	"extauthz/internal/meter"
	"extauthz/internal/rules"
)

func parse(t rapid.TB, message []byte) *pb.RateLimitResponse {
	t.Helper()
	var response pb.RateLimitResponse
	if err := proto.Unmarshal(message, &response); err != nil {
		t.Fatal(err)
	}
	return &response
}

func fromJSON[M proto.Message](t testing.TB, text string, m M) M {
	t.Helper()
	if err := protojson.Unmarshal([]byte(text), m); err != nil {
		t.Fatalf("%v in %s", err, text)
	}
	return m
}

func wantProto(t rapid.TB, got, want proto.Message) {
	t.Helper()
	if diff := cmp.Diff(want, got, protocmp.Transform()); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

// drawStatus returns a status, and what the generated code should read for it.
func drawStatus(t *rapid.T) (limiter.Status, *pb.RateLimitResponse_DescriptorStatus) {
	want := &pb.RateLimitResponse_DescriptorStatus{Code: pb.RateLimitResponse_OK}
	kind := rapid.SampledFrom([]limiter.Kind{limiter.Limited, limiter.Unlimited, limiter.Unmatched}).Draw(t, "kind")
	if kind != limiter.Limited {
		if kind == limiter.Unlimited {
			want.LimitRemaining = math.MaxUint32
		}
		return limiter.Status{Kind: kind}, want
	}
	s := limiter.Status{
		Kind: kind, Over: rapid.Bool().Draw(t, "over"),
		Name:   strings.Repeat("é", rapid.IntRange(0, 9000).Draw(t, "name")),
		Amount: rapid.Uint64().Draw(t, "amount"), Remaining: rapid.Uint64().Draw(t, "remaining"),
		Period: meter.Period{Count: rapid.Uint32Range(1, 6).Draw(t, "count"), Unit: rapid.SampledFrom(meter.Units()).Draw(t, "unit")},
		Reset:  time.Duration(rapid.Int64Range(0, int64(meter.MaxPeriod)).Draw(t, "reset")),
	}
	if s.Over {
		want.Code = pb.RateLimitResponse_OVER_LIMIT
	}
	want.LimitRemaining = uint32(min(s.Remaining, math.MaxUint32))
	want.DurationUntilReset = durationpb.New((s.Reset + time.Second - 1).Truncate(time.Second))
	want.CurrentLimit = &pb.RateLimitResponse_RateLimit{
		Name: s.Name, RequestsPerUnit: uint32(min(s.Amount, math.MaxUint32)),
		Unit: pb.RateLimitResponse_RateLimit_Unit(pb.RateLimitResponse_RateLimit_Unit_value[strings.ToUpper(s.Period.Unit.String())]),
	}
	if s.Period.Count > 1 {
		want.CurrentLimit.UnitMultiplier = wrapperspb.UInt32(s.Period.Count)
	}
	return s, want
}

func TestGeneratedCodeReadsOurStatuses(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		v := limiter.Verdict{Refused: rapid.Bool().Draw(t, "refused")}
		want := &pb.RateLimitResponse{OverallCode: pb.RateLimitResponse_OK}
		if v.Refused {
			want.OverallCode = pb.RateLimitResponse_OVER_LIMIT
		}
		for range rapid.IntRange(0, 5).Draw(t, "statuses") {
			s, w := drawStatus(t)
			v.Statuses, want.Statuses = append(v.Statuses, s), append(want.Statuses, w)
		}
		wantProto(t, parse(t, appendVerdict(nil, &v, XRateLimit)), want)
	})
}

func TestPeriodsNeedNoMultiplierWhereOneUnitFits(t *testing.T) {
	for _, c := range []struct {
		count uint32
		unit  meter.Unit
		want  string
	}{
		{60, meter.Second, "minute"}, {3600, meter.Second, "hour"}, {24, meter.Hour, "day"}, {7, meter.Day, "week"},
		{12, meter.Month, "year"}, {30, meter.Day, "30 days"}, {15, meter.Minute, "15 minutes"},
	} {
		if got := plainest(meter.Period{Count: c.count, Unit: c.unit}).String(); got != c.want {
			t.Errorf("%d %v is sent as %s, want %s", c.count, c.unit, got, c.want)
		}
	}
}

func TestNamesAreSafeInAHeader(t *testing.T) {
	v := limiter.Verdict{Statuses: []limiter.Status{{Kind: limiter.Limited, Name: "a\r\nb\xff"}}}
	if got := parse(t, appendVerdict(nil, &v, NoHeaders)).GetStatuses()[0].GetCurrentLimit().GetName(); got != "a  b\uFFFD" {
		t.Errorf("name = %q", got)
	}
}

func TestHeaders(t *testing.T) {
	tightest := limiter.Status{Kind: limiter.Limited, Amount: 5, Reset: 2*time.Second + 1}
	over := limiter.Verdict{Refused: true, Tightest: tightest, RetryAfter: 6001 * time.Millisecond}
	for name, c := range map[string]struct {
		style   HeaderStyle
		verdict limiter.Verdict
		want    string
	}{
		"allowed":       {"", limiter.Verdict{Tightest: tightest}, "x-ratelimit-limit=5 x-ratelimit-remaining=0 x-ratelimit-reset=3"},
		"x-ratelimit":   {XRateLimit, over, "x-ratelimit-limit=5 x-ratelimit-remaining=0 x-ratelimit-reset=3 retry-after=7"},
		"ratelimit":     {RateLimit, over, "ratelimit-limit=5 ratelimit-remaining=0 ratelimit-reset=3 retry-after=7"},
		"none":          {NoHeaders, over, "retry-after=7"},
		"no wait helps": {NoHeaders, limiter.Verdict{Refused: true, Tightest: tightest}, ""},
		"unmatched":     {XRateLimit, limiter.Verdict{}, ""},
	} {
		var got []string
		for _, h := range parse(t, appendVerdict(nil, &c.verdict, c.style)).GetResponseHeadersToAdd() {
			got = append(got, fmt.Sprintf("%s=%s", h.GetKey(), h.GetValue()))
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: headers = %v, want %s", name, got, c.want)
		}
	}
}

func TestMetadataMergesWithoutChangingRules(t *testing.T) {
	texts := []string{
		`{"plan": "gold", "nested": {"a": 1}, "list": [1], "map": {}}`,
		`{"plan": {"lost": true}, "nested": {"a": 2, "b": {"c": null}}, "list": [2], "map": 3}`,
		`{"nested": {"b": {"d": false}}}`,
	}
	call := limiter.Call{Request: limiter.Request{
		Domain: "api", Hits: 3,
		Descriptors: []limiter.Descriptor{{Entries: []rules.Entry{{Key: "k", Value: "v\xff"}}}},
	}}
	call.Verdict.Descriptors = call.Request.Descriptors
	for _, text := range texts {
		call.Verdict.Passed = append(call.Verdict.Passed, &rules.Rule{Metadata: fromJSON(t, text, &structpb.Struct{})})
	}
	call.Verdict.Passed = append(call.Verdict.Passed,
		&rules.Rule{Metadata: &structpb.Struct{Fields: object{"\xff": structpb.NewStringValue("\xfe")}}})

	wantProto(t, parse(t, appendDynamic(nil, responseMetadata, &call, true)).GetDynamicMetadata(), fromJSON(t, `{
		"domain": "api", "hitsAddend": 3, "descriptors": [{"entries": ["k=v\ufffd"]}],
		"metadata": {"plan": "gold", "nested": {"a": 1, "b": {"c": null, "d": false}}, "list": [1], "map": {}, "\ufffd": "\ufffd"}
	}`, &structpb.Struct{}))
	for i, text := range texts {
		wantProto(t, call.Verdict.Passed[i].Metadata, fromJSON(t, text, &structpb.Struct{}))
	}
}

func TestDeepMetadataStaysWithinEnvoysReach(t *testing.T) {
	deep := fromJSON(t, strings.Repeat(`{"a":`, 60)+"1"+strings.Repeat("}", 60), &structpb.Struct{})
	call := limiter.Call{Verdict: limiter.Verdict{Passed: []*rules.Rule{{Metadata: deep}}}}
	if err := (proto.UnmarshalOptions{RecursionLimit: 100}).Unmarshal(appendDynamic(nil, responseMetadata, &call, true), &pb.RateLimitResponse{}); err != nil {
		t.Error(err)
	}
}
