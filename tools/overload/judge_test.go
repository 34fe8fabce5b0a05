package overload

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"
)

const ms = time.Millisecond

// steady returns calls at an even rate, each answered in 100 ms.
func steady(class Class, perSecond int, s Span, limit int) (calls []Call) {
	for at := s.From; at < s.To; at += time.Second / time.Duration(perSecond) {
		calls = append(calls, Call{Class: class, Sent: at, Done: at + 100*ms, Status: http.StatusOK, Limit: limit})
	}
	return calls
}

// flawless keeps the backend exactly full.
func flawless() Result {
	return Result{WorkerRate: 20, Garbled: loggedHeaders, Calls: slices.Concat(
		steady(Light, 20, Span{0, Surge.From}, FullLimit),
		steady(Heavy, 400, Surge.Span, 6000),
		steady(Heavy, 200, Halved.Span, 3000),
		steady(Light, 20, Span{Halved.To, Whole.To}, FullLimit),
	)}
}

// alter changes every nth of the calls sent in a stretch.
func alter(calls []Call, from, length time.Duration, nth int, change func(*Call)) {
	for i, c := range calls {
		if i%nth == 0 && from <= c.Sent && c.Sent < from+length {
			change(&calls[i])
		}
	}
}

func refuse(c *Call)   { c.Status = http.StatusTooManyRequests }
func slowDown(c *Call) { c.Sent = c.Done - Bound - ms }

// expect takes the start of each line that a verdict must have.
func expect(t *testing.T, verdict error, want ...string) {
	t.Helper()
	var got []string
	if verdict != nil {
		got = strings.Split(verdict.Error(), "\n")
	}
	if !slices.EqualFunc(got, want, strings.HasPrefix) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestJudge(t *testing.T) {
	settled := Surge.From + SettleWithin
	for _, test := range []struct {
		name  string
		spoil func(*Result)
		want  []string
	}{
		{"flawless", func(*Result) {}, nil},
		{"an outage while settling", func(r *Result) { alter(r.Calls, Surge.From, SettleWithin-100*ms, 1, refuse) }, nil},
		{"a gap of 9% of a window", func(r *Result) { alter(r.Calls, settled+time.Second, 270*ms, 1, refuse) }, nil},
		{"a gap of 11%, across two whole windows", func(r *Result) { alter(r.Calls, settled+Window-215*ms, 330*ms, 1, refuse) },
			[]string{"overload: goodput fell to 89.0%"}},
		{"a gap after halving", func(r *Result) { alter(r.Calls, Halved.To-time.Second, 330*ms, 1, refuse) },
			[]string{"half capacity: goodput fell to 89.0%"}},
		{"a faster backend", func(r *Result) { r.WorkerRate = 23 }, []string{"overload: goodput", "half capacity: goodput"}},
		{"a burst of admissions", func(r *Result) {
			r.Calls = append(steady(Heavy, 400, Span{settled, settled + time.Second}, 6000), r.Calls...)
		}, []string{"overload: admissions strayed 16.7%"}},
		{"4% slow for a second", func(r *Result) { alter(r.Calls, settled+900*ms, time.Second, 25, slowDown) }, nil},
		{"6% slow for a second", func(r *Result) { alter(r.Calls, settled+900*ms, time.Second, 16, slowDown) },
			[]string{"overload: a second's p95 was 301ms"}},
		{"one light client refused early", func(r *Result) { refuse(&r.Calls[0]) }, []string{"light clients were refused 1 times"}},
		{"back in 14 s", func(r *Result) { alter(r.Calls, Halved.To, 14*time.Second, 1, func(c *Call) { c.Limit-- }) }, nil},
		{"a relapse after 15 s", func(r *Result) { alter(r.Calls, Halved.To+recoverWithin, 50*ms, 1, func(c *Call) { c.Limit-- }) },
			[]string{"full limits were not back"}},
		{"no headers", func(r *Result) { alter(r.Calls, 0, Whole.To, 1, func(c *Call) { c.Limit = 0 }) },
			[]string{"no reply showed", "full limits were not back"}},
		{"a broken connection", func(r *Result) { r.Calls[0].Err = errors.New("reset") }, []string{"light-0's call at 0s got no reply"}},
		{"clean headers", func(r *Result) { r.Garbled = nil }, []string{"invalid UTF-8"}},
	} {
		t.Run(test.name, func(t *testing.T) {
			r := flawless()
			test.spoil(&r)
			expect(t, r.Judge(), test.want...)
		})
	}
}

func TestJudgeDeclared(t *testing.T) {
	run := func(vital, heavy int) DeclaredResult {
		r := DeclaredResult{Capacity: 200, Vital: float64(vital) / 200, Calls: steady(Heavy, heavy, declaredWhole, 0)}
		if vital > 0 {
			r.Calls = append(r.Calls, steady(Vital, vital, declaredWhole, 0)...)
		}
		return r
	}
	expect(t, run(0, 182).Judge())
	expect(t, run(0, 218).Judge())
	expect(t, run(0, 178).Judge(), "admissions strayed")
	expect(t, run(0, 222).Judge(), "admissions strayed")
	expect(t, run(140, 60).Judge())
	expect(t, run(140, 600).Judge(), "admissions strayed")

	gap := run(0, 200)
	alter(gap.Calls, 3940*ms, 120*ms, 1, refuse)
	expect(t, gap.Judge(), "admissions strayed 12.0%")
	loss := run(140, 60)
	refuse(&loss.Calls[len(loss.Calls)-1])
	expect(t, loss.Judge(), "1 high-priority")
}
