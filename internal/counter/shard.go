package counter

import (
	"encoding/binary"
	"math/bits"
	"slices"
	"sync"

	"extauthz/internal/meter"
)

const (
	// Fewer shards stay in the processor's caches better, and each takes longer to reindex.
	shardCount = 64
	chunkSize  = 256
	// The collector visits every object. So past its first loneChunks, a shard takes its
	// chunks in runs.
	loneChunks = 128
	runChunks  = 8
	// An index slot holds a position plus one under eight bits of the hash, so
	// most probes that miss touch no entry.
	positionBits = 24
	positionMask = 1<<positionBits - 1
	minIndex     = 16
	// mostInShard leaves some positions for overflow counters.
	mostInShard = 15_000_000
)

// shard is a hash table whose entries lie densely in chunks. It grows without
// copying them, and a Go map would take twice the memory.
type shard struct {
	mu     sync.Mutex
	index  []uint32
	chunks [][]entry
	len    int

	seed  [2]uint64
	slabs []slab
	// holed is set while a slab has holes.
	holed bool

	holds map[Key]hold
	// dirty lists the positions that may hold an entry to announce.
	dirty []uint32
	// unsaved has a bit for each position that may hold an unsaved entry.
	unsaved []uint64
	// hand is where the next search for a key to drop begins.
	hand int
	// scratch is for whoever holds the lock, and incoming for a merged key that the shard lacks.
	scratch  scratch
	incoming meter.Count
}

// hash is seeded because callers choose values, and could search for digests
// that crowd one part of the index.
func (s *shard) hash(key *Key) uint64 {
	hi, lo := bits.Mul64(binary.LittleEndian.Uint64(key[:])^s.seed[0], binary.LittleEndian.Uint64(key[8:])^s.seed[1])
	return hi ^ lo
}

func tag(hash uint64) uint32 { return uint32(hash>>56) << positionBits }

func (s *shard) at(position int) *entry {
	return &s.chunks[position/chunkSize][position%chunkSize]
}

func (s *shard) positionIn(slot uint64) int { return int(s.index[slot]&positionMask) - 1 }

func (s *shard) inSlot(slot uint64) *entry { return s.at(s.positionIn(slot)) }

// candidate returns the first slot, from one onwards, that is empty or has a hash's tag.
func (s *shard) candidate(hash, from uint64) uint64 {
	mask := uint64(len(s.index) - 1)
	slot := from & mask
	for s.index[slot] != 0 && s.index[slot]&^positionMask != tag(hash) {
		slot = (slot + 1) & mask
	}
	return slot
}

// probe returns the slot that holds key, or the empty one where it would go.
func (s *shard) probe(key *Key) (slot uint64, hash uint64) {
	hash = s.hash(key)
	slot = s.candidate(hash, hash)
	for s.index[slot] != 0 && s.inSlot(slot).key != *key {
		slot = s.candidate(hash, slot+1)
	}
	return slot, hash
}

// find returns the entry of key, or nil. It stays valid until the next remove.
func (s *shard) find(key *Key) *entry {
	if position := s.position(key); position != nowhere {
		return s.at(position)
	}
	return nil
}

// nowhere is the position of a key that a shard lacks.
const nowhere = -1

// position returns where a key lies, until the next remove.
func (s *shard) position(key *Key) int {
	if s.len == 0 {
		return nowhere
	}
	slot, _ := s.probe(key)
	return s.positionIn(slot)
}

// insert adds a key that is not there, and returns its position.
func (s *shard) insert(key *Key) int {
	if 4*(s.len+1) > 3*len(s.index) {
		s.reindex(max(minIndex, 2*len(s.index)))
	}
	if s.len == len(s.chunks)*chunkSize {
		run := make([]entry, runOf(len(s.chunks))*chunkSize)
		s.chunks = slices.AppendSeq(s.chunks, slices.Chunk(run, chunkSize))
	}
	*s.at(s.len) = entry{key: *key}
	s.link(s.len)
	s.len++
	return s.len - 1
}

// runOf returns the length of the run that a chunk is in.
func runOf(chunk int) int {
	if chunk < loneChunks {
		return 1
	}
	return runChunks
}

// link points the index at a position.
func (s *shard) link(position int) {
	slot, hash := s.probe(&s.at(position).key)
	s.index[slot] = tag(hash) | uint32(position+1)
}

func (s *shard) reindex(size int) {
	s.index = make([]uint32, size)
	for position := range s.len {
		s.link(position)
	}
}

// remove drops an entry and returns the bytes freed. The last entry takes its
// place, so a walk from the end misses nothing that was there when it began.
func (s *shard) remove(position int) int64 {
	e := s.at(position)
	freed := entryBytes + s.release(e)
	s.unlink(&e.key)
	if s.len--; position < s.len {
		*e = *s.at(s.len)
		s.link(position)
		if e.flags&large != 0 {
			s.block(e).header().owner = position
		}
		if e.flags&unsaved != 0 {
			s.noteUnsaved(position)
		}
		if e.flags&queued != 0 {
			s.noteQueued(position)
		}
	}
	if last := len(s.chunks) - runOf(len(s.chunks)-1); s.len+chunkSize/2 <= last*chunkSize {
		s.chunks = slices.Delete(s.chunks, last, len(s.chunks))
	}
	if len(s.index) > minIndex && 8*s.len < len(s.index) {
		s.reindex(len(s.index) / 2)
	}
	return freed
}

// unlink empties a key's slot, and moves up the keys that probed past it.
func (s *shard) unlink(key *Key) {
	mask := uint64(len(s.index) - 1)
	gap, _ := s.probe(key)
	for slot := (gap + 1) & mask; s.index[slot] != 0; slot = (slot + 1) & mask {
		if home := s.hash(&s.inSlot(slot).key) & mask; (slot-home)&mask >= (slot-gap)&mask {
			s.index[gap], gap = s.index[slot], slot
		}
	}
	s.index[gap] = 0
}
