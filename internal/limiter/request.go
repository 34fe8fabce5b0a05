package limiter

import (
	"time"

	"extauthz/internal/meter"
	"extauthz/internal/rules"
)

// The most that one call may hold. A door refuses a call past them, since an
// error would let it through.
const (
	MaxCallBytes   = 4 << 20
	MaxDescriptors = 1024
	MaxEntries     = 64
)

// Request is one call, from any door. Its strings may hold any bytes.
type Request struct {
	Domain      string
	Descriptors []Descriptor
	// Hits is the price of the call. Zero means one.
	Hits uint64
	// Deadline is when the caller stops waiting for the verdict, or zero.
	Deadline meter.Time
}

// Descriptor names something to count.
type Descriptor struct {
	Entries []rules.Entry
	// Hits replaces the request's price when HasHits is set. Zero then looks
	// without spending.
	Hits    uint64
	HasHits bool
	// Refund gives the hits back in place of spending them.
	Refund bool
	// Override replaces the rules when HasOverride is set. One whose period is
	// not valid is counted as a fault, and the rules apply.
	Override    Override
	HasOverride bool
}

// Override is a limit that the caller supplies.
type Override struct {
	Amount uint64
	Period meter.Period
}

// Verdict is the answer to a Request.
type Verdict struct {
	Refused bool
	// Forbidden is set when the refusal is a 403.
	Forbidden bool
	// Oversized is set on a call that was refused for yielding too many descriptors.
	Oversized bool
	// Statuses has one element for each of the request's descriptors, in order.
	Statuses []Status
	// Descriptors is what the rules were matched against, once derived and normalised,
	// and Details has a status for each.
	Descriptors []Descriptor
	Details     []Status
	// Missing lists the inputs that the rules need and the proxy does not send.
	Missing []string
	// Delay is how long an admitted call queues before its verdict is given.
	Delay time.Duration
	// Lease is printable ASCII that frees the slots that the call took, or is empty.
	Lease []byte
	// Tightest is the enforced limit that reply headers describe. Its Kind is
	// Unmatched when the call met none.
	Tightest Status
	// RetryAfter is how long a refused caller should wait. It is zero when no
	// wait would help.
	RetryAfter time.Duration
	// Passed lists, in descriptor order, the matched rules that carry metadata
	// and had room for the call.
	Passed []*rules.Rule

	// Rules is the set that decided the call, and Domain is nil if the call named
	// none of its domains.
	Rules  *rules.Set
	Domain *rules.Domain
	// Shadowed is set when only Options.Shadow let the call through.
	Shadowed bool
	// BadOverride is set when an override was ignored.
	BadOverride bool
}

// Kind says what a descriptor met.
type Kind uint8

// The kinds of status.
const (
	// Unmatched covers unknown domains, rules without a limit and replaced rules.
	Unmatched Kind = iota
	Unlimited
	Limited
)

// Status describes a descriptor's tightest limit. The fields after Rule are
// set only when it is Limited.
type Status struct {
	Kind Kind
	// Rule is the one that the descriptor met. It is nil under an override.
	Rule *rules.Rule
	// Hits is what the descriptor asked to spend: zero for a look or a refund.
	Hits uint64
	// Shadowed is set when the limit has no room, and its rule is in shadow mode.
	Shadowed bool
	// Over is set when the limit has no room for the call, unless its rule is in
	// shadow mode.
	Over bool
	// Concurrent is set when Amount is calls in flight, and Period says nothing.
	Concurrent bool
	// Paced is set while the limit is reduced.
	Paced     bool
	Name      string
	Amount    uint64
	Period    meter.Period
	Remaining uint64
	// Reset is the time until more is allowed, not rounded.
	Reset time.Duration
}
