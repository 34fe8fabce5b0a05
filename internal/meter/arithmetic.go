package meter

import (
	"math"
	"math/bits"
)

// Costs come from callers and fill 64 bits, so sums saturate: a count that
// wrapped around would free its client.

// Sum returns a + b, or the largest number where that would overflow.
func Sum(a, b uint64) uint64 {
	if sum := a + b; sum >= a {
		return sum
	}
	return math.MaxUint64
}

// less returns a - b, or zero.
func less(a, b uint64) uint64 { return a - min(a, b) }

// scale returns a × num ÷ den, rounded down, and whether anything was cut off.
func scale(a, num, den uint64) (quotient uint64, inexact bool) {
	hi, lo := bits.Mul64(a, num)
	if hi >= den {
		return math.MaxUint64, false
	}
	quotient, remainder := bits.Div64(hi, lo, den)
	return quotient, remainder > 0
}

func scaleDown(a, num, den uint64) uint64 {
	quotient, _ := scale(a, num, den)
	return quotient
}

func scaleUp(a, num, den uint64) uint64 {
	quotient, inexact := scale(a, num, den)
	if inexact {
		return Sum(quotient, 1)
	}
	return quotient
}
