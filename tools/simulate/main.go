// Simulate drives the real adaptive controller with simulated clients and
// backends. It prints a Markdown table, and can redraw the manual's plots.
package main

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"

	"extauthz/internal/rules"
	"extauthz/tools/chart"
)

func main() {
	seeds := flag.Uint64("seeds", 10, "runs of each scenario")
	plots := flag.String("plots", "", "an SVG `file` to draw the first runs in")
	flag.Parse()
	if *seeds == 0 || flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}

	var rows [][]chart.Panel
	fmt.Print("| Scenario | Median (worst) |\n|---|---|\n")
	for _, s := range scenarios() {
		var runs [][]figure
		for seed := range *seeds {
			r := s.play(seed)
			runs = append(runs, r.figures)
			if seed == 0 && s.plotted {
				rows = append(rows, panels(s.title, r))
			}
		}
		fmt.Printf("| %s | %s |\n", s.title, summary(runs))
	}
	if *plots != "" {
		if err := draw(*plots, rows); err != nil {
			fmt.Fprintln(os.Stderr, "simulate:", err)
			os.Exit(1)
		}
	}
}

func summary(runs [][]figure) string {
	var parts []string
	for i, f := range runs[0] {
		var values []float64
		for _, figures := range runs {
			values = append(values, figures[i].value)
		}
		if slices.Sort(values); strings.HasPrefix(f.name, "goodput") {
			slices.Reverse(values)
		}
		parts = append(parts, fmt.Sprintf("%s %.3g (%.3g)", f.name, values[len(values)/2], values[len(values)-1]))
	}
	return strings.Join(parts, "; ")
}

func panels(title string, r *run) []chart.Panel {
	const points = 100
	step := r.now / points
	line := func(name string, dashed bool, y func(from, to float64) float64) chart.Line {
		l := chart.Line{Name: name, Dashed: dashed}
		for i := range points {
			from := float64(i) * step
			l.X, l.Y = append(l.X, from+step/2), append(l.Y, y(from, from+step))
		}
		return l
	}
	sent := make([]float64, len(r.calls))
	for i, c := range r.calls {
		sent[i] = c.sent
	}
	rateOf := func(times []float64) func(from, to float64) float64 {
		return func(from, to float64) float64 { return rate(times, from, to) }
	}
	factor := func(from, _ float64) float64 { return r.trace[int(from*10)].Factors[rules.Normal] }
	return []chart.Panel{
		{Title: title, XLabel: "seconds", YLabel: "calls a second", Lines: []chart.Line{
			line("admitted", false, rateOf(r.admitted)), line("answered", false, rateOf(r.good)), line("offered", true, rateOf(sent)),
		}},
		{XLabel: "seconds", YLabel: "p95, seconds", LogY: true, Lines: []chart.Line{line("p95", false, r.p95)}},
		{XLabel: "seconds", YLabel: "factor", LogY: true, Lines: []chart.Line{line("factor", false, factor)}},
	}
}

func draw(path string, rows [][]chart.Panel) error {
	var svg bytes.Buffer
	if err := chart.SVG(&svg, rows); err != nil {
		return err
	}
	return os.WriteFile(path, svg.Bytes(), 0o644)
}
