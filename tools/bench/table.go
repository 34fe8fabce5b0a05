package main

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
)

func table(rows []*row) string {
	var b strings.Builder
	b.WriteString("| Traffic | Server | CPU for a call, µs | × floor | Calls a second | p99, ms |\n")
	b.WriteString("|---|---|--:|--:|--:|--:|\n")
	for _, r := range rows {
		ratio := "1"
		if r == r.floor && !r.headline {
			continue
		}
		if r != r.floor {
			ratio = spread(r.ratios(), 2)
		}
		fmt.Fprintf(&b, "| %s | %s | %s | %s | %.0f | %s |\n",
			r.width, r.name, spread(r.micros, 1), ratio, median(r.perSecond), spread(r.p99Millis, 2))
	}
	return b.String()
}

func method(o options) string {
	return fmt.Sprintf("Median (range) of %d spells of %v, taken in turns, with all of a server's processes on one core. "+
		"CPU is with %d calls in flight, and each ratio is to the floor's spell in the same turn. "+
		"p99 is at %.0f calls a second, from when each call was due. %s, %s/%s.\n",
		o.spells, o.length, o.inFlight, o.rate, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}

func judge(rows []*row, maxRatio float64) error {
	var misses []error
	for _, r := range rows {
		if ratio := median(r.ratios()); r.judged && ratio > maxRatio {
			misses = append(misses, fmt.Errorf("%s: %s takes %.2f times the floor's CPU, want at most %v",
				r.width, r.name, ratio, maxRatio))
		}
	}
	return errors.Join(misses...)
}

func (r *row) ratios() []float64 {
	ratios := make([]float64, len(r.micros))
	for i := range ratios {
		ratios[i] = r.micros[i] / r.floor.micros[i]
	}
	return ratios
}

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
