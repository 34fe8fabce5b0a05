package counter

// A large table is not in the processor's caches, and a count lies three dependent
// loads away, each as slow as a whole merge. Loads that do not depend on each other
// overlap. So whoever is about to visit several counts first reads its way to all of
// them, a step at a time. That changes nothing, and may stop short.

// warmBatch is about as many loads as a processor keeps in flight.
const warmBatch = 16

// place is where an entry lies.
type place struct {
	shard    *shard
	position int
}

// warm is warmLocked for those of the keys whose shards are free.
func (t *Table) warm(keys []*Key) {
	var locked [warmBatch]*Key
	n := 0
	for _, key := range keys {
		if n > 0 && locked[n-1].shard() == key.shard() || t.shard(key).mu.TryLock() {
			locked[n] = key
			n++
		}
	}
	t.warmLocked(locked[:n])
	for i, key := range locked[:n] {
		if i == 0 || locked[i-1].shard() != key.shard() {
			t.shard(key).mu.Unlock()
		}
	}
}

// warmLocked takes at most warmBatch keys. Its result only keeps the loads from
// being optimised away.
//
//go:noinline
func (t *Table) warmLocked(keys []*Key) (read uint64) {
	var hashes [warmBatch]uint64
	for i, key := range keys {
		if s := t.shard(key); s.len > 0 {
			hashes[i] = s.hash(key)
			read += uint64(s.index[hashes[i]&s.index.mask()])
			read += uint64(len(s.chunks[0]))
		}
	}
	var room [warmBatch]place
	places := room[:0]
	for i, key := range keys {
		if s := t.shard(key); s.len > 0 {
			if slot := s.index.candidate(hashes[i], hashes[i]); s.index[slot] != 0 {
				places = append(places, place{s, s.index.position(slot)})
			}
		}
	}
	return read + warmPlaces(places)
}

// warmPlaces is warmLocked for entries that have been found.
//
//go:noinline
func warmPlaces(places []place) (read uint64) {
	for _, p := range places {
		if read += uint64(p.shard.at(p.position).flags); p.position/64 < len(p.shard.unsaved) {
			read += p.shard.unsaved[p.position/64]
		}
	}
	// Cells expire at the start, and change at the end.
	for _, p := range places {
		if e := p.shard.at(p.position); e.flags&large != 0 {
			b := p.shard.block(e)
			h, cells, first, last := b.header(), b.cells(), int(e.extra[0]), max(int(e.extra[1])-1, 0)
			read += h.Limit.Amount + h.Recent[0] + uint64(h.owner) + uint64(cells[min(first, last)].Last) +
				uint64(cells[max(last-2, 0)].Born) + cells[max(last-1, 0)].Spent + uint64(cells[last].Flags)
		}
	}
	return read
}
