package adaptive

import (
	"math"
	"slices"

	"extauthz/internal/rules"
)

// The uses that octaves tell apart.
const (
	leastUse = 1e-12
	mostUse  = 1e6
)

// traffic is some calls, by priority. It adds up over nodes and over time, and
// its size does not depend on the number of keys.
type traffic [rules.Priorities]class

type class struct {
	Offered  float64 `json:",omitempty"`
	Admitted float64 `json:",omitempty"`
	// Floored counts the admitted calls whose floor was above the factor.
	Floored float64 `json:",omitempty"`
	// Limits sums, over the calls, how many like it a second their full limit allows.
	Limits  float64  `json:",omitempty"`
	Octaves []octave `json:",omitempty"`
}

// octave holds the calls whose keys used from 2^Power of their limit to twice that.
// A factor f admits f ÷ use of a key's calls, so f × Inverse of the octave's.
type octave struct {
	Power          int
	Calls, Inverse float64
}

func (c *class) offer(use, limit float64) {
	use = min(max(use, leastUse), mostUse)
	c.Offered++
	c.Limits += limit
	c.addOctave(octave{Power: math.Ilogb(use), Calls: 1, Inverse: 1 / use}, 1)
}

func (c *class) addOctave(o octave, weight float64) {
	i := slices.IndexFunc(c.Octaves, func(have octave) bool { return have.Power == o.Power })
	if i < 0 {
		i, c.Octaves = len(c.Octaves), append(c.Octaves, octave{Power: o.Power})
	}
	c.Octaves[i].Calls += weight * o.Calls
	c.Octaves[i].Inverse += weight * o.Inverse
}

func (t *traffic) add(more *traffic, weight float64) {
	for p := range t {
		c, from := &t[p], &more[p]
		c.Offered += weight * from.Offered
		c.Admitted += weight * from.Admitted
		c.Floored += weight * from.Floored
		c.Limits += weight * from.Limits
		for _, o := range from.Octaves {
			c.addOctave(o, weight)
		}
	}
}

func (t *traffic) offered() float64 { return t[0].Offered + t[1].Offered + t[2].Offered }

func (t *traffic) admitted() float64 { return t[0].Admitted + t[1].Admitted + t[2].Admitted }

// admits returns the calls that a factor would admit, and those of them that come
// from keys that it holds back.
func (c *class) admits(factor float64) (all, paced float64) {
	for _, o := range c.Octaves {
		if share := factor * o.Inverse; share < o.Calls {
			paced += share
		} else {
			all += o.Calls
		}
	}
	return all + paced, paced
}

// factorFor returns the factor that would admit so many calls, which must be more
// than none. If that is all of them, it leaves the heaviest key as much room to grow.
func (c *class) factorFor(calls float64) float64 {
	low, high := leastUse, leastUse
	for _, o := range c.Octaves {
		high = max(high, o.Calls/o.Inverse)
	}
	if calls >= c.Offered {
		return high * calls / c.Offered
	}
	for high > 1.001*low {
		middle := math.Sqrt(low * high)
		if all, _ := c.admits(middle); all < calls {
			low = middle
		} else {
			high = middle
		}
	}
	return high
}
