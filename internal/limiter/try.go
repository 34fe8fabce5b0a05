package limiter

import (
	"iter"

	"extauthz/internal/counter"
	"extauthz/internal/meter"
)

// Basis is what the node can be sure of, beyond its own share of each limit.
type Basis struct {
	// Covered holds the keys whose spending is all known, and held everywhere.
	Covered map[counter.Key]struct{}
	// Behind is set while the node may lack old counts, so that it has no share.
	Behind bool
	// Due is set when the call can wait no longer for a slot.
	Due bool
	// Late is set when it can wait no longer for peers. Try then always settles it.
	Late bool
}

// Progress is how far Try got.
type Progress uint8

// The states of a call. The first three have a verdict.
const (
	// Settled calls changed nothing.
	Settled Progress = iota
	// Charged calls changed a count, which peers can hear of in due course.
	Charged
	// Urgent calls changed a count in a way that peers should hear of at once.
	Urgent
	// Full calls lack only a slot, which may be on its way from a peer.
	Full
	// Held calls fit the node's share, but a peer is asking about a key.
	Held
	// Unsure calls need a round on their Asks.
	Unsure
)

// Done reports whether the call has its verdict.
func (p Progress) Done() bool { return p <= Urgent }

// Asks yields the keys that a round must cover for the call.
func (call *Call) Asks() iter.Seq[counter.Key] {
	return func(yield func(counter.Key) bool) {
		for i := range call.claims {
			if call.claims[i].ask && !yield(call.txn.Refs[i].Key) {
				return
			}
		}
	}
}

// Try settles a prepared call if basis allows, charging all of its limits or
// none. Otherwise it changes no count.
func (l *Limiter) Try(now meter.Time, call *Call, basis Basis) Progress {
	if len(call.checks) == 0 {
		call.summarize()
		return Settled
	}
	l.table.Open(now, &call.txn)
	defer l.table.Close(&call.txn)

	refused := l.weigh(now, call, basis)
	if refused && !basis.Due && !basis.Late && !l.options.Shadow && !call.refusedBy(func(c *check) bool { return !c.leases() || c.amount == 0 }) {
		call.wasFull = true
		return Full
	}
	if doubt := call.doubt(refused, basis); !basis.Late && !doubt.Done() {
		return doubt
	}
	progress := l.charge(now, call, refused, basis)
	if call.queues > 0 && !l.options.Shadow {
		l.enqueue(now, call)
	}
	call.describe(now, refused)
	call.summarize()
	if call.adaptive {
		call.offer(now, refused)
	}
	if v := &call.Verdict; l.options.Shadow {
		v.Shadowed, v.Refused, v.Forbidden, v.Tightest, v.RetryAfter = v.Refused, false, false, Status{}, 0
	}
	return progress
}

func (b *Basis) covers(ref *counter.Ref) bool {
	_, covered := b.Covered[ref.Key]
	return covered
}

// refusedBy reports whether an enforced check of some kind has no room.
func (call *Call) refusedBy(kind func(*check) bool) bool {
	for i := range call.checks {
		if c := &call.checks[i]; c.over && !call.parts[c.part].shadow && kind(c) {
			return true
		}
	}
	return false
}

// weigh finds the limits that have no room, and whether they refuse the call.
func (l *Limiter) weigh(now meter.Time, call *Call, basis Basis) (refused bool) {
	for i := range call.parts {
		call.parts[i].over = false
	}
	for i := range call.checks {
		c := &call.checks[i]
		ref, part := &call.txn.Refs[c.claim], &call.parts[c.part]
		c.room = ref.Count.Room(now, call.txn.View, c.limit.Capacity())
		need, late := call.claims[c.claim].need(), basis.Late && !part.shadow && !basis.covers(ref)
		switch {
		case c.queues():
			l.weighQueue(now, call, c, late)
		case c.paces():
			// A pacer is paid afterwards, and promises too little to refuse on a guess.
			c.over = !c.refund && c.room.Total < max(c.cost, 1)
		case c.leases() && call.wasFull && basis.Due && !part.shadow:
			// A slot that came too late to ask about may be going to a peer's call.
			c.over = ref.Held || c.room.Share < need
		case late:
			c.over = !c.refund && c.room.Late < need
		default:
			c.over = !c.refund && c.room.Total < need
		}
		part.over = part.over || c.over
	}
	var quotas, quotaLeft bool
	for i := range call.checks {
		c := &call.checks[i]
		switch part := &call.parts[c.part]; {
		case c.refund:
		case part.quota:
			quotas, quotaLeft = true, quotaLeft || !part.over || part.shadow
		case part.over && !part.shadow:
			return true
		}
	}
	return quotas && !quotaLeft
}

