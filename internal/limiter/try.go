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
	// Late is set when the call can wait no longer. Try then always settles it.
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
		return Settled
	}
	l.table.Open(now, &call.txn)
	defer l.table.Close(&call.txn)

	refused := call.weigh(now, basis)
	if doubt := call.doubt(refused, basis); !basis.Late && !doubt.Done() {
		return doubt
	}
	progress := call.charge(now, refused, basis)
	call.describe(now, refused)
	if call.adaptive {
		call.offer(now, refused)
	}
	if v := &call.Verdict; l.options.Shadow {
		v.Shadowed, v.Refused, v.Tightest, v.RetryAfter = v.Refused, false, Status{}, 0
	}
	return progress
}

func (b *Basis) covers(ref *counter.Ref) bool {
	_, covered := b.Covered[ref.Key]
	return covered
}

// weigh finds the limits that have no room, and whether they refuse the call.
func (call *Call) weigh(now meter.Time, basis Basis) (refused bool) {
	for i := range call.parts {
		call.parts[i].over = false
	}
	for i := range call.checks {
		c := &call.checks[i]
		ref, part := &call.txn.Refs[c.claim], &call.parts[c.part]
		c.room = ref.Count.Room(now, call.txn.View, c.limit.Capacity())
		room := c.room.Total
		need := call.claims[c.claim].need()
		if c.paces() {
			// A pacer is paid afterwards, and promises too little to refuse on a guess.
			need = max(c.cost, 1)
		} else if basis.Late && !part.shadow && !basis.covers(ref) {
			room = c.room.Late
		}
		c.over = !c.refund && room < need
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
		case basis.Behind || c.room.Share < claim.need():
			claim.ask, progress = true, Unsure
		case ref.Held:
			claim.ask, progress = true, max(progress, Held)
		}
	}
	return progress
}

func (call *Call) charge(now meter.Time, refused bool, basis Basis) Progress {
	progress, view := Settled, call.txn.View
	for i := range call.checks {
		c := &call.checks[i]
		ref, claim := &call.txn.Refs[c.claim], &call.claims[c.claim]
		claim.pays = claim.pays || !refused && !c.refund && !call.parts[c.part].over
		ref.Refusing = ref.Refusing || c.over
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
		cost := claim.owed
		if claim.pays {
			cost = claim.price
		}
		if cost > 0 {
			ref.Count.Spend(now, view, cost)
			ref.Changed, progress = true, max(progress, Charged)
		}
	}
	if basis.Late && progress == Charged {
		return Urgent
	}
	return progress
}
