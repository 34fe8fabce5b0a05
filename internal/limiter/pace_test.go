package limiter_test

import (
	"errors"
	"math"
	"testing"
	"time"

	"extauthz/internal/adaptive"
	"extauthz/internal/counter"
	"extauthz/internal/limiter"
	"extauthz/internal/meter"
	"extauthz/internal/rules"
)

// governed is a node alone with an adaptive limit of 6,000 a minute, on a clock of its own.
type governed struct {
	t        *testing.T
	now      time.Time
	limiter  *limiter.Limiter
	governor *adaptive.Governor
}

func govern(t *testing.T, adaptiveKeys string) *governed {
	set, problems := rules.Parse([]rules.File{{Name: "a.yaml", Data: []byte(`domain: d
load: {db: {push: {depth: 100}}}
descriptors:
  - {key: k, rate_limit: {unit: minute, requests_per_unit: 6000, adaptive: {load: db, ` + adaptiveKeys + `}}}
`)}})
	if set == nil {
		t.Fatal(problems)
	}
	table := counter.New(counter.Options{Self: 1, MaxBytes: 1 << 20})
	g := &governed{t: t, now: time.Unix(1_800_000_000, 0), governor: adaptive.New(adaptive.Options{View: table.View})}
	g.limiter = limiter.New(table, set, limiter.Options{Governor: g.governor})
	g.offer(0, time.Minute)
	return g
}

func (g *governed) call(value string) limiter.Verdict {
	call := limiter.Call{Request: limiter.Request{Domain: "d", Descriptors: []limiter.Descriptor{{Entries: []rules.Entry{{Key: "k", Value: value}}}}}}
	g.limiter.Prepare(meter.At(g.now), &call)
	g.limiter.Try(meter.At(g.now), &call, limiter.Basis{})
	return call.Verdict
}

// offer lets time pass while one client calls evenly, and returns the rate admitted.
func (g *governed) offer(perSecond int, d time.Duration) float64 {
	admitted := 0
	for ms := range int(d.Milliseconds()) {
		g.now = g.now.Add(time.Millisecond)
		if g.governor.Tick(g.now); perSecond > 0 && ms%(1000/perSecond) == 0 && !g.call("heavy").Refused {
			admitted++
		}
	}
	return float64(admitted) / d.Seconds()
}

func (g *governed) must(err error) {
	g.t.Helper()
	if err != nil {
		g.t.Fatal(err)
	}
}

func (g *governed) expect(state adaptive.State, health adaptive.Health) {
	g.t.Helper()
	if s := g.governor.Status()[0]; s.State != state || s.Signals[0].Health != health {
		g.t.Fatalf("the status is %+v, want %s and %s", s, state, health)
	}
}

func TestAPinnedLimitShowsAndItsRetryAfterIsExact(t *testing.T) {
	g := govern(t, "")
	g.must(g.governor.Pin(g.now, "db", 0.005, time.Minute))
	for want := uint64(9); ; want-- {
		if v := g.call("a"); v.Refused || v.Tightest.Amount != 30 || v.Tightest.Remaining != want {
			t.Fatalf("got %+v, want %d left of 30 a minute", v.Tightest, want)
		}
		if want == 0 {
			break
		}
	}
	v := g.call("a")
	if !v.Refused || v.RetryAfter != 2*time.Second || v.Statuses[0].Amount != 30 {
		t.Fatalf("past the burst got %+v, want a wait of 2s", v)
	}
	if g.now = g.now.Add(v.RetryAfter - time.Millisecond); !g.call("a").Refused {
		t.Error("admitted before the wait was over")
	}
	if g.now = g.now.Add(time.Millisecond); g.call("a").Refused {
		t.Error("refused after the wait")
	}
	g.offer(0, time.Minute)
	if v := g.call("b"); v.Tightest.Amount != 6000 {
		t.Errorf("the limit is %d after the pin, want 6000", v.Tightest.Amount)
	}
}

