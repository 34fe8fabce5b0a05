package stats

import (
	"fmt"
	"log/slog"
	"math"
	"strings"
	"sync"
	"testing"
	"time"
	"unsafe"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"extauthz/internal/counter"
	"extauthz/internal/limiter"
	"extauthz/internal/meter"
	"extauthz/internal/rules"
)

const api = `
domain: api
descriptors:
  - {key: k, rate_limit: {unit: minute, requests_per_unit: 10}}
  - {key: trial, shadow_mode: true, rate_limit: {unit: minute, requests_per_unit: 1}}
  - {key: free, rate_limit: {unlimited: true}}
  - {key: user, detailed_metric: true, rate_limit: {unit: minute, requests_per_unit: 10}}
  - {key: api_key, detailed_metric: true, rate_limit: {unit: minute, requests_per_unit: 10}}
  - {key: api_key, value: public, detailed_metric: true, rate_limit: {unit: minute, requests_per_unit: 10}}
  - {key: file, value: "a*", share_threshold: true, detailed_metric: true, rate_limit: {unit: minute, requests_per_unit: 10}}
  - key: plan
    value_to_metric: true
    descriptors: [{key: id, rate_limit: {unit: minute, requests_per_unit: 10}}]
`

// A node is a real limiter with a Recorder behind it.
type node struct {
	*Recorder
	limiter *limiter.Limiter
	now     time.Time
	logged  strings.Builder
}

func parse(tb testing.TB, text string) *rules.Set {
	set, problems := rules.Parse([]rules.File{{Name: "api.yaml", Data: []byte(text)}})
	if set == nil {
		tb.Fatal(problems)
	}
	return set
}

func newNode(tb testing.TB, text string, options limiter.Options) *node {
	set, n := parse(tb, text), &node{now: time.Unix(1e9, 0)}
	n.limiter = limiter.New(counter.New(counter.Options{Self: 1, MaxBytes: 8 << 20}), set, options)
	n.Recorder = New(set, slog.New(slog.NewTextHandler(&n.logged, nil)))
	return n
}

func (n *node) reload(set *rules.Set) {
	n.SetRules(set)
	n.limiter.SetRules(set)
}

func descriptor(pairs ...string) (d limiter.Descriptor) {
	for i := 0; i < len(pairs); i += 2 {
		d.Entries = append(d.Entries, rules.Entry{Key: pairs[i], Value: pairs[i+1]})
	}
	return d
}

func (n *node) decide(domain string, descriptors ...limiter.Descriptor) *limiter.Call {
	call := &limiter.Call{Request: limiter.Request{Domain: domain, Descriptors: descriptors}}
	n.limiter.Prepare(meter.At(n.now), call)
	n.limiter.Try(meter.At(n.now), call, limiter.Basis{Late: true})
	return call
}

func (n *node) call(domain string, descriptors ...limiter.Descriptor) {
	n.Record(n.now, n.decide(domain, descriptors...))
}

// active returns the series that have counted something, by their labels.
func active(list []Series) map[string]Counts {
	counts := map[string]Counts{}
	for _, s := range list {
		if s.Counts != (Counts{}) {
			counts[strings.Trim(s.Domain+"|"+s.Rule+"|"+s.Descriptor, "|")] = s.Counts
		}
	}
	return counts
}

func expect(t *testing.T, list []Series, want map[string]Counts) {
	t.Helper()
	if diff := cmp.Diff(want, active(list)); diff != "" {
		t.Errorf("series (-want +got):\n%s", diff)
	}
}

var once = Counts{Allowed: 1, Hits: 1}

func TestCountsByRule(t *testing.T) {
	n := newNode(t, api, limiter.Options{})
	for range 12 {
		n.call("api", descriptor("k", "v"))
	}
	for range 3 {
		n.call("api", descriptor("trial", "v"), descriptor("free", "v"), descriptor("other", "v"))
	}
	huge := descriptor("user", "v")
	huge.Hits, huge.HasHits = math.MaxUint64, true
	n.call("api", huge)

	got := n.Snapshot(n.now)
	expect(t, got.Rules, map[string]Counts{
		"api|k":     {Allowed: 10, NearLimit: 2, Refused: 2, Hits: 12},
		"api|trial": {Allowed: 1, NearLimit: 1, Shadowed: 2, Hits: 3},
		"api|free":  {Allowed: 3},
		"api|user":  {Refused: 1, Hits: math.MaxUint32},
	})
	if got.Unmatched != 3 || len(got.Rules) != 8 {
		t.Errorf("%d unmatched and %d rules, want 3 and 8", got.Unmatched, len(got.Rules))
	}
}

