//go:build !clockfault

package sync

import (
	"time"

	"extauthz/internal/meter"
)

func (*clock) Wall(now time.Time) meter.Time { return meter.At(now) }
