// Package counter is the bounded table of counts that calls and gossip share.
//
// Calls reach it through a Txn. Peers and the disk reach it through records,
// which merge in any order and any number of times. At its bound the table
// gives up the counts that matter least, and never one that is refusing a
// client or holds part of a quota.
package counter

import (
	"math/rand/v2"
	"sync/atomic"

	"extauthz/internal/meter"
)

// Options configures a Table.
type Options struct {
	// Self names the cells that this table creates.
	Self meter.NodeID
	// MaxBytes bounds the memory of the counts.
	MaxBytes int64
	// Announce keeps a list of what changed, which someone must Drain.
	Announce bool
	// Save keeps track of what changed, for Unsaved.
	Save bool
}

// Table holds every count. It is safe for concurrent use.
type Table struct {
	options Options
	view    atomic.Pointer[meter.View]
	// dirty has a bit for each shard with keys to announce.
	dirty atomic.Uint64

	keys, bytes                          atomic.Int64
	evicted, overflowed, unmerged, freed atomic.Uint64

	sweeper sweeper
	shards  [shardCount]shard
}

// New returns an empty table for a node that is alone until SetView.
func New(options Options) *Table {
	t := &Table{options: options}
	t.SetView(meter.Alone(options.Self))
	seed := [2]uint64{rand.Uint64(), rand.Uint64()}
	for i := range t.shards {
		t.shards[i].seed = seed
	}
	return t
}

// SetView tells the table whom it shares limits with.
func (t *Table) SetView(view meter.View) { t.view.Store(&view) }

// View returns the view last set, which callers must not change.
func (t *Table) View() *meter.View { return t.view.Load() }

// Stats is a snapshot of a table.
type Stats struct {
	Keys, Bytes, MaxBytes int64
	// Evicted counts live keys dropped to make room.
	Evicted uint64
	// Overflowed counts the times that a new key had to use a shared counter.
	Overflowed uint64
	// Unmerged counts records that found no room.
	Unmerged uint64
	// Freed counts the times that a peer told of a released lease.
	Freed uint64
}

// Stats returns the table's size and losses.
func (t *Table) Stats() Stats {
	return Stats{
		Keys: t.keys.Load(), Bytes: t.bytes.Load(), MaxBytes: t.options.MaxBytes,
		Evicted: t.evicted.Load(), Overflowed: t.overflowed.Load(), Unmerged: t.unmerged.Load(), Freed: t.freed.Load(),
	}
}

func (t *Table) shard(key *Key) *shard { return &t.shards[key.shard()] }

func (t *Table) insert(s *shard, key *Key) (position int) {
	t.keys.Add(1)
	t.bytes.Add(entryBytes)
	return s.insert(key)
}

func (t *Table) remove(s *shard, position int) {
	t.keys.Add(-1)
	t.bytes.Add(-s.remove(position))
}

func (t *Table) store(s *shard, e *entry, count *meter.Count) {
	if grown := s.store(e, count); grown != 0 {
		t.bytes.Add(grown)
	}
}

// current returns the count of e at now, for as long as the shard stays locked.
// Further changes to it must be stored.
func (t *Table) current(now meter.Time, s *shard, e *entry) *meter.Count {
	count := s.load(e, &s.scratch)
	cells := len(count.Cells)
	if count.Advance(now, t.View()); e.flags&large != 0 && (len(count.Cells) != cells || count.Limit.Algorithm.Drains()) {
		t.store(s, e, count)
		return s.load(e, &s.scratch)
	}
	return count
}