func TestARaisedPinActsAtOnce(t *testing.T) {
	g := govern(t, "")
	g.must(g.governor.Pin(g.now, "db", 1e-9, time.Hour))
	g.offer(50, time.Second)
	g.must(g.governor.Pin(g.now, "db", 0.2, time.Hour))
	if got := g.offer(50, 10*time.Second); got < 20 || got > 21 {
		t.Errorf("admitted %v a second, want 20 and a burst", got)
	}
}

func TestAFloorOutlastsAnyFactor(t *testing.T) {
	g := govern(t, "floor: 10%")
	g.must(g.governor.Pin(g.now, "db", 0.001, time.Hour))
	if got := g.offer(50, 10*time.Second); got < 10 || got > 11 {
		t.Errorf("admitted %v a second, want 10 and a burst", got)
	}
}

func TestAGaugeCutsANewClientAndLetsGo(t *testing.T) {
	g := govern(t, "")
	g.must(g.governor.Push(g.now, "db", "depth", 200))
	g.offer(25, 2*time.Second)
	if got := g.offer(25, 2*time.Second); got < 9 || got > 15 {
		t.Errorf("admitted %v of 25 a second at twice the target", got)
	}
	g.expect(adaptive.Reducing, adaptive.Over)
	for range 15 {
		g.must(g.governor.Push(g.now, "db", "depth", 10))
		g.offer(25, time.Second)
	}
	g.expect(adaptive.Normal, adaptive.Under)
}

func TestABadGaugeHoldsNothingDown(t *testing.T) {
	for _, value := range []float64{math.NaN(), math.Inf(1), -1, 1e9, 200} {
		g := govern(t, "")
		g.expect(adaptive.Normal, adaptive.Missing)
		g.offer(25, 5*time.Second)
		g.must(g.governor.Push(g.now, "db", "depth", 200))
		g.offer(25, time.Second)
		g.expect(adaptive.Reducing, adaptive.Over)
		health, wait := adaptive.Invalid, 8*time.Second
		if value == 200 {
			health, wait = adaptive.Stale, 23*time.Second
		}
		if err := g.governor.Push(g.now, "db", "depth", value); (err != nil) != (health == adaptive.Invalid) {
			t.Errorf("pushing %v: %v", value, err)
		}
		g.offer(25, wait)
		g.expect(adaptive.Normal, health)
	}
}

func TestUnknownNamesAreErrors(t *testing.T) {
	g := govern(t, "")
	for _, err := range []error{g.governor.Push(g.now, "x", "depth", 1), g.governor.Push(g.now, "db", "x", 1), g.governor.Pin(g.now, "x", 1, 1)} {
		if !errors.Is(err, adaptive.ErrUnknown) {
			t.Errorf("got %v, want ErrUnknown", err)
		}
	}
}

func FuzzGossipCannotStopTheController(f *testing.F) {
	f.Add([]byte(`{"From":2,"Reports":{"db":{"Since":1,"Admitted":9,"Traffic":[{},{"Offered":9,"Admitted":9,"Limits":9,` +
		`"Octaves":[{"Power":0,"Calls":9,"Inverse":9}]},{}],"Samples":[[-0.1,0.1]],"Readings":{"depth":{"Stamp":1,"Value":1e308}}}}}`))
	f.Add([]byte(`{"From":2,"Reports":{"db":{"Since":1}},"Controls":{"db":{"State":"reducing","Loops":{"depth":null},` +
		`"Factors":[1e-300,1e-300,1],"Gain":1,"Horizon":1}}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		g := govern(t, "")
		g.governor.Receive(g.now, data)
		g.offer(25, 2*time.Second)
		if s := g.governor.Status()[0]; !(s.Factors[rules.Normal] > 0) || s.Leader != 1 {
			t.Errorf("the status is %+v", s)
		}
	})
}
