//go:build clockfault

package sync

import (
	"os"
	"time"

	"extauthz/internal/meter"
)

// Wall is wrong by the duration in the file that CLOCK_FAULT names. Fault tests are
// built with it, since a process cannot be given a wall clock of its own.
func (*clock) Wall(now time.Time) meter.Time {
	text, _ := os.ReadFile(os.Getenv("CLOCK_FAULT"))
	fault, _ := time.ParseDuration(string(text))
	return meter.At(now).Add(fault)
}
