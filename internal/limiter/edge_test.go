package limiter_test

import (
	"strings"
	"testing"
	"time"

	"extauthz/internal/limiter"
)

func TestOnlyAFixedWindowAdmitsTwiceItsLimitAroundAMinutesEdge(t *testing.T) {
	for setting, atOnePast := range map[string]string{"": "n", "algorithm: fixed_window\n": "y"} {
		l := start(t, setting+"descriptors:\n"+perMinute("k", 10, ""), limiter.Options{})
		l.now = l.now.Truncate(time.Minute).Add(59 * time.Second)
		l.want(strings.Repeat("y", 10), of("k=a"))
		l.wait(2 * time.Second)
		l.want(strings.Repeat(atOnePast, 10), of("k=a"))
	}
}