// doubt marks the claims that the node cannot settle alone. It returns Settled
// if there are none. A refusal is never in doubt, since peers can only have
// spent more, and neither is a rule in shadow mode, which refuses nobody.
func (call *Call) doubt(refused bool, basis Basis) Progress {
	progress := Settled
	if call.txn.View.Nodes == 1 {
		return progress
	}
	for i := range call.checks {
		c := &call.checks[i]
		ref, claim, part := &call.txn.Refs[c.claim], &call.claims[c.claim], &call.parts[c.part]
		switch {
		case part.shadow || basis.covers(ref):
		case c.refund:
			// A refund names the spending that it cancels, so it must know all of it.
			if c.cost > 0 && !c.limit.Algorithm.Drains() {
				claim.ask, progress = true, Unsure
			}
		case refused || part.over:
		case claim.spare:
		// A call's turn in a queue depends on every call before it.
		case basis.Behind || c.room.Share < claim.need() || c.queues() && claim.price > 0:
			claim.ask, progress = true, Unsure
		case ref.Held:
			claim.ask, progress = true, max(progress, Held)
		}
	}
	return progress
}

func (l *Limiter) charge(now meter.Time, call *Call, refused bool, basis Basis) Progress {
	progress, view := Settled, call.txn.View
	// An adaptive refusal is no fault of the client.
	denied := refused && call.refusedBy(func(c *check) bool { return !c.paces() })
	for i := range call.checks {
		c := &call.checks[i]
		ref, claim := &call.txn.Refs[c.claim], &call.claims[c.claim]
		claim.pays = claim.pays || !refused && !c.refund && !call.parts[c.part].over
		ref.Refusing = ref.Refusing || c.over
		if c.rule.CountDenied && !c.paces() && !c.refund && (denied || c.over) {
			claim.denied = max(claim.denied, penalty(now, ref, view, claim.price))
		}
		// Peers would go on admitting, since this was never within a share.
		if claim.owed > c.room.Share && c.room.Total > 0 && !basis.covers(ref) {
			progress = Urgent
		}
	}
	for i := range call.claims {
		ref, claim := &call.txn.Refs[i], &call.claims[i]
		if claim.refund > 0 {
			ref.Count.Refund(now, view, claim.refund)
			ref.Changed, progress = true, Urgent
		}
		cost := max(claim.owed, claim.denied)
		if claim.pays {
			cost = claim.price
		}
		switch {
		case cost == 0 || claim.pays && claim.spare:
			continue
		case ref.Count.Limit.Algorithm == meter.Concurrent:
			l.take(now, call, ref)
		default:
			ref.Count.Spend(now, view, cost)
		}
		ref.Changed, progress = true, max(progress, Charged)
	}
	if basis.Late && progress == Charged {
		return Urgent
	}
	return progress
}

// penalty is what count_denied charges for a price. It keeps a client out for at
// most one period after its last call, which a bucket's debt would otherwise outlast.
func penalty(now meter.Time, ref *counter.Ref, view *meter.View, price uint64) uint64 {
	limit := ref.Count.Limit
	if !limit.Algorithm.Drains() {
		return min(price, limit.Amount)
	}
	deepest := meter.Sum(limit.Capacity(), limit.Amount) - min(limit.Amount, 1)
	return min(price, deepest-min(ref.Count.Used(now, view), deepest))
}
