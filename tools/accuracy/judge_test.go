package main

import (
	"errors"
	"slices"
	"testing"
	"time"
)

func runsOf(n, admitted, late int) []outcome {
	return slices.Repeat([]outcome{{admitted: make([]interval, admitted), late: late}}, n)
}

func TestMarks(t *testing.T) {
	slow := []outcome{{admitted: make([]interval, 34), latencies: []time.Duration{25 * time.Millisecond}}}
	for _, tc := range []struct {
		name  string
		judge judge
		runs  []outcome
		want  string
	}{
		{"exact", exact, runsOf(7, 100, 0), "100 (7)"},
		{"one over, on time", exact, append(runsOf(6, 100, 0), runsOf(1, 101, 0)...), "**100–101 (7) MISS**"},
		{"one under, on time", exact, append(runsOf(6, 100, 0), runsOf(1, 99, 0)...), "**99–100 (7) MISS**"},
		{"two late runs", exact, append(runsOf(5, 100, 0), runsOf(2, 113, 1)...), "100–113 (5)"},
		{"three late runs", exact, append(runsOf(4, 100, 0), runsOf(3, 100, 1)...), "**100 (4) MISS**"},
		{"late and far over", exact, append(runsOf(6, 100, 0), runsOf(1, 114, 1)...), "**100–114 (6) MISS**"},
		{"2% off", withinTwoPercent(5), append(runsOf(1, 490, 0), runsOf(1, 510, 9)...), "490–510"},
		{"past 2%", withinTwoPercent(5), runsOf(1, 511, 9), "**511 MISS**"},
		{"a refusal", noneRefused, []outcome{{}, {refused: 1}}, "**0–1 MISS**"},
		{"a failed call", noneRefused, []outcome{{failed: 1, err: errors.New("reset")}}, "**0 MISS**"},
		{"slow", keepsToShare(envoyTimeout), slow, "**34, 25.0 ms MISS**"},
		{"every slot in use", mostInFlight, []outcome{{mostHeld: 100}}, "100 (1)"},
		{"a slot too many", mostInFlight, []outcome{{mostHeld: 101}}, "**101 (1) MISS**"},
		{"past its share", keepsToShare(envoyTimeout), runsOf(1, 35, 1), "**35, 0.0 ms MISS**"},
	} {
		s := scenario{limit: sliding(100, time.Second), judge: tc.judge}
		if got := assess(s, 3, tc.runs).String(); got != tc.want {
			t.Errorf("%s: got %q, want %q", tc.name, got, tc.want)
		}
	}
}

func TestBusiestSpanCrossesWindowEdges(t *testing.T) {
	call := func(sent, received int64) interval { return interval{time.UnixMilli(sent), time.UnixMilli(received)} }
	// The last call may have been decided after the span that holds the other three.
	calls := []interval{call(0, 1), call(990, 991), call(1010, 1011), call(1900, 1901), call(1980, 2020)}
	if got := busiestSpan(calls, time.Second); got != 3 {
		t.Errorf("got %d, want 3", got)
	}
}

func TestSpacing(t *testing.T) {
	for want, replies := range map[string][]int64{
		"90–110 ms":           {200, 0, 110},
		"**0–100 ms MISS**":   {0, 100, 100},
		"**100–130 ms MISS**": {0, 100, 230},
		"**none MISS**":       {0},
	} {
		var run outcome
		for _, at := range replies {
			run.admitted = append(run.admitted, interval{received: time.UnixMilli(at)})
		}
		if got := spacing(100*time.Millisecond, []outcome{run}).String(); got != want {
			t.Errorf("replies at %v ms: got %q, want %q", replies, got, want)
		}
	}
}
