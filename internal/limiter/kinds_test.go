package limiter_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"extauthz/internal/limiter"
	"extauthz/internal/meter"
)

func limit(keys string) string { return "descriptors: [{key: k, rate_limit: " + keys + "}]" }

func release(lease string) limiter.Descriptor { return of("extauthz.release=" + lease) }

func TestGroupsAndOverrides(t *testing.T) {
	l := start(t, `groups: {k: {acme: [a1, a2]}}
descriptors:
  - key: k
    rate_limit:
      - unit: hour
        requests_per_unit: 1
        overrides: [{group: acme, requests_per_unit: 3}, {value: b, requests_per_unit: 2, until: 2027-02-28T10:01:00Z}]
      - {unit: minute, requests_per_unit: 2, per_member: true}`, limiter.Options{})
	l.want("yyn", of("k=a1"))
	l.want("yn", of("k=a2"))
	l.want("yn", of("k=acme"))
	l.want("y", of("k=b"))
	l.wait(time.Minute)
	if v := l.want("n", of("k=b")); v.Tightest.Amount != 1 {
		t.Errorf("the limit is %d after the override, want 1", v.Tightest.Amount)
	}
}

func TestCountDeniedHoldsAClientUntilItSlowsDown(t *testing.T) {
	for _, algorithm := range []string{"sliding_window", "token_bucket", "leaky_bucket, max_delay: 1s"} {
		l := start(t, limit("{unit: minute, requests_per_unit: 5, count_denied: true, algorithm: "+algorithm+"}"), limiter.Options{})
		for range 10 {
			l.ask(of("k=a"))
		}
		var v *limiter.Verdict
		for range 300 {
			l.wait(time.Second)
			v = l.want("n", of("k=a"))
		}
		if v.RetryAfter > time.Minute+time.Second {
			t.Errorf("%s: told to wait %v, want at most a period", algorithm, v.RetryAfter)
		}
		l.wait(v.RetryAfter)
		l.want("y", of("k=a"))
	}
}

func TestForbiddenOutranksTooMany(t *testing.T) {
	l := start(t, limit("[{unit: second, requests_per_unit: 1}, {unit: day, requests_per_unit: 2, status: 403}]"), limiter.Options{})
	if l.want("yn", of("k=a")).Forbidden {
		t.Error("the short limit forbade a call")
	}
	l.wait(2 * time.Second)
	if !l.want("yn", of("k=a")).Forbidden {
		t.Error("a call past both limits was not forbidden")
	}
}

func TestCostsComeFromTheRequestAndTheResponse(t *testing.T) {
	l := start(t, "sources: {k: {from: header.k}}\n"+limit(`[
      {unit: hour, requests_per_unit: 4},
      {unit: hour, requests_per_unit: 10, cost: {from: query.n}},
      {unit: hour, requests_per_unit: 100, cost: {from: response_header.used}}]`), limiter.Options{})
	raw := func(entries string) limiter.Descriptor {
		d := of("extauthz.request=," + entries)
		d.Entries[0].Value = "header.k,path,response_header.used"
		return d
	}
	l.want("yn", raw("header.k=a,path=/?n=8"))
	l.want("yyn", raw("header.k=a,path=/?n=0"))
	l.want("y", raw("header.k=b,path=/"))
	l.ask(raw("extauthz.done=1,header.k=b,path=/,response_header.used=99"))
	if v := l.want("y", raw("header.k=b,path=/")); len(v.Statuses) != 1 || v.Statuses[0].Remaining != 1 {
		t.Errorf("statuses %+v, want one with 1 token left", v.Statuses)
	}
	l.ask(raw("extauthz.done=1,header.k=b,path=/,response_header.used=50"))
	l.want("n", raw("header.k=b,path=/"))
	if v := l.want("y", of("extauthz.request=header.k,header.k=c")); !slices.Equal(v.Missing, []string{"path"}) {
		t.Errorf("missing inputs %q, want path", v.Missing)
	}
}

