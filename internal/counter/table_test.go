package counter

import (
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"

	"extauthz/internal/meter"
)

const largeBytes = int64(headerCells) * cellBytes

func TestShardAgreesWithAMap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	s, model := shard{seed: [2]uint64{random.Uint64(), random.Uint64()}}, map[Key]uint32{}
	for step := range uint32(60000) {
		// Growing and shrinking take turns.
		if growing := step/6000%2 == 0; s.len > 0 && growing == (random.IntN(5) == 0) {
			position := random.IntN(s.len)
			delete(model, s.at(position).key)
			s.remove(position)
		} else if key := keyOf(random.IntN(4000)); s.find(&key) == nil {
			s.at(s.insert(&key)).amount, model[key] = step+1, step+1
		}
		key, got := keyOf(random.IntN(4000)), uint32(0)
		if e := s.find(&key); e != nil {
			got = e.amount
		}
		if got != model[key] || s.len != len(model) {
			t.Fatalf("step %d: found %d among %d, want %d among %d", step, got, s.len, model[key], len(model))
		}
	}
}

func TestKeysComeAndGoWhileAnIndexChangesSize(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	s, added := shard{seed: [2]uint64{random.Uint64(), random.Uint64()}}, 0
	insert := func() {
		key := keyOf(added)
		s.insert(&key)
		added++
	}
	finish := func(wantSize int) {
		t.Helper()
		steps := 0
		for ; s.next != nil; steps++ {
			equal(t, "a step is short", s.inNext <= (steps+1)*resizeStep, true)
			for range 300 {
				s.remove(random.IntN(s.len))
			}
			insert()
		}
		equal(t, "it took several steps", steps > 1, true)
		equal(t, "slots", len(s.index), wantSize)
		equal(t, "slots in use", len(slices.DeleteFunc(slices.Clone(s.index), func(slot uint32) bool { return slot == 0 })), s.len)
		for position := range s.len {
			equal(t, "position", s.position(&s.at(position).key), position)
		}
	}
	for s.next == nil || len(s.index) < 32<<10 {
		insert()
	}
	finish(64 << 10)
	for s.resize(); s.next == nil; s.resize() {
		s.remove(random.IntN(s.len))
	}
	finish(16 << 10)

	// Removals alone may overtake the next index.
	for s.next == nil {
		insert()
	}
	for s.len > 100 {
		s.remove(random.IntN(s.len))
	}
	s.resize()
	s.resize()
	equal(t, "slots for 100 keys", len(s.index), 256)
	equal(t, "position", s.position(&s.at(99).key), 99)
}

func TestALargeShardKeepsAndFreesWholeRuns(t *testing.T) {
	const keys = (loneChunks + 2*runChunks + 1) * chunkSize
	s := shard{seed: [2]uint64{1, 2}}
	for i := range keys {
		key := keyOf(i)
		s.at(s.insert(&key)).amount = uint32(i)
	}
	for i := keys - 1; i >= 0; i-- {
		key := keyOf(i)
		equal(t, "amount", s.find(&key).amount, uint32(i))
		s.remove(s.position(&key))
		equal(t, "chunks of a broken run", max(len(s.chunks)-loneChunks, 0)%runChunks, 0)
	}
	equal(t, "chunks left", len(s.chunks), 1)
}

func TestAShardIsFullBeforeItsPositionsRunOut(t *testing.T) {
	table := New(Options{MaxBytes: 1 << 40})
	equal(t, "full at ten million", table.full(&shard{len: 10_000_000}), false)
	equal(t, "full near the last position", table.full(&shard{len: positionMask - 1<<20}), true)
}

func TestNamesKeepTheirPartsApart(t *testing.T) {
	var n Name
	keys := map[Key]bool{}
	for _, name := range []Name{n.Text("ab"), n.Text("a").Text("b"), n.Text("ab").Text(""), n.Group("ab"), n.Pattern("ab")} {
		keys[name.Digest().For(minute.Identity())], keys[name.Digest().For(bucket.Identity())] = true, true
	}
	equal(t, "distinct keys", len(keys), 10)
}

