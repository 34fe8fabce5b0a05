package counter

import (
	"slices"
	"sync"

	"extauthz/internal/meter"
)

const (
	// Fewer shards stay in the processor's caches better, and more keep fewer calls waiting.
	shardCount = 64
	chunkSize  = 256
	// The collector visits every object. So past its first loneChunks, a shard takes its
	// chunks in runs.
	loneChunks = 128
	runChunks  = 8
	// mostInShard leaves some positions for overflow counters.
	mostInShard = 15_000_000
)

// shard is a hash table whose entries lie densely in chunks. It grows without
// copying them, and a Go map would take twice the memory.
type shard struct {
	mu     sync.Mutex
	index  index
	chunks [][]entry
	len    int
	// next is the index that resize is building. It covers the positions below inNext.
	next   index
	inNext int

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

func (s *shard) at(position int) *entry {
	return &s.chunks[position/chunkSize][position%chunkSize]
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
	slot, _ := s.probe(s.index, key)
	return s.index.position(slot)
}

// insert adds a key that is not there, and returns its position.
func (s *shard) insert(key *Key) int {
	s.resize()
	if s.len == len(s.chunks)*chunkSize {
		run := make([]entry, runOf(len(s.chunks))*chunkSize)
		s.chunks = slices.AppendSeq(s.chunks, slices.Chunk(run, chunkSize))
	}
	*s.at(s.len) = entry{key: *key}
	s.link(s.index, s.len)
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

// remove drops an entry and returns the bytes freed. The last entry takes its
// place, so a walk from the end misses nothing that was there when it began.
func (s *shard) remove(position int) int64 {
	e := s.at(position)
	freed := entryBytes + s.release(e)
	s.inIndexes((*shard).unlink, position)
	if s.len--; position < s.len {
		*e = *s.at(s.len)
		s.inIndexes((*shard).link, position)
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
	s.inNext = min(s.inNext, s.len)
	return freed
}
