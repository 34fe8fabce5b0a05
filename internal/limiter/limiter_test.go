package limiter_test

import (
	"math"
	"strconv"
	"strings"
	"testing"
	"time"

	"extauthz/internal/counter"
	"extauthz/internal/limiter"
	"extauthz/internal/meter"
	"extauthz/internal/rules"
)

// lone is a node without peers, on a clock that the test moves.
type lone struct {
	tb testing.TB
	*limiter.Limiter
	now  time.Time
	call limiter.Call
}

func parse(tb testing.TB, text string) *rules.Set {
	tb.Helper()
	set, problems := rules.Parse([]rules.File{{Name: "test.yaml", Data: []byte("domain: d\n" + text)}})
	if set == nil {
		tb.Fatal(problems)
	}
	return set
}

func start(tb testing.TB, text string, options limiter.Options) *lone {
	tb.Helper()
	table := counter.New(counter.Options{Self: 1, MaxBytes: 1 << 30})
	return &lone{tb: tb, Limiter: limiter.New(table, parse(tb, text), options), now: time.Date(2027, time.February, 28, 10, 0, 20, 0, time.UTC)}
}

// of makes a descriptor from "key=value,key=value".
func of(text string) (d limiter.Descriptor) {
	for entry := range strings.SplitSeq(text, ",") {
		key, value, _ := strings.Cut(entry, "=")
		d.Entries = append(d.Entries, rules.Entry{Key: key, Value: value})
	}
	return d
}

func hits(n uint64, text string) limiter.Descriptor {
	d := of(text)
	d.Hits, d.HasHits = n, true
	return d
}

func refund(n uint64, text string) limiter.Descriptor {
	d := hits(n, text)
	d.Refund = true
	return d
}

func override(amount uint64, unit meter.Unit, text string) limiter.Descriptor {
	d := of(text)
	d.Override, d.HasOverride = limiter.Override{Amount: amount, Period: meter.Period{Count: 1, Unit: unit}}, true
	return d
}

func (l *lone) priced(price uint64, descriptors ...limiter.Descriptor) *limiter.Verdict {
	l.call.Request = limiter.Request{Domain: "d", Descriptors: descriptors, Hits: price}
	l.Prepare(meter.At(l.now), &l.call)
	l.Release(meter.At(l.now), &l.call)
	if !l.Try(meter.At(l.now), &l.call, limiter.Basis{}).Done() {
		l.Try(meter.At(l.now), &l.call, limiter.Basis{Late: true})
	}
	return &l.call.Verdict
}

func (l *lone) ask(descriptors ...limiter.Descriptor) *limiter.Verdict {
	return l.priced(0, descriptors...)
}

// want makes the same call once for each letter: y if admitted, n if refused.
func (l *lone) want(verdicts string, descriptors ...limiter.Descriptor) *limiter.Verdict {
	l.tb.Helper()
	got := ""
	for range verdicts {
		got += map[bool]string{false: "y", true: "n"}[l.ask(descriptors...).Refused]
	}
	if got != verdicts {
		l.tb.Errorf("at %s, %v: verdicts %s, want %s", l.now.Format(time.TimeOnly), descriptors, got, verdicts)
	}
	return &l.call.Verdict
}

func (l *lone) wantLeft(want uint64, text string) {
	l.tb.Helper()
	if got := l.ask(hits(0, text)).Statuses[0].Remaining; got != want {
		l.tb.Errorf("%s has %d left, want %d", text, got, want)
	}
}

func (l *lone) wait(d time.Duration) { l.now = l.now.Add(d) }

func perMinute(key string, amount int, more string) string {
	return "  - {key: " + key + ", rate_limit: {unit: minute, requests_per_unit: " + strconv.Itoa(amount) + "}" + more + "}\n"
}

func TestStatusesAndRetryAfter(t *testing.T) {
	l := start(t, "descriptors:\n"+perMinute("k", 2, "")+"  - {key: free, rate_limit: {unlimited: true}}", limiter.Options{})
	v := l.ask(of("other=x"), of("k=a"), of("free=x"))
	if s := v.Statuses; s[0].Kind != limiter.Unmatched || s[1].Remaining != 1 || s[1].Reset != time.Minute || s[2].Kind != limiter.Unlimited {
		t.Errorf("statuses %+v", s)
	}
	l.wait(10 * time.Second)
	if v = l.want("yn", of("k=a")); v.RetryAfter != 50*time.Second || !v.Tightest.Over || v.Tightest.Remaining != 0 {
		t.Errorf("verdict %+v, want a wait of 50 s", v)
	}
	l.wait(v.RetryAfter - 1)
	l.want("n", of("k=a"))
	l.wait(1)
	l.want("yn", of("k=a"))
	if v = l.priced(3, of("k=b")); !v.Refused || v.RetryAfter != 0 {
		t.Errorf("a price above the limit: %+v, want a refusal that no wait helps", v)
	}
}

