package main

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"extauthz/tools/load"
)

const (
	longestWait  = 10 * time.Millisecond // the most that a node waits for peers
	envoyTimeout = 20 * time.Millisecond // the default of Envoy's filter
)

// cell is a scenario's result on one cluster.
type cell struct {
	text string
	miss error
}

func (c cell) String() string {
	if c.miss != nil {
		return "**" + c.text + " MISS**"
	}
	return c.text
}

// judge holds a scenario's runs to a mark.
type judge struct {
	figure string // what the cell shows
	decide func(l limit, nodes int, runs []outcome) cell
}

// assess adds what every scenario demands: Envoy would let a failed call through.
func assess(s scenario, nodes int, runs []outcome) cell {
	c := s.judge.decide(s.limit, nodes, runs)
	for i, run := range runs {
		if run.err != nil {
			c.miss = errors.Join(c.miss, fmt.Errorf("run %d: %d calls failed: %w", i+1, run.failed, run.err))
		}
	}
	return c
}

var (
	exact = judge{"admitted (on time)", func(l limit, nodes int, runs []outcome) cell {
		return exactUnlessLate(l, nodes, runs, admitted)
	}}
	mostInSpan = judge{"most in any window (on time)", func(l limit, nodes int, runs []outcome) cell {
		return exactUnlessLate(l, nodes, runs, func(o outcome) int { return busiestSpan(o.admitted, l.window) })
	}}
	mostInFlight = judge{"most in flight (on time)", func(l limit, nodes int, runs []outcome) cell {
		return exactUnlessLate(l, nodes, runs, func(o outcome) int { return o.mostHeld })
	}}
	evenlySpaced = judge{"admitted (on time), gap between replies", func(l limit, nodes int, runs []outcome) cell {
		return both(exact.decide(l, nodes, runs), spacing(l.gap(), runs))
	}}
	noneRefused = judge{"refused", func(_ limit, _ int, runs []outcome) cell {
		return between(0, 0, runs, func(o outcome) int { return o.refused })
	}}
)

func admitted(o outcome) int { return len(o.admitted) }

// exactUnlessLate wants exactly the limit in each run that had no late decision,
// five such runs in seven, and the others within a tenth of the limit plus N.
func exactUnlessLate(l limit, nodes int, runs []outcome, count func(outcome) int) cell {
	slack := l.amount/10 + nodes
	c := between(l.amount-slack, l.amount+slack, runs, count)
	onTime := 0
	for i, run := range runs {
		if run.late > 0 {
			continue
		}
		onTime++
		if got := count(run); got != l.amount {
			c.miss = errors.Join(c.miss, fmt.Errorf("run %d: %d with no late decision, want %d", i+1, got, l.amount))
		}
	}
	if onTime*7 < len(runs)*5 {
		c.miss = errors.Join(c.miss, fmt.Errorf("%d of %d runs had no late decision, want five in seven", onTime, len(runs)))
	}
	c.text += fmt.Sprintf(" (%d)", onTime)
	return c
}

// withinTwoPercent wants the limit to be admitted so many times over.
func withinTwoPercent(times int) judge {
	return judge{fmt.Sprintf("admitted, of %d × limit", times), func(l limit, _ int, runs []outcome) cell {
		want := times * l.amount
		return between(want-want/50, want+want/50, runs, admitted)
	}}
}

// answered bounds the 99th percentile of latency, over all runs.
func answered(within time.Duration) judge {
	return judge{"p99", func(_ limit, _ int, runs []outcome) cell {
		var all load.Result
		for _, run := range runs {
			all.Latencies = append(all.Latencies, run.latencies...)
		}
		slices.Sort(all.Latencies)
		p99 := all.Quantile(0.99)
		c := cell{text: fmt.Sprintf("%.1f ms", p99.Seconds()*1000)}
		if p99 >= within {
			c.miss = fmt.Errorf("p99 of %s, want under %s", p99, within)
		}
		return c
	}}
}

// keepsToShare wants a node that is cut off to answer in time, and to admit
// its share of the limit, rounded up at most.
func keepsToShare(within time.Duration) judge {
	return judge{"admitted, p99", func(l limit, nodes int, runs []outcome) cell {
		share := between(l.amount/nodes, (l.amount+nodes-1)/nodes, runs, admitted)
		return both(share, answered(within).decide(l, nodes, runs))
	}}
}

func both(a, b cell) cell {
	return cell{text: a.text + ", " + b.text, miss: errors.Join(a.miss, b.miss)}
}

// spacing wants each gap between admissions within a quarter of the even one, in
// the runs that had no late decision.
func spacing(even time.Duration, runs []outcome) cell {
	var gaps []time.Duration
	for _, run := range runs {
		if run.late > 0 {
			continue
		}
		calls := slices.SortedFunc(slices.Values(run.admitted), func(a, b interval) int { return a.received.Compare(b.received) })
		for i := 1; i < len(calls); i++ {
			gaps = append(gaps, calls[i].received.Sub(calls[i-1].received))
		}
	}
	if len(gaps) == 0 {
		return cell{text: "none", miss: errors.New("no gap to measure")}
	}
	least, most := slices.Min(gaps), slices.Max(gaps)
	c := cell{text: fmt.Sprintf("%.0f–%.0f ms", least.Seconds()*1000, most.Seconds()*1000)}
	if max(even-least, most-even) > even/4 {
		c.miss = fmt.Errorf("gaps of %s to %s, want within a quarter of %s", least, most, even)
	}
	return c
}

// between shows the range of a count over the runs, and wants it inside bounds.
func between(low, high int, runs []outcome, count func(outcome) int) cell {
	counts := make([]int, len(runs))
	for i, run := range runs {
		counts[i] = count(run)
	}
	least, most := slices.Min(counts), slices.Max(counts)
	c := cell{text: fmt.Sprint(least)}
	if most > least {
		c.text += fmt.Sprintf("–%d", most)
	}
	if least < low || most > high {
		c.miss = fmt.Errorf("got %v, want %d to %d", counts, low, high)
	}
	return c
}

// busiestSpan returns the most calls that were both sent and answered inside one
// span of the window's length, and so were surely decided inside it.
func busiestSpan(calls []interval, window time.Duration) int {
	most := 0
	for _, first := range calls {
		end, n := first.sent.Add(window), 0
		for _, c := range calls {
			if !c.sent.Before(first.sent) && c.received.Before(end) {
				n++
			}
		}
		most = max(most, n)
	}
	return most
}
