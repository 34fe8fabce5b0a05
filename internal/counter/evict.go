package counter

import (
	"encoding/binary"
	"maps"
	"time"

	"extauthz/internal/meter"
)

const (
	// A full table drops the least of a sample. It looks further while the
	// sample holds nothing that may be dropped.
	evictSample = 16
	evictSearch = 64
	// overflowSlots is how many overflow counters each period has, for each first byte of a key.
	overflowSlots = 16
	// walkSlice is how many entries a walk visits under one lock.
	walkSlice = 256
)

// reserve is the part of the bound that new keys may not take. It is for the overflow
// counters, and for the growth of counts that may not be dropped.
func (t *Table) reserve() int64 { return min(t.options.MaxBytes/2, 4<<20+t.options.MaxBytes/16) }

// full reports whether a locked shard has no room for a new key.
func (t *Table) full(s *shard) bool {
	return s.len >= mostInShard || t.bytes.Load()+entryBytes > t.options.MaxBytes-t.reserve()
}

// overflowKey is the counter that a key shares when it finds no room. It lies
// in the key's own shard, and is the same on every node.
func overflowKey(key Key, limit meter.Limit) Key {
	shared := Key{0: key[0], 1: key[1] % overflowSlots}
	binary.LittleEndian.PutUint64(shared[8:], limit.Identity())
	return shared
}

// worth orders the keys that may be dropped.
type worth struct {
	period time.Duration
	used   uint64
}

func (w worth) below(other worth) bool {
	return w.period < other.period || w.period == other.period && w.used < other.used
}

// evict drops one key of a locked shard, and reports whether it found one.
func (t *Table) evict(now meter.Time, s *shard) bool {
	victim, least := -1, worth{}
	for seen := 0; seen < min(s.len, evictSearch) && (victim < 0 || seen < evictSample); seen++ {
		s.hand = (s.hand + 1) % s.len
		e := s.at(s.hand)
		count := t.current(now, s, e)
		if count.Empty() {
			t.remove(s, s.hand)
			return true
		}
		w := worth{period: count.Limit.Period.Duration(), used: count.Used(now, t.View())}
		protected := e.flags&refusing != 0 || w.used >= count.Limit.Capacity() || w.period >= meter.QuotaPeriod ||
			e.key == overflowKey(e.key, count.Limit)
		if (w.used == 0 || !protected) && (victim < 0 || w.below(least)) {
			victim, least = s.hand, w
		}
	}
	if victim < 0 {
		return false
	}
	t.remove(s, victim)
	t.evicted.Add(1)
	return true
}

// Cursor is a place in a walk over the table. The zero value is the start.
type Cursor struct {
	Shard uint32
	// Left is how many of the shard's entries remain, or zero before the first.
	Left uint32
}

// Done reports whether the walk is over.
func (c Cursor) Done() bool { return c.Shard >= shardCount }

// walk visits a slice of one shard under its lock, until visit returns false.
// visit may remove the entry that it is given.
func (t *Table) walk(from Cursor, visit func(s *shard, position int) bool) Cursor {
	s := &t.shards[from.Shard]
	s.mu.Lock()
	defer s.unlock()
	left := s.len
	if from.Left > 0 {
		left = min(left, int(from.Left))
	}
	for stop, more := max(left-walkSlice, 0), true; left > stop && more; {
		if left%warmBatch == 0 {
			var places [warmBatch]place
			for i := range places {
				places[i] = place{s, left - 1 - i}
			}
			warmPlaces(places[:])
		}
		left--
		more = visit(s, left)
	}
	if left == 0 {
		return Cursor{Shard: from.Shard + 1}
	}
	return Cursor{Shard: from.Shard, Left: uint32(left)}
}

// SweepEvery is how often a sweep should begin. A pass over the table then takes about
// ten seconds.
const SweepEvery = 100 * time.Millisecond

// sweepStep is about how many entries Sweep visits at a time: half a millisecond's
// work if all have expired.
const sweepStep = 1024

// sweeper is how far sweeping has got.
type sweeper struct {
	at Cursor
	// pace is the entries in one sweep, and left those that the latest has yet to visit.
	pace, left int64
}

// Sweep frees the expired keys in the next hundredth of the table. While it reports
// more, let calls run and call it again. Only one goroutine may call it.
func (t *Table) Sweep(now meter.Time) (more bool) {
	w := &t.sweeper
	if w.left <= 0 {
		// The pace holds for a whole pass, or it would slacken as keys expire.
		w.pace = max(w.pace, t.keys.Load()/100+3)
		w.left = w.pace
	}
	for stop := max(w.left-sweepStep, 0); w.left > stop; w.left-- {
		t.tidy(now, w.at)
		w.at = t.walk(w.at, func(s *shard, position int) bool {
			w.left--
			t.compact(now, s, position)
			return true
		})
		if w.at.Done() {
			w.at, w.pace = Cursor{}, 0
		}
	}
	return w.left > 0
}

// compact gives back the memory that an entry no longer needs. Calls never move
// a count back inside its entry, since a busy one would soon outgrow it again.
func (t *Table) compact(now meter.Time, s *shard, position int) {
	e := s.at(position)
	switch count := t.current(now, s, e); {
	case count.Empty() && e.flags&refunded == 0:
		t.remove(s, position)
	case e.flags&large != 0:
		if fitsInside(count) {
			t.bytes.Add(-s.release(e))
		}
		t.store(s, e, count)
	}
}

// tidy goes before each slice of a sweep. Once for each shard it drops lapsed holds, and
// some keys if counts that were already there have grown towards the bound.
func (t *Table) tidy(now meter.Time, at Cursor) {
	s := &t.shards[at.Shard]
	s.mu.Lock()
	defer s.unlock()
	if s.resize(); at.Left > 0 {
		return
	}
	maps.DeleteFunc(s.holds, func(_ Key, h hold) bool { return h.until <= now })
	if len(s.holds) == 0 {
		s.holds = nil
	}
	for range evictSearch {
		if t.bytes.Load() <= t.options.MaxBytes-t.reserve()/2 || !t.evict(now, s) {
			break
		}
	}
}