func TestSlidingAndFixedWindowsAtAMinutesEdge(t *testing.T) {
	for algorithm, second := range map[string]string{"sliding_window": "nnn", "fixed_window": "yyn"} {
		l := start(t, "algorithm: "+algorithm+"\ndescriptors:\n"+perMinute("k", 2, ""), limiter.Options{})
		l.wait(39 * time.Second)
		l.want("yyn", of("k=a"))
		l.wait(2 * time.Second)
		l.want(second, of("k=a"))
	}
}

func TestAnyPeriod(t *testing.T) {
	l := start(t, `descriptors:
  - {key: k, rate_limit: {unit: minute, unit_multiplier: 5, requests_per_unit: 3}}
  - {key: month, rate_limit: {unit: month, requests_per_unit: 2}}`, limiter.Options{})
	l.want("yyyn", of("k=a"))
	l.want("yyn", of("month=a"))
	l.wait(61 * time.Second)
	l.want("n", of("k=a"))
	l.wait(244 * time.Second)
	l.want("y", of("k=a"))
	l.now = time.Date(2027, time.March, 1, 0, 0, 0, -1, time.UTC)
	l.want("n", of("month=a"))
	l.wait(1)
	l.want("yyn", of("month=a"))
}

func TestRetryAfterIsTheLongestWait(t *testing.T) {
	l := start(t, "algorithm: fixed_window\ndescriptors:\n"+perMinute("m", 1, "")+
		"  - {key: h, rate_limit: {unit: hour, requests_per_unit: 1}}", limiter.Options{})
	v := l.want("yn", of("m=a"), of("h=a"))
	if v.Statuses[0].Reset != 40*time.Second || v.Statuses[1].Reset != 3580*time.Second || v.RetryAfter != 3580*time.Second || v.Tightest != v.Statuses[1] {
		t.Errorf("verdict %+v", v)
	}
}

func TestARefusedCallSpendsNothing(t *testing.T) {
	l := start(t, "descriptors:\n"+perMinute("site", 10, "")+perMinute("user", 2, ""), limiter.Options{})
	l.want("yy"+strings.Repeat("n", 48), of("site=s"), of("user=a"))
	l.want("yyn", of("site=s"), of("user=b"))
	l.wantLeft(6, "site=s")
}

func TestEveryLimitOfAListMustAllow(t *testing.T) {
	l := start(t, `descriptors:
  - {key: k, rate_limit: [{unit: second, requests_per_unit: 2}, {unit: minute, requests_per_unit: 3}, {unit: second, unit_multiplier: 60, requests_per_unit: 9}]}`,
		limiter.Options{})
	l.want("yyn", of("k=a"))
	l.wait(time.Second)
	if v := l.want("yn", of("k=a")); v.Statuses[0].Amount != 3 || v.RetryAfter != 59*time.Second {
		t.Errorf("verdict %+v, want the minute's limit", v)
	}
}

func TestLooksCostsAndRefunds(t *testing.T) {
	l := start(t, "descriptors:\n"+perMinute("after", 100, "")+
		"  - {key: before, rate_limit: {unit: minute, requests_per_unit: 100, charge: before}}", limiter.Options{})
	l.wantLeft(100, "after=a")
	l.ask(hits(150, "after=a"))
	l.want("n", hits(0, "after=a"))
	l.want("y", refund(60, "after=a"))
	l.wantLeft(10, "after=a")
	l.want("y", refund(500, "after=a"))
	l.wantLeft(100, "after=a")

	l.want("n", hits(150, "before=a"))
	l.want("yn", hits(60, "before=a"))
	l.wantLeft(40, "before=a")

	l.priced(150, of("after=b"))
	l.wantLeft(100, "after=b")
	l.want("n", hits(math.MaxUint64, "after=b"), hits(2, "after=b"))
	l.wantLeft(0, "after=b")
}

func TestADescriptorSentTwiceIsChargedTwice(t *testing.T) {
	l := start(t, "descriptors:\n"+perMinute("k", 5, ""), limiter.Options{})
	l.want("yyn", of("k=a"), of("k=a"))
	l.wantLeft(1, "k=a")
	// Two limits on one count are another matter.
	l.want("yyyn", of("k=b"), override(3, meter.Minute, "k=b"))
}

func TestOverrides(t *testing.T) {
	l := start(t, "descriptors:\n"+perMinute("k", 1, ", shadow_mode: true"), limiter.Options{})
	l.want("yyn", override(2, meter.Minute, "k=a"))
	l.want("yn", override(1, meter.Hour, "k=a"))
	l.want("yn", override(1, meter.Hour, "unknown=a"))
	if v := l.ask(override(9, 0, "k=b")); !v.BadOverride || v.Statuses[0].Amount != 1 {
		t.Errorf("an override without a unit: %+v, want the rule and a fault", v)
	}
}

