package counter

import (
	"encoding/binary"
	"math/bits"
)

const (
	// A slot holds a position plus one under eight bits of the hash, so most probes
	// that miss touch no entry.
	positionBits = 24
	positionMask = 1<<positionBits - 1
	minIndex     = 16
	// resizeStep bounds how long a change of size keeps calls waiting, in entries.
	resizeStep = 2048
)

// index finds a shard's entries by linear probing. Its length is a power of two.
type index []uint32

func tag(hash uint64) uint32 { return uint32(hash>>56) << positionBits }

func (x index) mask() uint64 { return uint64(len(x) - 1) }

// position is nowhere for an empty slot.
func (x index) position(slot uint64) int { return int(x[slot]&positionMask) - 1 }

// candidate returns the first slot, from one onwards, that is empty or has a hash's tag.
func (x index) candidate(hash, from uint64) uint64 {
	slot := from & x.mask()
	for x[slot] != 0 && x[slot]&^positionMask != tag(hash) {
		slot = (slot + 1) & x.mask()
	}
	return slot
}

// hash is seeded because callers choose values, and could search for digests
// that crowd one part of the index.
func (s *shard) hash(key *Key) uint64 {
	hi, lo := bits.Mul64(binary.LittleEndian.Uint64(key[:])^s.seed[0], binary.LittleEndian.Uint64(key[8:])^s.seed[1])
	return hi ^ lo
}

// probe returns the slot that holds key, or the empty one where it would go.
func (s *shard) probe(x index, key *Key) (slot uint64, hash uint64) {
	hash = s.hash(key)
	slot = x.candidate(hash, hash)
	for x[slot] != 0 && s.at(x.position(slot)).key != *key {
		slot = x.candidate(hash, slot+1)
	}
	return slot, hash
}

// link points an index at a position.
func (s *shard) link(x index, position int) {
	slot, hash := s.probe(x, &s.at(position).key)
	x[slot] = tag(hash) | uint32(position+1)
}

// unlink empties a position's slot, and moves up the keys that probed past it.
func (s *shard) unlink(x index, position int) {
	mask := x.mask()
	gap, _ := s.probe(x, &s.at(position).key)
	for slot := (gap + 1) & mask; x[slot] != 0; slot = (slot + 1) & mask {
		if home := s.hash(&s.at(x.position(slot)).key) & mask; (slot-home)&mask >= (slot-gap)&mask {
			x[gap], gap = x[slot], slot
		}
	}
	x[gap] = 0
}

// inIndexes links or unlinks a position in each index that covers it.
func (s *shard) inIndexes(change func(*shard, index, int), position int) {
	if change(s, s.index, position); position < s.inNext {
		change(s, s.next, position)
	}
}

// resize takes a step towards an index of a fitting size, if the present one is too full
// or too empty. That stays whole and in use until the next one is.
func (s *shard) resize() {
	if s.next == nil {
		if size := len(s.index); 4*(s.len+1) <= 3*size && (8*s.len >= size || size == minIndex) {
			return
		}
		s.next = make(index, max(minIndex, 2<<bits.Len(uint(s.len))))
	}
	for stop := min(s.len, s.inNext+resizeStep); s.inNext < stop; s.inNext++ {
		s.link(s.next, s.inNext)
	}
	if s.inNext == s.len {
		s.index, s.next, s.inNext = s.next, nil, 0
	}
}
