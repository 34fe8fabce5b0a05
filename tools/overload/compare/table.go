package main

import (
	"fmt"
	"runtime"
	"strings"

	"extauthz/tools/overload"
)

func table(columns []column) string {
	var b strings.Builder
	row := func(title string, cell func(column) string) {
		fmt.Fprintf(&b, "| %s |", title)
		for _, c := range columns {
			fmt.Fprintf(&b, " %s |", cell(c))
		}
		fmt.Fprintln(&b)
	}
	settled := func(title, format string, figure func(overload.Figures) float64) {
		row(title, func(c column) string {
			return fmt.Sprintf(format+" / "+format, figure(c.Settled(overload.Surge)), figure(c.Settled(overload.Halved)))
		})
	}
	light := func(title string, count func(overload.Second) int) {
		row(title, func(c column) string {
			var some, all int
			for _, s := range overload.Seconds(c.Calls, overload.Whole) {
				some, all = some+count(s), all+s.Light
			}
			return fmt.Sprintf("%d of %d", some, all)
		})
	}

	row("Overload / half capacity", func(c column) string { return c.name })
	row("---", func(column) string { return "---" })
	row("Capacity, calls a second", func(c column) string {
		return fmt.Sprintf("%.0f / %.0f", c.Capacity(overload.Surge), c.Capacity(overload.Halved))
	})
	settled("Lowest goodput", "%.0f%%", func(f overload.Figures) float64 { return 100 * f.Goodput })
	settled("Lowest throughput", "%.0f%%", func(f overload.Figures) float64 { return 100 * f.Throughput })
	settled("Admissions' distance from their mean", "%.0f%%", func(f overload.Figures) float64 { return 100 * f.Swing })
	settled("Highest p95 of a second", "%.0f ms", func(f overload.Figures) float64 { return 1000 * f.P95.Seconds() })
	light("Light clients' calls refused", func(s overload.Second) int { return s.LightRefused })
	light("Light clients' calls timed out", func(s overload.Second) int { return s.LightFailed })
	row("Full limits back after", func(c column) string {
		if back, reduced := c.Recovery(); reduced {
			return fmt.Sprintf("%.1f s", back.Seconds())
		}
		return "never reduced"
	})
	fmt.Fprintf(&b, `
One run each, with the clients and all servers on %d cores (%s/%s). Pairs of figures start %v into their phase.
Goodput is answers within %v and throughput is all answers, as shares of the measured capacity. These and
admissions are taken over any %v. Envoy gives up on a call after %v, and the backend then drops it from its
queue, so a queue that long is served only calls that are about to time out.
`, runtime.NumCPU(), runtime.GOOS, runtime.GOARCH, overload.SettleWithin, overload.Bound, overload.Window, overload.Timeout)
	for _, c := range columns {
		if c.Stalled() {
			fmt.Fprintf(&b, "The machine stalled under %s: %v.\n", c.name, c.Noise)
		}
	}
	return b.String()
}
