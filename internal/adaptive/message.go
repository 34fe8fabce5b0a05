package adaptive

import (
	"encoding/json"
	"math"
	"slices"

	"extauthz/internal/meter"
)

// message is what governors send each other, as JSON that grows by added fields.
// There are ten a second, so its cost matters less than its ease of change.
type message struct {
	From meter.NodeID
	// Reports and Controls are by the names of their loads.
	Reports  map[string]*report  `json:",omitempty"`
	Controls map[string]*control `json:",omitempty"`
}

func (g *Governor) publish(m *message) {
	if g.options.Publish == nil || len(m.Reports)+len(m.Controls) == 0 {
		return
	}
	if data, err := json.Marshal(m); err == nil {
		g.options.Publish(data)
	}
}

func within(value, low, high float64) bool { return value >= low && value <= high }

func isFactor(value float64) bool { return value > 0 && value <= 1 }

// valid keeps out the numbers that the arithmetic could not survive.
func (r *report) valid() bool {
	const most = 1e30
	counts := []float64{r.Admitted, r.Results.Calls, r.Results.Errors, r.Results.Lost}
	for _, c := range r.Traffic {
		counts = append(counts, c.Offered, c.Admitted, c.Floored, c.Limits)
		if len(c.Octaves) > 64 || c.Offered > 0 && (c.Limits == 0 || len(c.Octaves) == 0) || slices.ContainsFunc(c.Octaves, func(o octave) bool {
			return !within(o.Calls, 1, most) || !within(o.Calls/o.Inverse, leastUse/2, 2*mostUse) || o.Power < -64 || o.Power > 64
		}) {
			return false
		}
	}
	for _, s := range r.Samples {
		counts = append(counts, math.Abs(s[0]), s[1])
	}
	for _, reading := range r.Readings {
		counts = append(counts, math.Abs(reading.At))
	}
	return !slices.ContainsFunc(counts, func(n float64) bool { return !within(n, 0, most) }) &&
		(r.Pin.Until <= 0 || isFactor(r.Pin.Factor) && r.Pin.Until <= MaxPin.Seconds())
}

func (c *control) valid() bool {
	return isFactor(c.Factors[0]) && isFactor(c.Factors[1]) && isFactor(c.Factors[2]) &&
		within(c.Horizon, shortestHorizon, longestHorizon) && within(c.Interval, 0, longestHorizon) &&
		!slices.ContainsFunc(c.Slack[:], func(slack float64) bool { return !within(slack, 0, 2*longestHorizon) }) &&
		(c.State == Normal || c.Gain > 0)
}
