package main

import (
	"fmt"
	"math"

	"extauthz/tools/chart"
	"extauthz/tools/overload"
)

// panels gives each guard a column: goodput, p95 and what the light clients lost.
func panels(columns []column) [][]chart.Panel {
	rows := make([][]chart.Panel, 3)
	for _, c := range columns {
		seconds := overload.Seconds(c.Calls, overload.Whole)
		line := func(name string, y func(overload.Second) float64) chart.Line {
			// The gaps at the ends give every panel the same time axis.
			l := chart.Line{Name: name, X: []float64{0}, Y: []float64{math.NaN()}}
			for _, s := range seconds {
				l.X, l.Y = append(l.X, (s.From+s.To).Seconds()/2), append(l.Y, y(s))
			}
			l.X, l.Y = append(l.X, overload.Whole.To.Seconds()), append(l.Y, math.NaN())
			return l
		}
		end, halves := overload.Whole.To.Seconds(), overload.Halved.From.Seconds()
		full, half, target := c.Capacity(overload.Surge), c.Capacity(overload.Halved), 1000*overload.Target.Seconds()
		answers := line("all answers", func(s overload.Second) float64 { return float64(s.Answered) })
		answers.Dashed = true

		rows[0] = append(rows[0], chart.Panel{Title: c.name, YLabel: "Answers a second", Lines: []chart.Line{
			{Name: "capacity", Dashed: true, X: []float64{0, halves, halves, end}, Y: []float64{full, full, half, half}},
			answers,
			line(fmt.Sprintf("goodput: within %v", overload.Bound), func(s overload.Second) float64 { return float64(s.Good) }),
		}})
		rows[1] = append(rows[1], chart.Panel{YLabel: "p95 latency, ms", LogY: true, Lines: []chart.Line{
			{Name: "target", Dashed: true, X: []float64{0, end}, Y: []float64{target, target}},
			line("", func(s overload.Second) float64 { return 1000 * s.P95.Seconds() }),
		}})
		rows[2] = append(rows[2], chart.Panel{
			XLabel: fmt.Sprintf("Seconds (overload from %.0f to %.0f)", overload.Surge.From.Seconds(), overload.Halved.To.Seconds()),
			YLabel: "Light clients' calls, %",
			Lines: []chart.Line{
				line("timed out", func(s overload.Second) float64 { return percent(s.LightFailed, s.Light) }),
				line("refused", func(s overload.Second) float64 { return percent(s.LightRefused, s.Light) }),
			},
		})
	}
	return rows
}

func percent(part, whole int) float64 { return math.Round(100 * float64(part) / float64(whole)) }
