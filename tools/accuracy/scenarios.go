package main

import (
	"fmt"
	"strings"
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

type limit struct {
	amount    int
	window    time.Duration
	algorithm string
}

func sliding(amount int, window time.Duration) limit {
	return limit{amount: amount, window: window, algorithm: "sliding_window"}
}

// bucket holds amount, and refills in window.
func bucket(amount int, window time.Duration) limit {
	return limit{amount: amount, window: window, algorithm: "token_bucket"}
}

func (l limit) String() string { return fmt.Sprintf("%d / %g s", l.amount, l.window.Seconds()) }

func (l limit) perSecond() float64 { return float64(l.amount) / l.window.Seconds() }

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

const domain = "accuracy"

// rulesFor gives each scenario a rule on its name.
func rulesFor(list []scenario) string {
	var b strings.Builder
	fmt.Fprintf(&b, "domain: %s\ndescriptors:\n", domain)
	for _, s := range list {
		fmt.Fprintf(&b, "  - key: %s\n    rate_limit: {unit: second, unit_multiplier: %d, requests_per_unit: %d, algorithm: %s}\n",
			s.name, s.limit.window/time.Second, s.limit.amount, s.limit.algorithm)
	}
	return b.String()
}