func TestEntriesAndRecordsKeepTheCount(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		limit := rapid.SampledFrom([]meter.Limit{minute, monthly, bucket}).Draw(t, "limit")
		limit.Amount = rapid.SampledFrom([]uint64{100, math.MaxUint32 + 1}).Draw(t, "amount")
		table, key, now := newTable(1), keyOf(0), start
		view, model := table.View(), meter.Count{Limit: limit}
		for range 20 {
			now = now.Add(rapid.SampledFrom([]time.Duration{0, time.Millisecond, time.Second, 59 * time.Second}).Draw(t, "gap"))
			cost := rapid.SampledFrom([]uint64{1, 2, math.MaxUint32, math.MaxUint64}).Draw(t, "cost")
			change := rapid.SampledFrom([]func(*meter.Count, meter.Time, *meter.View, uint64){(*meter.Count).Spend, (*meter.Count).Refund}).Draw(t, "change")
			model.Advance(now, view)
			change(&model, now, view, cost)
			with(table, now, key, limit, func(ref *Ref) { change(ref.Count, now, view, cost) })
			if s := table.shard(&key); s.len > 0 {
				s.mu.Lock()
				table.compact(now, s, 0)
				s.unlock()
			}
			peer := newTable(2)
			if err := peer.Merge(now, dump(table, now)); err != nil {
				t.Fatal(err)
			}
			if here, there, want := used(table, now, key, limit), used(peer, now, key, limit), model.Used(now, view); here != want || there != want {
				t.Fatalf("used %d here and %d on a peer, want %d", here, there, want)
			}
		}
	})
}

// Keys of one shard grow, shrink and go, several to a call, so that their blocks move about.
func TestLargeCountsSurviveTheirNeighbours(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	table, view, now := newTable(1), meter.Alone(1), start
	models := make([]meter.Count, 150)
	for i := range models {
		models[i].Reset(minute)
	}
	var x Txn
	for step := range 20000 {
		now = now.Add(time.Duration(random.IntN(400)) * time.Millisecond)
		busy := 1 + step/500%10*16
		picked := slices.Compact(slices.Sorted(slices.Values([]int{random.IntN(busy), random.IntN(busy), random.IntN(len(models))})))
		x.Reset()
		for _, i := range picked {
			x.Add(Key{2: 1, 3: byte(i)}, minute)
		}
		table.Open(now, &x)
		for at, i := range picked {
			count, model := x.Refs[at].Count, &models[i]
			if model.Advance(now, &view); !slices.Equal(count.Cells, model.Cells) || count.Used(now, &view) != model.Used(now, &view) {
				t.Fatalf("step %d: key %d has %+v, want %+v", step, i, count.Cells, model.Cells)
			}
			count.Spend(now, &view, 1)
			model.Spend(now, &view, 1)
		}
		table.Close(&x)
		if dump(table, now); step%3 == 0 {
			table.Sweep(now)
		}
	}
	sweep(table, now.Add(time.Hour))
	equal(t, "stats", table.Stats(), Stats{MaxBytes: 1 << 30})
}

func TestConcurrentCallsChargeAllKeysAsOne(t *testing.T) {
	table, peer := newTable(1), newTable(2)
	keys := []Key{{1, 1, 1}, {1, 2, 1}, {2, 0, 1}, {200, 0, 1}}
	var group sync.WaitGroup
	for worker := range 4 {
		group.Go(func() {
			var x Txn
			for range 500 {
				charge(table, start, &x, minute, keys[worker%2:]...)
				table.Open(start, &x)
				if a, b := x.Refs[1].Count.Used(start, x.View), x.Refs[2].Count.Used(start, x.View); a != b {
					t.Errorf("saw half of a call: %d and %d", a, b)
				}
				table.Close(&x)
			}
		})
	}
	for range 50 {
		must(t, peer.Merge(start, drain(table, start)))
		table.Sweep(start)
	}
	group.Wait()
	must(t, peer.Merge(start, drain(table, start)))
	for i, want := range []uint64{1000, 2000, 2000, 2000} {
		equal(t, "here and on the peer", [2]uint64{used(table, start, keys[i], minute), used(peer, start, keys[i], minute)}, [2]uint64{want, want})
	}
}

func TestSweepFreesMemory(t *testing.T) {
	const keys = 20000
	table := newTable(1)
	for i := range keys {
		spend(table, start, keyOf(i), minute, 1)
		spend(table, start.Add(30*time.Second), keyOf(i), minute, 1)
	}
	equal(t, "large counts are charged", table.Stats().Bytes > keys*(entryBytes+largeBytes), true)
	sweep(table, start.Add(time.Minute))
	equal(t, "bytes with one cell for each key", table.Stats().Bytes, keys*entryBytes)
	equal(t, "used", used(table, start.Add(time.Minute), keyOf(7), minute), 1)
	sweep(table, start.Add(2*time.Minute))
	equal(t, "stats", table.Stats(), Stats{MaxBytes: 1 << 30})
	for i := range table.shards {
		s := &table.shards[i]
		equal(t, "a shard is small", len(s.chunks) <= 1 && len(s.index) <= minIndex && !slices.ContainsFunc(s.slabs, func(b slab) bool { return len(b.pages) > 0 }), true)
	}
}