func TestDifferentDescriptorsNeverShareACount(t *testing.T) {
	l := start(t, "", limiter.Options{})
	for _, text := range []string{"a=b_c", "a_b=c", "a=b,c=", "ab=c", "a=bc", "a=\xff", "a=\xfe"} {
		l.want("yn", override(1, meter.Minute, text))
	}
}

func TestWildcardsCountApartUnlessShared(t *testing.T) {
	l := start(t, "descriptors:\n"+perMinute("apart", 2, ", value: /api/*")+perMinute("shared", 2, ", value: /api/*, share_threshold: true"), limiter.Options{})
	for i, path := range []string{"/api/a", "/api/b", "/api/c"} {
		l.want("y", of("apart="+path))
		l.want("yyn"[i:i+1], of("shared="+path))
	}
}

func TestAReloadKeepsCounts(t *testing.T) {
	l := start(t, "descriptors:\n"+perMinute("k", 3, ""), limiter.Options{})
	l.want("yyyn", of("k=a"))
	l.SetRules(parse(t, "descriptors:\n"+perMinute("k", 1, "")+perMinute("k", 5, ", value: a")))
	l.want("yyn", of("k=a"))
}

func TestReplacedLimitsAreNotCounted(t *testing.T) {
	l := start(t, `descriptors:
  - {key: user, rate_limit: {unit: minute, requests_per_unit: 1, name: basic}}
  - {key: plan, rate_limit: {unit: minute, requests_per_unit: 3, replaces: [{name: basic}]}}`, limiter.Options{})
	if v := l.want("yyyn", of("user=a"), of("plan=gold")); v.Statuses[0].Kind != limiter.Unmatched {
		t.Errorf("the replaced rule's status is %+v", v.Statuses[0])
	}
	l.want("yn", of("user=a"))
}

func TestShadowRulesRefuseNobodyAndStopNoOtherCount(t *testing.T) {
	l := start(t, "descriptors:\n"+perMinute("trial", 1, ", shadow_mode: true")+perMinute("k", 3, ""), limiter.Options{})
	v := l.want("yy", of("trial=a"), of("k=a"))
	if s := v.Statuses[0]; !s.Shadowed || s.Over || v.Tightest.Amount != 3 {
		t.Errorf("verdict %+v", v)
	}
	l.want("yn", of("trial=a"), of("k=a"))
}

func TestAShadowNodeOnlyReports(t *testing.T) {
	l := start(t, "descriptors:\n"+perMinute("k", 1, ""), limiter.Options{Shadow: true})
	if v := l.want("yy", of("k=a")); !v.Shadowed || !v.Statuses[0].Over || v.Tightest.Kind != limiter.Unmatched || v.RetryAfter != 0 {
		t.Errorf("verdict %+v", v)
	}
}

func TestQuotasRefuseOnlyWhenAllAreExhausted(t *testing.T) {
	for more, options := range map[string]limiter.Options{", quota_mode: true": {}, "": {Quota: true}} {
		l := start(t, "descriptors:\n"+perMinute("small", 1, ", metadata: {model: small}"+more)+perMinute("large", 2, ", metadata: {model: large}"+more), options)
		call := []limiter.Descriptor{of("small=a"), of("large=a"), of("unmatched=a")}
		l.want("y", call...)
		l.wait(time.Second)
		if v := l.want("y", call...); len(v.Passed) != 1 || v.Passed[0].Key != "large" || v.Tightest.Over {
			t.Errorf("verdict %+v, want only the large quota to pass", v)
		}
		if v := l.want("n", call...); v.RetryAfter != 59*time.Second {
			t.Errorf("RetryAfter is %v, want the wait for the first quota to free up", v.RetryAfter)
		}
	}
}

func TestADecisionAllocatesNothing(t *testing.T) {
	l := start(t, "descriptors:\n"+perMinute("k", 500, "")+perMinute("other", 1000, ""), limiter.Options{})
	call := []limiter.Descriptor{of("k=a"), of("other=b"), override(5000, meter.Hour, "k=c")}
	if got := testing.AllocsPerRun(1000, func() { l.ask(call...) }); got > 0 {
		t.Errorf("%v allocations for each call", got)
	}
}

func BenchmarkDecide(b *testing.B) {
	for _, keys := range []int{1, 100_000} {
		b.Run(strconv.Itoa(keys)+" keys", func(b *testing.B) {
			l := start(b, "descriptors:\n"+perMinute("k", 1e9, ""), limiter.Options{})
			descriptors := make([]limiter.Descriptor, keys)
			for i := range descriptors {
				descriptors[i] = of("k=" + strconv.Itoa(i))
			}
			for i := 0; b.Loop(); i++ {
				l.wait(10 * time.Microsecond)
				l.ask(descriptors[i%keys : i%keys+1]...)
			}
		})
	}
}