func TestShadowModeRefusesNothing(t *testing.T) {
	n := newNode(t, api, limiter.Options{Shadow: true})
	for range 11 {
		n.call("api", descriptor("k", "v"))
	}
	expect(t, n.Snapshot(n.now).Rules, map[string]Counts{"api|k": {Allowed: 10, NearLimit: 2, Shadowed: 1, Hits: 11}})
}

func TestValuesAppearOnlyWhereAskedFor(t *testing.T) {
	n := newNode(t, api, limiter.Options{})
	n.call("api", descriptor("k", "hidden"), descriptor("user", "ann"), descriptor("user", "\xff\n"),
		descriptor("api_key", "hunter2"), descriptor("api_key", "public"), descriptor("file", "abc"),
		descriptor("plan", "gold", "id", "1"), descriptor("plan", "gold", "id", "2"))
	expect(t, n.Snapshot(n.now).Descriptors, map[string]Counts{
		"api|user|user=ann":                   once,
		`api|user|user="\xff\n"`:              once,
		"api|api_key|api_key=sha256:f52fbd32": once,
		"api|api_key=public|api_key=public":   once,
		"api|plan > id|plan=gold":             {Allowed: 2, Hits: 2},
	})
}

func TestOverridesAreCountedByTheirKeys(t *testing.T) {
	n := newNode(t, api, limiter.Options{})
	good, bad := descriptor("a", "1", "b", "2"), descriptor("k", "v")
	good.HasOverride, bad.HasOverride = true, true
	good.Override = limiter.Override{Amount: 10, Period: meter.Period{Count: 1, Unit: meter.Minute}}
	n.call("api", good, bad)
	got := n.Snapshot(n.now)
	expect(t, got.Rules, map[string]Counts{"api|<override> a > b": once, "api|k": once})
	if got.BadOverrides != 1 {
		t.Errorf("%d bad overrides, want 1", got.BadOverrides)
	}
}

func TestUnknownDomainIsCountedAndNamedNowAndThen(t *testing.T) {
	n := newNode(t, api, limiter.Options{})
	for _, step := range []struct {
		wait     time.Duration
		warnings int
	}{{0, 1}, {time.Second, 1}, {warnEvery, 2}, {-time.Hour, 3}} {
		n.now = n.now.Add(step.wait)
		n.call("prd", descriptor("k", "v"))
		if got := strings.Count(n.logged.String(), `domain \"prd\"`); got != step.warnings {
			t.Errorf("after %v, want %d warnings:\n%s", step.wait, step.warnings, &n.logged)
		}
	}
	expect(t, n.Snapshot(n.now).UnknownDomains, map[string]Counts{"prd": {Allowed: 4}})
}

func TestKeepsNothingOfTheRequest(t *testing.T) {
	n := newNode(t, api, limiter.Options{})
	buffer := []byte("ann")
	text := unsafe.String(&buffer[0], len(buffer))
	n.call(text)
	n.call("api", descriptor("user", text))
	copy(buffer, "bob")
	got := n.Snapshot(n.now)
	expect(t, got.UnknownDomains, map[string]Counts{"ann": {Allowed: 1}})
	expect(t, got.Descriptors, map[string]Counts{"api|user|user=ann": once})
}

func TestReload(t *testing.T) {
	n := newNode(t, api, limiter.Options{})
	n.call("api", descriptor("k", "v"), descriptor("trial", "v"), descriptor("user", "ann"), descriptor("api_key", "public"))
	straddler := n.decide("api", descriptor("k", "v"))
	n.reload(parse(t, `
domain: api
secret_keys: [user, api_key]
descriptors:
  - {key: api_key, value: public, detailed_metric: true, rate_limit: {unit: minute, requests_per_unit: 10}}
  - {key: user, detailed_metric: true, rate_limit: {unit: minute, requests_per_unit: 10}}
  - {key: k, rate_limit: {unit: minute, requests_per_unit: 20}}
`))
	n.Record(n.now, straddler)
	n.call("api", descriptor("k", "v"), descriptor("user", "ann"))
	got := n.Snapshot(n.now)
	expect(t, got.Rules, map[string]Counts{"api|k": {Allowed: 3, Hits: 3}, "api|user": {Allowed: 2, Hits: 2}, "api|api_key=public": once})
	expect(t, got.Descriptors, map[string]Counts{"api|user|user=" + rules.Mask("ann"): once, "api|api_key=public|api_key=public": once})
}

