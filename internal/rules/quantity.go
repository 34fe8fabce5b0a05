package rules

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

// percentage reads 0% to 100% as a ratio. The sign is required, because 0.5
// could mean a half or half a percent.
func (p *parser) percentage(kv pair) (float64, bool) {
	digits, signed := strings.CutSuffix(kv.value.Value, "%")
	value, err := strconv.ParseFloat(strings.TrimSpace(digits), 64)
	inRange := err == nil && value >= 0 && value <= 100
	switch {
	case inRange && signed:
		return value / 100, true
	case inRange && value > 0 && value <= 1:
		p.invalid(kv, fmt.Sprintf("want a percentage with its sign: did you mean %s or %s?", percent(value), percent(value/100)))
	case inRange:
		p.invalid(kv, fmt.Sprintf("want a percentage with its sign: did you mean %s?", percent(value/100)))
	default:
		p.invalid(kv, "want a percentage from 0% to 100%, such as 2.5%")
	}
	return 0, false
}

func percent(ratio float64) string { return fmt.Sprintf("%.10g%%", ratio*100) }

// duration reads a time from least to an hour.
func (p *parser) duration(kv pair, least time.Duration, example string) time.Duration {
	d, err := time.ParseDuration(strings.ToLower(kv.value.Value))
	if err != nil || d < least || d > time.Hour {
		p.invalid(kv, fmt.Sprintf("want a duration from %s to 1h, with its unit, such as %s", least, example))
	}
	return d
}

// target reads what a gauge is to stay under.
func (p *parser) target(n *yaml.Node) float64 {
	value, err := strconv.ParseFloat(strings.ReplaceAll(n.Value, "_", ""), 64)
	if err != nil || isQuoted(n) || !(value > 0) || math.IsInf(value, 0) {
		p.errorf(n, "the target is %s: want a number above 0, such as 0.8 or 500%s", found(n), unquoteHint(n))
	}
	return value
}
