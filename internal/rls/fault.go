package rls

import (
	"fmt"

	"extauthz/internal/limiter"
)

// fault is why a call got no verdict from the limiter.
type fault uint8

const (
	noFault fault = iota
	tooLarge
	tooManyDescriptors
	tooManyEntries
	undecodable
	panicked
	noDomain
	noDescriptors
	badJSON
	// noAuthzDomain is the operator's doing, so its calls are allowed.
	noAuthzDomain
	faultKinds
)

// String returns the fault's name in Stats.
func (f fault) String() string {
	return [faultKinds]string{
		noFault:            "none",
		tooLarge:           "too_large",
		tooManyDescriptors: "too_many_descriptors",
		tooManyEntries:     "too_many_entries",
		undecodable:        "undecodable",
		panicked:           "panic",
		noDomain:           "no_domain",
		noDescriptors:      "no_descriptors",
		badJSON:            "bad_json",
		noAuthzDomain:      "no_authz_domain",
	}[f]
}

// isError reports whether the caller gets an error, as from
// envoyproxy/ratelimit. Envoy lets an error through, so these are only faults
// that no client of Envoy can cause. The others get a verdict.
func (f fault) isError() bool { return f == noDomain || f == noDescriptors || f == badJSON }

func (f fault) outcome() outcome {
	switch {
	case f == noFault || f == noAuthzDomain:
		return allowed
	case f.isError():
		return failed
	default:
		return refused
	}
}

func (f fault) explain() string {
	switch f {
	case tooLarge:
		return fmt.Sprintf("rate-limit call is larger than the limit of %d MiB", limiter.MaxCallBytes>>20)
	case tooManyDescriptors:
		return fmt.Sprintf("rate-limit call has more than the limit of %d descriptors", limiter.MaxDescriptors)
	case tooManyEntries:
		return fmt.Sprintf("rate-limit descriptor has more than the limit of %d entries", limiter.MaxEntries)
	case undecodable:
		return "rate-limit call is not valid protobuf"
	case noDomain:
		return "rate-limit call has no domain"
	case noDescriptors:
		return "rate-limit call has no descriptors"
	case badJSON:
		return "rate-limit call is not a RateLimitRequest in JSON"
	default:
		return "rate-limit service failed to decide the call"
	}
}
