package main

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
)

// table lays out one column of cells for each cluster, in Markdown.
func table(o options, columns [][]cell) string {
	var b strings.Builder
	row := func(cells []string) { fmt.Fprintf(&b, "| %s |\n", strings.Join(cells, " | ")) }

	head := []string{"Promise", "Traffic", "Limit", "Figure"}
	for _, s := range o.setups {
		head = append(head, fmt.Sprintf("%d nodes, %s NATS", s.nodes, s.bus))
	}
	row(head)
	row(slices.Repeat([]string{"---"}, len(head)))
	for i, s := range o.scenarios {
		cells := []string{s.promises, s.title, s.limit.String(), s.judge.figure}
		if s.together {
			cells[1] += " †"
		}
		for _, column := range columns {
			cells = append(cells, column[i].String())
		}
		row(cells)
	}
	bursts := "is sent without waiting for replies"
	if o.inFlight > 0 {
		bursts = fmt.Sprintf("keeps %d calls in flight for each node", o.inFlight)
	}
	fmt.Fprintf(&b, `
Ranges over %d runs on fresh keys, with the client and all servers on %d cores (%s/%s).
"On time" counts the runs without a late decision. A failed call makes any cell a MISS.
A burst %s; staggered, each node's part starts %s after the last.
A caller keeps its slot for %s, and calls again without waiting for the answer to its release.
With embedded NATS, freezing it suspends all nodes but the one called. † The runs are simultaneous.
`, o.runs, runtime.NumCPU(), runtime.GOOS, runtime.GOARCH, bursts, stagger, callTime)
	return b.String()
}
