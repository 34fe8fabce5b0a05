package limiter

import (
	"encoding/base64"
	"encoding/binary"
	"slices"
	"sync"
	"time"

	"extauthz/internal/counter"
	"extauthz/internal/meter"
)

// slot is one lease in a Verdict.Lease. It says all that a node needs to free the
// lease, even a node that has not heard of it or has other rules.
type slot struct {
	key   counter.Key
	limit meter.Limit
	lease meter.Lease
}

// A slot is its key, its amount, its period in seconds, and the lease's four numbers.
// Its size is a multiple of three, so that slots can be encoded one by one.
const (
	slotBytes = 16 + 8 + 4 + 8 + 4 + 8 + 8 + 1
	slotText  = slotBytes / 3 * 4
	// slotFormat is the last byte, so that a later release can change the others.
	slotFormat = 1
)

func (s *slot) appendText(text []byte) []byte {
	order := binary.LittleEndian
	b := append(make([]byte, 0, slotBytes), s.key[:]...)
	b = order.AppendUint32(order.AppendUint64(b, s.limit.Amount), uint32(s.limit.Period.Duration()/time.Second))
	b = order.AppendUint32(order.AppendUint64(b, uint64(s.lease.Born)), uint32(s.lease.Node))
	b = order.AppendUint64(order.AppendUint64(b, s.lease.Turn), uint64(s.lease.Granted))
	return base64.RawURLEncoding.AppendEncode(text, append(b, slotFormat))
}

// appendReleases appends the slots in a lease, up to anything that is none.
func appendReleases(slots []slot, text string) []slot {
	order := binary.LittleEndian
	for ; len(text) >= slotText && len(slots) < MaxDescriptors; text = text[slotText:] {
		var b [slotBytes]byte
		var encoded [slotText]byte
		copy(encoded[:], text)
		n, err := base64.RawURLEncoding.Decode(b[:], encoded[:])
		s := slot{
			key:   counter.Key(b[:]),
			limit: meter.Limit{Amount: order.Uint64(b[16:]), Period: meter.Period{Count: order.Uint32(b[24:]), Unit: meter.Second}, Algorithm: meter.Concurrent},
			lease: meter.Lease{
				Born: meter.Time(order.Uint64(b[28:])), Node: meter.NodeID(order.Uint32(b[36:])),
				Turn: order.Uint64(b[40:]), Granted: meter.Time(order.Uint64(b[48:])),
			},
		}
		if err != nil || n != slotBytes || b[n-1] != slotFormat || !s.limit.Period.Valid() {
			break
		}
		slots = append(slots, s)
	}
	return slots
}

// Release frees the slots that a prepared call gives back, and reports whether
// any was still taken. Peers should hear of that at once.
func (l *Limiter) Release(now meter.Time, call *Call) (freed bool) {
	for _, s := range call.releases {
		// No node granted a lease that would last for ever.
		if s.lease.Born <= 0 || s.lease.Granted <= 0 || max(s.lease.Born, s.lease.Granted) > now.Add(time.Hour) {
			continue
		}
		call.side.Reset()
		ref := &call.side.Refs[call.side.Add(s.key, s.limit)]
		l.table.Open(now, &call.side)
		if ref.Changed = ref.Count.Release(now, s.lease); ref.Changed {
			freed = true
			l.leases.released()
		}
		l.table.Close(&call.side)
	}
	call.releases = call.releases[:0]
	return freed
}

// take occupies a slot for an admitted call.
func (l *Limiter) take(now meter.Time, call *Call, ref *counter.Ref) {
	s := slot{key: ref.Key, limit: ref.Count.Limit, lease: ref.Count.Take(now, call.txn.View)}
	call.taken, call.Verdict.Lease = append(call.taken, s), s.appendText(call.Verdict.Lease)
	l.leases.granted(now.Add(s.limit.Period.Duration()), l.table.Stats().Freed)
}

// Abandon gives back the slots and the place in a queue of an admitted call whose
// caller has left, and so will never release them. It reports whether peers should
// hear of a change.
func (l *Limiter) Abandon(now meter.Time, call *Call) bool {
	call.releases = slices.AppendSeq(call.releases, slices.Values(call.taken))
	left := l.leaveQueue(now, call)
	return l.Release(now, call) || left
}

// LeaseStats counts the slots that this node gave out and took back.
type LeaseStats struct {
	Granted, Released uint64
	// Unreleased is set while leases expire and no node is releasing any.
	Unreleased bool
}

// suspectAfter is how many leases must expire in a row: one may be just a long call.
const suspectAfter = 3

type leaseWatch struct {
	mu    sync.Mutex
	stats LeaseStats
	// run counts the grants since the last release, here or among the freed that
	// peers have told of. due is when the last of suspectAfter of them expires.
	run, freed uint64
	due        meter.Time
}

func (w *leaseWatch) granted(expires meter.Time, freed uint64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if freed != w.freed {
		w.run, w.freed = 0, freed
	}
	w.stats.Granted++
	if w.run++; w.run == suspectAfter {
		w.due = expires
	}
}

func (w *leaseWatch) released() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stats.Released++
	w.run = 0
}

// Leases returns what has become of the node's leases.
func (l *Limiter) Leases(now meter.Time) LeaseStats {
	w := &l.leases
	w.mu.Lock()
	defer w.mu.Unlock()
	stats := w.stats
	stats.Unreleased = w.run >= suspectAfter && now > w.due && l.table.Stats().Freed == w.freed
	return stats
}
