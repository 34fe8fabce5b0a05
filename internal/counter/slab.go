package counter

import (
	"math/bits"
	"slices"
	"unsafe"

	"extauthz/internal/meter"
)

// A count that does not fit its entry lies in a block: a header, and then room for cells.
// Blocks of one size lie densely in pages without pointers. As objects of their own they
// would cost a cache miss more to reach, and each collection would visit every one.

type header struct {
	meter.Head
	// owner is the position of the entry.
	owner int
}

const (
	cellBytes   = int64(unsafe.Sizeof(meter.Cell{}))
	headerCells = int((int64(unsafe.Sizeof(header{})) + cellBytes - 1) / cellBytes)
	pageCells   = 2048
	pageBlocks  = 128
)

// block is a header's worth of cells, and then the real ones.
type block []meter.Cell

// header is safe because neither type holds a pointer, and both are aligned alike.
func (b block) header() *header { return (*header)(unsafe.Pointer(&b[:headerCells][0])) }

func (b block) cells() []meter.Cell { return b[headerCells:] }

func (b block) bytes() int64 { return int64(len(b)) * cellBytes }

// slab holds a shard's blocks of one size.
type slab struct {
	// size is that of a block, in cells. The first page has one block, and each has twice as
	// many as the last, up to 1<<shift. So a slab is never more than half empty.
	size  int
	shift int
	pages [][]meter.Cell
	len   uint32
	// holes lists the free blocks, until the shard is unlocked.
	holes []uint32
}

// locate returns the page of a block, how many blocks that holds, and which of them it is.
func (b *slab) locate(i uint32) (page, blocks, nth int) {
	n := int(i) + 1
	shift := min(bits.Len(uint(n))-1, b.shift) & 63
	return shift + n>>shift - 1, 1 << shift, n & (1<<shift - 1)
}

func (b *slab) at(i uint32) block {
	page, _, nth := b.locate(i)
	return b.pages[page][nth*b.size:][:b.size:b.size]
}

func (b *slab) add() uint32 {
	if _, blocks, nth := b.locate(b.len); nth == 0 {
		b.pages = append(b.pages, make([]meter.Cell, blocks*b.size))
	}
	b.len++
	return b.len - 1
}

// classFor returns the first of the shard's slabs whose blocks have room for some cells.
// Each has a third more than the one before.
func (s *shard) classFor(cells int) uint32 {
	for class, room := 0, 1; ; class, room = class+1, room+room/3+2 {
		if class == len(s.slabs) {
			b := slab{size: headerCells + room}
			for 1<<b.shift < pageBlocks && b.size<<(b.shift+1) <= pageCells {
				b.shift++
			}
			s.slabs = append(s.slabs, b)
		}
		if room >= cells {
			return uint32(class)
		}
	}
}

// A large entry keeps the place of its block where others keep a cell: the slab in
// confirmed, the block in spent, and the range of its cells in extra.
func (s *shard) block(e *entry) block { return s.slabs[e.confirmed].at(e.spent) }

// attach gives an entry a block with room for some cells. What it had before stays
// readable until the shard is unlocked.
func (s *shard) attach(e *entry, cells int) block {
	class := s.classFor(cells)
	i := s.slabs[class].add()
	s.release(e)
	e.flags, e.confirmed, e.spent = e.flags|large, class, i
	b := s.block(e)
	b.header().owner = s.position(&e.key)
	return b
}

// release frees the block of e, if it has one, and returns the bytes freed.
func (s *shard) release(e *entry) int64 {
	if e.flags&large == 0 {
		return 0
	}
	from := &s.slabs[e.confirmed]
	e.flags &^= large
	from.holes, s.holed = append(from.holes, e.spent), true
	return s.block(e).bytes()
}

// unlock first moves the last blocks into any holes, now that no count is in use.
func (s *shard) unlock() {
	if s.holed {
		for class := range s.slabs {
			s.squeeze(&s.slabs[class])
		}
		s.holed, s.scratch.large = false, meter.Count{}
	}
	s.mu.Unlock()
}

func (s *shard) squeeze(b *slab) {
	if len(b.holes) == 0 {
		return
	}
	// From the last hole down, the last block is either that hole or in use.
	slices.Sort(b.holes)
	for _, hole := range slices.Backward(b.holes) {
		if b.len--; hole < b.len {
			copy(b.at(hole), b.at(b.len))
			s.at(b.at(hole).header().owner).spent = hole
		}
	}
	b.holes = b.holes[:0]
	page, _, nth := b.locate(b.len)
	b.pages = slices.Delete(b.pages, page+min(nth, 1), len(b.pages))
}
