package stats

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"extauthz/internal/limiter"
)

const closed = `
domain: api
groups: {k: {staff: [ann, bob]}}
descriptors: [{key: k, rate_limit: {unit: minute, requests_per_unit: 0}}]
`

func TestHeavyClientLeadsAFlood(t *testing.T) {
	for _, flood := range []int{1000, 20_000} {
		n := newNode(t, closed, limiter.Options{})
		for i := range flood {
			if n.call("api", descriptor("k", fmt.Sprint(i))); i%(flood/500) == 0 {
				n.call("api", descriptor("k", "heavy"))
			}
		}
		all := n.Refused(n.now, flood)
		if top := all[0]; top.Entries[0].Value != "heavy" || top.Count > 500 || top.Count < 400 || top.Rule != "k" || len(top.Keys) != 1 {
			t.Errorf("among %d, the first is %+v", flood, top)
		}
		if len(all) > topSets*setSlots || all[1].Count != 1 {
			t.Errorf("among %d, %d are kept, and the second is %+v", flood, len(all), all[1])
		}
	}
}

func TestRefusalsFadeAndCanBeForgotten(t *testing.T) {
	n := newNode(t, closed, limiter.Options{})
	expect := func(want string) {
		t.Helper()
		got := ""
		for _, s := range n.Refused(n.now, 10) {
			got += fmt.Sprintf("%s:%d ", s.Entries[0].Value, s.Count)
		}
		if got != want {
			t.Errorf("refused %q, want %q", got, want)
		}
	}
	n.call("api", descriptor("k", "ann"))
	n.call("api", descriptor("k", "ann"))
	n.now = n.now.Add(Recent - time.Minute)
	n.call("api", descriptor("k", "bob"))
	n.call("api", descriptor("k", "eve"))
	n.call("api", descriptor("k", "eve"))
	expect("bob:3 eve:2 ")
	n.now = n.now.Add(time.Minute)
	expect("eve:2 bob:1 ")
	n.Forget(n.now, n.Refused(n.now, 1)[0].Keys)
	expect("bob:1 ")
	n.now = n.now.Add(Recent)
	expect("")
}

func TestOnlyRealRefusalsAreListed(t *testing.T) {
	n := newNode(t, api, limiter.Options{})
	for range 3 {
		n.call("api", descriptor("k", "v"), descriptor("trial", "v"))
	}
	if got := n.Refused(n.now, 10); len(got) > 0 {
		t.Errorf("allowed and shadowed calls are listed: %+v", got)
	}
}

func TestUnmatchedGoesByKeysAndIsBounded(t *testing.T) {
	n := newNode(t, api, limiter.Options{})
	n.call("api", descriptor("usr", "ann"))
	n.call("api", descriptor("other", "v"))
	n.now = n.now.Add(resampleAfter)
	n.call("api", descriptor("usr", strings.Repeat("x", 1<<20)))
	got := n.Unmatched(n.now, 10)
	if len(got) != 2 || got[0].Count != 2 || got[0].Domain != "api" || got[0].Entries[0].Value != strings.Repeat("x", maxExamplePiece)+"..." {
		t.Errorf("unmatched: %.300v", got)
	}
}

func TestAFloodOfRefusalsAllocatesNothing(t *testing.T) {
	n := newNode(t, closed, limiter.Options{})
	calls := make([]*limiter.Call, 4*topSets*setSlots)
	for i := range calls {
		calls[i] = n.decide("api", descriptor("k", fmt.Sprintf("%05d", i)), descriptor(fmt.Sprintf("%05d", i), "v"))
	}
	flood := func() {
		for _, call := range calls {
			n.Record(n.now, call)
		}
	}
	flood()
	if allocs := testing.AllocsPerRun(3, flood); allocs != 0 {
		t.Errorf("%v allocations for %d calls", allocs, len(calls))
	}
}
