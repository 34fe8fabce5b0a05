package main

import (
	"log/slog"
	"time"

	"extauthz/internal/limiter"
)

func (s *server) leases() limiter.LeaseStats { return s.limiter.Leases(s.node.At(time.Now())) }

// logUnreleased writes a line when leases begin to only expire, and returns the new state.
func logUnreleased(log *slog.Logger, before, after bool) bool {
	if after && !before {
		log.Warn("slots of concurrent limits only ever expire, so callers are refused too soon: " +
			"Envoy does not report the end of streams; run `extauthz generate` again and apply its output")
	}
	return after
}
