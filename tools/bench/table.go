package main

import (
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"extauthz/tools/chart"
)

func table(rows []*row) string {
	var b strings.Builder
	b.WriteString("| Traffic | Server | CPU for a call, µs | × floor | Calls a second | p99, ms |\n")
	b.WriteString("|---|---|--:|--:|--:|--:|\n")
	for _, r := range rows {
		ratio := "1"
		if r == r.floor && !r.width.ownFloor {
			continue
		}
		if r != r.floor {
			ratio = spread(r.ratios(), 2)
		}
		fmt.Fprintf(&b, "| %s | %s | %s | %s | %s | %s |\n",
			r.width.name, r.name, spread(r.micros, 1), ratio, grouped(median(r.perSecond)), spread(r.p99Millis, 2))
	}
	return b.String()
}

// gossipCost compares each cluster with the same nodes apart, which follow it.
func gossipCost(rows []*row) (text string) {
	for i, r := range rows {
		if r.width.apart && r.kind == nodeKind && r.shares {
			text += fmt.Sprintf("A cluster takes %s times the CPU of nodes that share nothing, turn by turn.\n", spread(r.ratiosTo(rows[i+1]), 2))
		}
	}
	return text
}

func method(o options) string {
	return fmt.Sprintf("Median (range) of %d turns, with all of a server's processes on one core, after a warm-up of %v. "+
		"CPU is over %v with %d calls in flight, and each ratio is to the floor in the same turn. "+
		"p99 is at %.0f calls a second, from when each call was due. %s, %s/%s.\n",
		o.turns, o.warmUp, o.length, o.inFlight, o.rate, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}

// bars plots the clusters of three that were timed, beside the floor.
func bars(rows []*row) []chart.Bars {
	panels := []chart.Bars{{Title: "Thousands of decisions for a second of CPU", Digits: 0}, {Title: "p99 at a fixed rate, ms", Digits: 2}}
	for _, r := range rows {
		if r.width.id == widths()[0].id && (r == r.floor || r.shares && r.size == 3) {
			for i, value := range []float64{1e3 / median(r.micros), median(r.p99Millis)} {
				panels[i].Bars = append(panels[i].Bars, chart.Bar{Name: r.name, Value: value, Ours: r.kind == nodeKind})
			}
		}
	}
	return panels
}

func judge(rows []*row, maxRatio float64) error {
	var misses []error
	for _, r := range rows {
		if ratio := median(r.ratios()); r.width.judged && r.kind == nodeKind && r.size == 1 && ratio > maxRatio {
			misses = append(misses, fmt.Errorf("%s: %s takes %.2f times the floor's CPU, want at most %v",
				r.width.name, r.name, ratio, maxRatio))
		}
	}
	return errors.Join(misses...)
}

func (r *row) ratios() []float64 { return r.ratiosTo(r.floor) }

func (r *row) ratiosTo(other *row) []float64 {
	ratios := make([]float64, len(r.micros))
	for i := range ratios {
		ratios[i] = r.micros[i] / other.micros[i]
	}
	return ratios
}

func grouped(n float64) string { return humanize.Comma(int64(math.Round(n))) }

func spread(values []float64, digits int) string {
	if len(values) == 0 {
		return ""
	}
	return fmt.Sprintf("%.*f (%.*f–%.*f)", digits, median(values), digits, slices.Min(values), digits, slices.Max(values))
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