func TestBlocksTakeAtMostTwiceWhatIsCharged(t *testing.T) {
	for _, keys := range []int{1, 100, 5000} {
		table := newTable(1)
		for i := range keys {
			for second := range 2 + i%50 {
				spend(table, start.Add(time.Duration(second)*time.Second), keyOf(i), minute, 1)
			}
		}
		for _, age := range []time.Duration{0, 80 * time.Second} {
			sweep(table, start.Add(age))
			var taken int64
			for i := range table.shards {
				for _, b := range table.shards[i].slabs {
					taken += block(slices.Concat(b.pages...)).bytes()
				}
			}
			stats := table.Stats()
			if charged := stats.Bytes - stats.Keys*entryBytes; taken < charged || taken > 2*charged {
				t.Errorf("%d keys after %v: pages take %d bytes, and blocks are charged %d", keys, age, taken, charged)
			}
		}
	}
}

func TestFloodFreesNobodyWhoMatters(t *testing.T) {
	const bound = 4000 * entryBytes
	for _, flood := range []meter.Limit{minute, monthly} {
		table := New(Options{Self: 1, MaxBytes: bound})
		kept := []struct {
			limit meter.Limit
			spent uint64
		}{{minute, 100}, {bucket, 5}, {monthly, 1}, {minute, 1}}
		for i := range 400 {
			spend(table, start, keyOf(-1-i), kept[i%4].limit, kept[i%4].spent)
			with(table, start, keyOf(-1-i), kept[i%4].limit, func(ref *Ref) { ref.Refusing = i%4 == 3 })
		}
		for i := range 40000 {
			spend(table, start, keyOf(i), flood, 10)
		}
		for i := range 400 {
			equal(t, "used", used(table, start, keyOf(-1-i), kept[i%4].limit), kept[i%4].spent)
		}
		stats, allowed := table.Stats(), bound
		if flood == monthly {
			allowed += 256 * overflowSlots * (entryBytes + largeBytes + cellBytes)
			equal(t, "a late key is limited by an overflow counter", used(table, start, keyOf(39999), flood) >= 10 && stats.Overflowed > 0, true)
		} else {
			equal(t, "keys were dropped", stats.Evicted > 30000, true)
			allowed += bound / 10
		}
		if stats.Bytes > allowed {
			t.Errorf("%+v, want at most %d bytes", stats, allowed)
		}
	}
}

func TestKeysOfOneCallShareAnOverflowCounter(t *testing.T) {
	table, peer := New(Options{Self: 1, Announce: true}), New(Options{Self: 2})
	charge(table, start, new(Txn), minute, Key{1, 1, 1}, Key{1, 1, 2})
	must(t, peer.Merge(start, drain(table, start)))
	equal(t, "used on a full peer", used(peer, start, Key{1, 1, 3}, minute), 2)
}

func TestKnownKeysAllocateNothing(t *testing.T) {
	for _, limit := range []meter.Limit{minute, monthly, bucket} {
		table, x, now := newTable(1), new(Txn), start
		keys := slices.SortedFunc(slices.Values([]Key{keyOf(1), keyOf(2)}), Key.Compare)
		equal(t, "allocations", testing.AllocsPerRun(1000, func() {
			now = now.Add(10 * time.Millisecond)
			charge(table, now, x, limit, keys...)
		}), 0)
	}
}

func TestSweepOfALargeTableComesInSteps(t *testing.T) {
	const keys = 400_000
	table, x := New(Options{Self: 1, MaxBytes: 1 << 30}), new(Txn)
	for i := range keys {
		charge(table, start, x, minute, keyOf(i))
	}
	for more := true; more; {
		before := table.Stats().Keys
		more = table.Sweep(start.Add(time.Hour))
		equal(t, "a step is short", before-table.Stats().Keys <= sweepStep+walkSlice, true)
	}
	equal(t, "a hundredth has gone", table.Stats().Keys <= keys*0.99 && table.Stats().Keys > keys*0.98, true)
}
