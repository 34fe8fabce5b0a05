package main

import (
	"fmt"
	"time"
)

// scenario is one row of the table.
type scenario struct {
	name     string // picks it on the command line, and is its descriptor key
	promises string
	title    string
	limit    limit
	traffic  traffic
	judge    judge
	// fault, if set, is in force while the traffic runs.
	fault fault
	// together makes the runs at the same time, each on its own key, so that long
	// ones fit. They then share one count of late decisions.
	together bool
}

func (s scenario) String() string { return s.name }

func scenarios() []scenario {
	const second, minute = time.Second, time.Minute
	list := []scenario{
		{
			name: "span", promises: "1", title: "One call, a pause, then tenfold", limit: sliding(100, second),
			traffic: inTurn(oneCall, pause(700*time.Millisecond), paced(10, 1300*time.Millisecond, evenly)),
			judge:   mostInSpan,
		},
		{
			name: "paced-95-1", promises: "1", title: "Even 95%", limit: sliding(1, 2*second),
			traffic: paced(0.95, 5*second, evenly), judge: noneRefused, together: true,
		},
		{
			name: "paced-95-100", promises: "1", title: "Even 95%", limit: sliding(100, 2*second),
			traffic: paced(0.95, 5*second, evenly), judge: noneRefused, together: true,
		},
	}
	for _, shape := range []scenario{
		{name: "even", promises: "2, 3", title: "even", traffic: burst(evenly)},
		{name: "staggered", promises: "2, 3", title: "staggered", traffic: staggeredBurst},
		{name: "one-node", promises: "2, 4", title: "on one node", traffic: burst(firstOnly)},
	} {
		for _, amount := range []int{1, 5, 100, 1000} {
			list = append(list, scenario{
				name: fmt.Sprintf("burst-%s-%d", shape.name, amount), promises: shape.promises,
				title: "Tenfold burst, " + shape.title, limit: sliding(amount, minute),
				traffic: shape.traffic, judge: exact,
			})
		}
	}
	return append(list, []scenario{
		{
			name: "overload", promises: "2, 3", title: "Steady tenfold, 5 windows", limit: sliding(100, second),
			traffic: paced(10, 5*second, evenly), judge: withinTwoPercent(5), together: true,
		},
		{
			// It refills too slowly to gain a token during the burst.
			name: "bucket-burst", promises: "2, 3", title: "Token bucket, tenfold burst", limit: bucket(100, time.Hour),
			traffic: burst(evenly), judge: exact,
		},
		{
			name: "bucket-overload", promises: "2, 3", title: "Token bucket, steady tenfold for 4 s", limit: bucket(100, second),
			traffic: paced(10, 4*second, evenly), judge: withinTwoPercent(1 + 4), together: true,
		},
		{
			name: "fixed-burst", promises: "2, 3", title: "Fixed window, tenfold burst", limit: fixed(100, 24*time.Hour),
			traffic: burst(evenly), judge: exact,
		},
		{
			// From the middle of a window it touches four, where a sliding one would admit three.
			name: "fixed-overload", promises: "2, 3", title: "Fixed window, steady tenfold over 4 windows", limit: fixed(100, second),
			traffic: inTurn(untilMidWindow, paced(10, 3*second, evenly)), judge: withinTwoPercent(4), together: true,
		},
		{
			name: "leaky-burst", promises: "2, 3", title: "Leaky bucket of 10 places, tenfold burst", limit: queue(10, second),
			traffic: burst(evenly), judge: evenlySpaced,
		},
		{
			name: "leaky-overload", promises: "2, 3", title: "Leaky bucket of 100 places, steady tenfold for 3 s", limit: queue(100, second),
			traffic: paced(10, 3*second, evenly), judge: withinTwoPercent(1 + 3), together: true,
		},
		{
			name: "concurrent-crowd", promises: "2", title: "40 callers, 25 calls each", limit: concurrent(4),
			traffic: callers(tenfold, 25), judge: mostInFlight,
		},
		{
			name: "concurrent-enough", promises: "3", title: "4 callers, 100 calls each", limit: concurrent(4),
			traffic: callers(1, 100), judge: noneRefused,
		},
		{
			name: "count-denied", promises: "2", title: "`count_denied`, steady tenfold, 3 windows", limit: sliding(100, second).countingDenied(),
			traffic: paced(10, 3*second, evenly), judge: withinTwoPercent(1), together: true,
		},
		{
			name: "group", promises: "2, 3", title: "Group of 10, tenfold burst", limit: sliding(100, minute).sharedBy(10),
			traffic: burst(evenly), judge: exact,
		},
		{
			name: "many-keys", promises: "2, 3", title: "Tenfold burst on 500 keys", limit: sliding(5, minute),
			traffic: burstOnKeys(500), judge: withinTwoPercent(500),
		},
		{
			name: "skewed-90", promises: "3, 4", title: "Even 90%, nine in ten on one node", limit: sliding(500, second),
			traffic: paced(0.9, 4*second, nineInTen), judge: noneRefused, together: true,
		},
		{
			name: "latency", promises: "5", title: "Tenfold, through the limit", limit: sliding(100, second),
			traffic: paced(10, 200*time.Millisecond, evenly), judge: answered(envoyTimeout),
		},
		{
			name: "frozen", promises: "5", title: "NATS just frozen", limit: sliding(100, second),
			traffic: paced(10, 200*time.Millisecond, firstOnly), judge: keepsToShare(envoyTimeout), fault: freeze,
		},
		{
			name: "silent", promises: "5", title: "NATS frozen, peers silent", limit: sliding(100, second),
			traffic: paced(10, 200*time.Millisecond, firstOnly), judge: keepsToShare(longestWait), fault: silence,
			together: true,
		},
	}...)
}