func TestALeaseFreesOnlyItsOwnSlots(t *testing.T) {
	l := start(t, limit("{concurrent: 2, lease: 10s}"), limiter.Options{})
	first := string(l.want("y", of("k=a"), of("k=a"), of("k=b")).Lease)
	l.want("y", of("k=a"))
	if v := l.want("n", of("k=a")); v.RetryAfter != time.Second || len(v.Lease) > 0 {
		t.Errorf("refused with %+v, want a wait of 1s and no lease", v)
	}
	for _, lease := range []string{first, first, "", "junk", strings.Repeat("A", 76), first[:40]} {
		l.ask(release(lease))
		l.ask(hits(5, "k=a"))
	}
	l.want("yn", of("k=a"))
	l.want("yyn", of("k=b"))
	l.ask(release(first))
	l.want("n", of("k=a"))
	if l.Leases(meter.At(l.now)).Unreleased {
		t.Error("leases were reported before any expired")
	}
	l.wait(11 * time.Second)
	if s := l.Leases(meter.At(l.now)); s != (limiter.LeaseStats{Granted: 6, Released: 2, Unreleased: true}) {
		t.Errorf("lease stats %+v", s)
	}
	l.want("y", of("k=a"))
	l.Abandon(meter.At(l.now), &l.call)
	l.want("yyn", of("k=a"))
}

func TestAQueueEndsBeforeTheCallersDeadline(t *testing.T) {
	l := start(t, limit("{unit: second, requests_per_unit: 10, algorithm: leaky_bucket}"), limiter.Options{})
	l.want("yyy", of("k=a"))
	call := limiter.Call{Request: l.call.Request}
	call.Request.Deadline = meter.At(l.now.Add(320 * time.Millisecond))
	l.Prepare(meter.At(l.now), &call)
	if l.Try(meter.At(l.now), &call, limiter.Basis{}); !call.Verdict.Refused {
		t.Errorf("queued for %v with 320ms to go", call.Verdict.Delay)
	}
	if v := l.want("yyyyyyyyn", of("k=a")); v.RetryAfter != 100*time.Millisecond {
		t.Errorf("told to wait %v, want 100ms", v.RetryAfter)
	}
}

// The model is a list of the callers who are waiting, served one each interval.
func TestALeakyBucketFollowsItsModel(t *testing.T) {
	const interval, longest = 100 * time.Millisecond, 450 * time.Millisecond
	rapid.Check(t, func(rt *rapid.T) {
		l := start(t, limit("{unit: second, requests_per_unit: 10, algorithm: leaky_bucket, max_delay: 450ms}"), limiter.Options{})
		var waiting []*limiter.Call
		// next is when the first of them goes.
		var next time.Time
		for range rapid.IntRange(1, 80).Draw(rt, "steps") {
			l.wait(time.Duration(rapid.IntRange(0, 12).Draw(rt, "pause")) * 10 * time.Millisecond)
			l.wait(time.Microsecond)
			for len(waiting) > 0 && next.Before(l.now) {
				waiting, next = waiting[1:], next.Add(interval)
			}
			if len(waiting) > 0 && rapid.IntRange(0, 3).Draw(rt, "leave") == 0 {
				i := rapid.IntRange(0, len(waiting)-1).Draw(rt, "who")
				l.Abandon(meter.At(l.now), waiting[i])
				waiting = slices.Delete(waiting, i, i+1)
			} else {
				call := &limiter.Call{Request: limiter.Request{Domain: "d", Descriptors: []limiter.Descriptor{of("k=a")}}}
				l.Prepare(meter.At(l.now), call)
				l.Try(meter.At(l.now), call, limiter.Basis{})
				wait := max(next.Add(time.Duration(len(waiting))*interval).Sub(l.now), 0)
				if call.Verdict.Refused != (wait > longest) {
					rt.Fatalf("refused is %v for a wait of %v", call.Verdict.Refused, wait)
				}
				if wait == 0 {
					next = l.now.Add(interval)
				} else if wait <= longest {
					waiting = append(waiting, call)
				}
			}
			for i, call := range waiting {
				if off := call.Place().Turn().Sub(meter.At(next.Add(time.Duration(i) * interval))); off.Abs() > 100 {
					rt.Fatalf("caller %d of %d is %v off its turn", i, len(waiting), off)
				}
			}
		}
	})
}
