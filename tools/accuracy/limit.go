package main

import (
	"fmt"
	"strings"
	"time"
)

const domain = "accuracy"

type limit struct {
	amount  int
	window  time.Duration // zero when amount is calls in flight
	options string        // more of the rate_limit, in YAML
	members int           // values that are counted as one group
}

func sliding(amount int, window time.Duration) limit {
	return limit{amount: amount, window: window, options: "algorithm: sliding_window"}
}

func fixed(amount int, window time.Duration) limit {
	return limit{amount: amount, window: window, options: "algorithm: fixed_window"}
}

// bucket holds amount, and refills in window.
func bucket(amount int, window time.Duration) limit {
	return limit{amount: amount, window: window, options: "algorithm: token_bucket"}
}

// queue has room for a burst of amount, with a tenth of a place to spare.
func queue(amount int, window time.Duration) limit {
	l := limit{amount: amount, window: window}
	l.options = fmt.Sprintf("algorithm: leaky_bucket, max_delay: %s", window-l.gap()*9/10)
	return l
}

func concurrent(slots int) limit { return limit{amount: slots} }

func (l limit) countingDenied() limit {
	l.options += ", count_denied: true"
	return l
}

func (l limit) sharedBy(members int) limit {
	l.members = members
	return l
}

func (l limit) String() string {
	if l.window == 0 {
		return fmt.Sprintf("%d at a time", l.amount)
	}
	return fmt.Sprintf("%d / %g s", l.amount, l.window.Seconds())
}

func (l limit) perSecond() float64 { return float64(l.amount) / l.window.Seconds() }

// gap is the time between evenly spaced calls.
func (l limit) gap() time.Duration { return l.window / time.Duration(l.amount) }

func (l limit) yaml() string {
	if l.window == 0 {
		return fmt.Sprintf("{concurrent: %d}", l.amount)
	}
	return fmt.Sprintf("{unit: second, unit_multiplier: %d, requests_per_unit: %d, %s}", l.window/time.Second, l.amount, l.options)
}

// value names one of a run's keys.
func value(run, key int) string { return fmt.Sprintf("%d-%d", run, key) }

// rulesFor gives each scenario a rule on its name, and a group for each run if it wants one.
func rulesFor(list []scenario, runs int) string {
	var rules, groups strings.Builder
	for _, s := range list {
		fmt.Fprintf(&rules, "  - key: %s\n    rate_limit: %s\n", s.name, s.limit.yaml())
		if s.limit.members == 0 {
			continue
		}
		fmt.Fprintf(&groups, "  %s: {\n", s.name)
		for run := range runs {
			members := make([]string, s.limit.members)
			for i := range members {
				members[i] = value(run, i)
			}
			fmt.Fprintf(&groups, "    run-%d: [%s],\n", run, strings.Join(members, ", "))
		}
		groups.WriteString("  },\n")
	}
	return fmt.Sprintf("domain: %s\ngroups: {\n%s  }\ndescriptors:\n%s", domain, &groups, &rules)
}
