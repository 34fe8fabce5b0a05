// Package limiter makes the one decision behind every door: match, check,
// charge and describe.
//
// It never blocks. Prepare works out what a call touches, and Try either settles
// it or says that this node cannot be sure on its own. The caller then asks its
// peers, and tries again on a better Basis.
package limiter

import (
	"sync/atomic"
	"time"

	"extauthz/internal/adaptive"
	"extauthz/internal/counter"
	"extauthz/internal/meter"
	"extauthz/internal/rules"
	"extauthz/internal/source"
)

// Options configures a Limiter.
type Options struct {
	// Shadow counts and reports as usual, but refuses nothing.
	Shadow bool
	// Quota puts every rule in quota mode.
	Quota bool
	// Governor reduces adaptive limits, and is given each set of rules. Without one they never shrink.
	Governor *adaptive.Governor
}

// Limiter decides calls. It is safe for concurrent use.
type Limiter struct {
	table   *counter.Table
	options Options
	policy  atomic.Pointer[policy]
	lines   lines
	leases  leaseWatch
}

// policy is a set of rules, and the valves of its loads if there is a governor.
type policy struct {
	rules  *rules.Set
	valves []*adaptive.Valve
}

// New returns a Limiter that keeps its counts in table.
func New(table *counter.Table, set *rules.Set, options Options) *Limiter {
	l := &Limiter{table: table, options: options}
	l.SetRules(set)
	return l
}

// SetRules replaces the rules. Counts do not belong to rules, so they carry on.
func (l *Limiter) SetRules(set *rules.Set) {
	p := &policy{rules: set}
	if l.options.Governor != nil {
		p.valves = l.options.Governor.SetRules(set)
	}
	l.policy.Store(p)
}

// Rules returns the rules in force.
func (l *Limiter) Rules() *rules.Set { return l.policy.Load().rules }

// Table returns the table of counts.
func (l *Limiter) Table() *counter.Table { return l.table }

// Call is a request, its verdict, and the memory for getting from one to the
// other. Reusing a Call makes a decision allocate nothing.
type Call struct {
	Request Request
	Verdict Verdict

	// parts has one element for each of Verdict.Descriptors, and claims one for each of
	// txn.Refs.
	parts  []part
	checks []check
	claims []claim
	txn    counter.Txn
	policy *policy
	// adaptive is set if any check has a valve.
	adaptive bool
	offers   []offer

	// queues counts the claims on leaky buckets.
	queues int
	place  *Place
	// releases holds the slots that the call gives back, and taken those that it got.
	releases, taken []slot
	// wasFull is set once the call has had to wait for a slot.
	wasFull bool
	// side is for changes apart from the decision.
	side counter.Txn

	// reshaped is set when Verdict.Descriptors is derived, with an element of
	// origins for each.
	reshaped          bool
	derived           []Descriptor
	origins           []origin
	deriver           source.Deriver
	statuses, details []Status

	// overrides holds the limits that the caller supplied.
	overrides []rules.Limit
	name      counter.Name
	path      []*rules.Rule
	order     []int32
}

// part is one descriptor's part in a call.
type part struct {
	shadow, quota bool
	// over is set when any of its limits has no room.
	over bool
}

// check is one limit that one descriptor met.
type check struct {
	key   counter.Key
	limit meter.Limit
	rule  *rules.Limit
	// amount is the limit in force.
	amount uint64
	// cost is hits in the units of the count.
	hits, cost uint64
	// refund gives cost back, and owed charges it even if the call is refused.
	refund, owed bool
	part, claim  int32

	// valve is set on an adaptive limit, and pace on the pacer that follows it.
	valve *adaptive.Valve
	pace  adaptive.Pace

	room meter.Room
	over bool
}

// claim is what a call asks of one count, however many checks share it.
type claim struct {
	price, owed, refund uint64
	// ask is set for good once the node could not settle this count alone.
	ask bool
	// pays is set when the price is to be charged.
	pays bool
	// denied is what a refused call is charged all the same.
	denied uint64
	// delay is the call's wait in a leaky bucket, and spare is set if that is for a
	// turn that is paid for already.
	delay time.Duration
	spare bool
}

// need is the room that the claim's checks require. A look needs one.
func (c *claim) need() uint64 { return max(c.price, 1) }
