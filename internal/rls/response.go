package rls

import (
	"math"
	"strconv"
	"strings"
	"time"
	"unicode"

	"google.golang.org/protobuf/encoding/protowire"

	"extauthz/internal/limiter"
	"extauthz/internal/meter"
	"extauthz/internal/wire"
)

// The field numbers of RateLimitResponse and the messages in it.
const (
	responseCode     = 1
	responseStatus   = 2
	responseHeader   = 3
	responseBody     = 5
	responseMetadata = 6

	statusCode      = 1
	statusLimit     = 2
	statusRemaining = 3
	statusReset     = 4

	limitAmount     = 1
	limitUnit       = 2
	limitName       = 3
	limitMultiplier = 4

	headerName  = 1
	headerValue = 2

	codeOK        = 1
	codeOverLimit = 2
)

func appendVerdict(b []byte, v *limiter.Verdict, style HeaderStyle) []byte {
	b = wire.AppendUint(b, responseCode, code(v.Refused))
	for i := range v.Statuses {
		b = appendStatus(b, &v.Statuses[i])
	}
	var room [maxHeaders]header
	for _, h := range style.headers(room[:0], v) {
		b = appendHeader(b, responseHeader, h)
	}
	return b
}

// appendFault refuses a call that was not decided.
func appendFault(b []byte, f fault) []byte {
	return wire.AppendBytes(wire.AppendUint(b, responseCode, codeOverLimit), responseBody, f.explain()+"\n")
}

func appendStatus(b []byte, s *limiter.Status) []byte {
	b, start := wire.Begin(b, responseStatus)
	b = wire.AppendUint(b, statusCode, code(s.Kind == limiter.Limited && s.Over))
	switch s.Kind {
	case limiter.Unmatched:
	case limiter.Unlimited:
		b = wire.AppendUint(b, statusRemaining, math.MaxUint32)
	case limiter.Limited:
		b = appendLimit(b, s)
		b = wire.AppendUint(b, statusRemaining, clamp(s.Remaining))
		b = appendWrapped(b, statusReset, seconds(s.Reset))
	}
	return wire.End(b, start)
}

func appendLimit(b []byte, s *limiter.Status) []byte {
	var period meter.Period
	if !s.Concurrent {
		period = plainest(s.Period)
	}
	b, start := wire.Begin(b, statusLimit)
	b = wire.AppendUint(b, limitAmount, clamp(s.Amount))
	b = wire.AppendUint(b, limitUnit, uint64(period.Unit))
	if s.Name != "" {
		b = wire.AppendBytes(b, limitName, printable(s.Name))
	}
	if period.Count > 1 {
		b = appendWrapped(b, limitMultiplier, uint64(period.Count))
	}
	return wire.End(b, start)
}

func appendHeader(b []byte, number protowire.Number, h header) []byte {
	b, start := wire.Begin(b, number)
	b, value := wire.Begin(wire.AppendBytes(b, headerName, h.name), headerValue)
	return wire.End(wire.End(strconv.AppendUint(b, h.value, 10), value), start)
}

// plainest spells p as one unit where it can: 60 seconds are a minute. An Envoy
// that ignores unit_multiplier then still shows the right window. For any other
// period it shows too short a "w=" in headers of its own making, beside the
// right limit, remaining and reset.
func plainest(p meter.Period) meter.Period {
	if p.Count <= 1 || !p.Valid() {
		return p
	}
	if p == (meter.Period{Count: 12, Unit: meter.Month}) {
		return meter.Period{Count: 1, Unit: meter.Year}
	}
	for _, unit := range [...]meter.Unit{meter.Minute, meter.Hour, meter.Day, meter.Week} {
		if one := (meter.Period{Count: 1, Unit: unit}); one.Duration() == p.Duration() {
			return one
		}
	}
	return p
}

// printable makes a limit's name fit for the header into which Envoy copies it
// unchecked. Map also replaces invalid UTF-8, for which Envoy would drop the reply.
func printable(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, name)
}

func code(over bool) uint64 {
	if over {
		return codeOverLimit
	}
	return codeOK
}

func clamp(amount uint64) uint64 { return min(amount, math.MaxUint32) }

// seconds rounds up. Envoy truncates, which would send clients back too soon.
func seconds(d time.Duration) uint64 {
	if d <= 0 {
		return 0
	}
	return (uint64(d)-1)/uint64(time.Second) + 1
}
