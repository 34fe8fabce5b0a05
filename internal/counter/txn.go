package counter

import (
	"slices"

	"extauthz/internal/meter"
)

// Ref is one count in a Txn.
type Ref struct {
	// Key is the count's key: the one added, or an overflow counter's.
	Key Key
	// Count may be read and changed between Open and Close.
	Count *meter.Count
	// Held is set while a peer may be spending what this node thinks is left.
	Held bool
	// Changed tells Close that Count was charged or refunded.
	Changed bool
	// Refusing tells Close that the count refused the call, which protects it
	// from being dropped.
	Refusing bool

	wanted   Key
	limit    meter.Limit
	position int
	scratch  scratch
}

// Txn reads and changes several counts as one. Its zero value is ready, and it
// allocates nothing when reused.
type Txn struct {
	Refs []Ref
	// View is the table's view when the Txn was opened.
	View *meter.View
}

// Reset empties the Txn.
func (x *Txn) Reset() { x.Refs = x.Refs[:0] }

// Add names a count and returns its position in Refs. Keys must be added in
// rising order, each once.
func (x *Txn) Add(key Key, limit meter.Limit) int {
	n := len(x.Refs)
	if n == cap(x.Refs) {
		x.Refs = append(x.Refs, Ref{})
	}
	x.Refs = x.Refs[:n+1]
	x.Refs[n].wanted, x.Refs[n].limit = key, limit
	return n
}

// firstInShard reports whether Refs[i] is the one that locks its shard.
func (x *Txn) firstInShard(i int) bool {
	return i == 0 || x.Refs[i].wanted.shard() != x.Refs[i-1].wanted.shard()
}

// Open locks the counts of x and brings them up to now.
func (t *Table) Open(now meter.Time, x *Txn) {
	for i := range x.Refs {
		ref := &x.Refs[i]
		s := t.shard(&ref.wanted)
		if x.firstInShard(i) {
			s.mu.Lock()
		}
		ref.Key = ref.wanted
		// Dropping keys moves others, so all room is made before any is found.
		if t.full(s) && s.find(&ref.Key) == nil && !t.evict(now, s) {
			ref.Key = overflowKey(ref.wanted, ref.limit)
		}
	}
	x.View = t.View()
	for refs := range slices.Chunk(x.Refs, warmBatch) {
		var keys [warmBatch]*Key
		for i := range refs {
			keys[i] = &refs[i].Key
		}
		t.warmLocked(keys[:len(refs)])
		for i := range refs {
			t.open(now, x, &refs[i])
		}
	}
}

func (t *Table) open(now meter.Time, x *Txn, ref *Ref) {
	s := t.shard(&ref.Key)
	ref.Changed, ref.Refusing, ref.Held = false, false, s.held(now, &ref.Key)
	if ref.Key != ref.wanted {
		t.overflowed.Add(1)
		// Two keys of one call that fall on the same counter share one count.
		for i := 0; &x.Refs[i] != ref; i++ {
			if first := &x.Refs[i]; first.Key == ref.Key {
				ref.Count = first.Count
				ref.Count.Apply(now, x.View, ref.limit)
				return
			}
		}
	}
	if ref.position = s.position(&ref.Key); ref.position == nowhere {
		ref.Count = &ref.scratch.small
		ref.Count.Reset(ref.limit)
		return
	}
	ref.Count = s.load(s.at(ref.position), &ref.scratch)
	ref.Count.Advance(now, x.View)
	ref.Count.Apply(now, x.View, ref.limit)
}

// Close stores the counts of x and unlocks them.
func (t *Table) Close(x *Txn) {
	for i := len(x.Refs) - 1; i >= 0; i-- {
		ref := &x.Refs[i]
		s := t.shard(&ref.Key)
		if ref.Key != ref.wanted {
			ref.position = s.position(&ref.Key)
		}
		if ref.position == nowhere && !ref.Count.Empty() {
			ref.position = t.insert(s, &ref.Key)
		}
		if ref.position != nowhere {
			e := s.at(ref.position)
			t.store(s, e, ref.Count)
			if ref.Refusing {
				e.flags |= refusing
			} else if ref.Changed {
				e.flags &^= refusing
			}
			if ref.Changed {
				t.markUnsaved(s, ref.position, ref.Count)
			}
			if ref.Changed && t.options.Announce {
				t.enqueue(s, ref.position)
			}
		}
		ref.Count = nil
		if x.firstInShard(i) {
			s.unlock()
		}
	}
}