func TestNoCountIsLostAmongReloads(t *testing.T) {
	n := newNode(t, api, limiter.Options{})
	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() {
			for i := range 500 {
				n.call("api", descriptor("plan", "gold", "id", fmt.Sprint(i)))
			}
		})
	}
	for range 50 {
		n.reload(parse(t, api))
		n.Snapshot(n.now)
	}
	callers.Wait()
	got, want := n.Snapshot(n.now), Counts{Allowed: 2000, Hits: 2000}
	expect(t, got.Rules, map[string]Counts{"api|plan > id": want})
	expect(t, got.Descriptors, map[string]Counts{"api|plan > id|plan=gold": want})
}

func TestFloodsStayBoundedAndKeepTheirTotals(t *testing.T) {
	const calls = 3000
	var many strings.Builder
	many.WriteString("domain: api\ndescriptors:\n")
	for i := range calls {
		fmt.Fprintf(&many, "  - {key: k, value: v%d, rate_limit: {unit: day, requests_per_unit: 9}}\n", i)
	}
	for name, flood := range map[string]struct {
		rules string
		call  func(n *node, text string)
		list  func(Snapshot) []Series
		bound int
	}{
		"rules":   {many.String(), func(n *node, s string) { n.call("api", descriptor("k", s)) }, func(s Snapshot) []Series { return s.Rules }, MaxRules},
		"values":  {api, func(n *node, s string) { n.call("api", descriptor("user", s)) }, func(s Snapshot) []Series { return s.Descriptors }, MaxDescriptors},
		"domains": {api, func(n *node, s string) { n.call(s) }, func(s Snapshot) []Series { return s.UnknownDomains }, MaxUnknownDomains},
		"overrides": {api, func(n *node, s string) {
			d := descriptor(s, "v")
			d.HasOverride, d.Override = true, limiter.Override{Amount: 9, Period: meter.Period{Count: 1, Unit: meter.Day}}
			n.call("api", d)
		}, func(s Snapshot) []Series { return s.Rules }, MaxOverrides},
	} {
		n := newNode(t, flood.rules, limiter.Options{})
		for i := range calls {
			flood.call(n, fmt.Sprint("v", i))
		}
		var named, overflowed int
		for labels, counts := range active(flood.list(n.Snapshot(n.now))) {
			if strings.HasSuffix(labels, Overflow) {
				overflowed += int(counts.Allowed)
			} else {
				named += int(counts.Allowed)
			}
		}
		if named != flood.bound || overflowed != calls-flood.bound {
			t.Errorf("%s: %d named and %d overflowed, want %d of %d named", name, named, overflowed, flood.bound, calls)
		}
	}
}

func TestIdleSeriesMakeRoom(t *testing.T) {
	n := newNode(t, api, limiter.Options{})
	for i := range MaxUnknownDomains + 1 {
		n.call(fmt.Sprint(i))
	}
	n.Snapshot(n.now)
	n.call("0")
	n.now = n.now.Add(idleAfter)
	n.Snapshot(n.now)
	n.call("new")
	expect(t, n.Snapshot(n.now).UnknownDomains, map[string]Counts{"0": {Allowed: 2}, "new": {Allowed: 1}, Overflow: {Allowed: 1}})
}

func TestAnyTextMakesASafeLabelOfItsOwn(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		unit := rapid.OneOf(rapid.String(), rapid.Map(rapid.SliceOf(rapid.Byte()), func(b []byte) string { return string(b) }))
		text := strings.Repeat(unit.Draw(t, "unit"), rapid.IntRange(1, 300).Draw(t, "times"))
		for _, safe := range []func(string) string{Label, piece} {
			if got := safe(text); !printable(got) || len(got) > maxLabel+32 || got == safe(text+"x") {
				t.Fatalf("%q becomes %q", text, got)
			}
		}
	})
}

func TestRecordAllocatesNothing(t *testing.T) {
	n := newNode(t, api, limiter.Options{})
	for _, call := range []*limiter.Call{
		n.decide("api", descriptor("k", "v"), descriptor("other", "v")),
		n.decide("api", descriptor("api_key", "v"), descriptor("plan", "gold", "id", "1")),
		n.decide("prd"),
	} {
		if allocs := testing.AllocsPerRun(100, func() { n.Record(n.now, call) }); allocs != 0 {
			t.Errorf("%v allocations for %v", allocs, call.Request)
		}
	}
}

func BenchmarkRecord(b *testing.B) {
	for _, key := range []string{"k", "user"} {
		b.Run(key, func(b *testing.B) {
			n := newNode(b, api, limiter.Options{})
			call := n.decide("api", descriptor(key, "v"))
			for b.Loop() {
				n.Record(n.now, call)
			}
		})
	}
}
