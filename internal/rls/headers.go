package rls

import "extauthz/internal/limiter"

// HeaderStyle names the headers that describe a call's tightest limit. Refusals
// carry Retry-After in every style.
type HeaderStyle string

// The styles. The zero value means XRateLimit.
const (
	// XRateLimit sends X-RateLimit-Limit, -Remaining and -Reset.
	XRateLimit HeaderStyle = "x-ratelimit"
	// RateLimit sends RateLimit-Limit, -Remaining and -Reset.
	RateLimit HeaderStyle = "ratelimit"
	// NoHeaders is for an Envoy that adds its own.
	NoHeaders HeaderStyle = "none"
)

const maxHeaders = 4

type header struct {
	name  string
	value uint64
}

// headers appends the headers that v's caller should see.
func (s HeaderStyle) headers(list []header, v *limiter.Verdict) []header {
	if t := &v.Tightest; t.Kind == limiter.Limited && s != NoHeaders {
		limit, remaining, reset := "x-ratelimit-limit", "x-ratelimit-remaining", "x-ratelimit-reset"
		if s == RateLimit {
			limit, remaining, reset = "ratelimit-limit", "ratelimit-remaining", "ratelimit-reset"
		}
		list = append(list,
			header{limit, clamp(t.Amount)}, header{remaining, clamp(t.Remaining)}, header{reset, seconds(t.Reset)})
	}
	if v.Refused && v.RetryAfter > 0 {
		list = append(list, header{"retry-after", seconds(v.RetryAfter)})
	}
	return list
}
