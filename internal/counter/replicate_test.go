package counter

import (
	"math"
	"testing"
	"time"

	"extauthz/internal/meter"
)

func TestPageMeetsEveryKeyWhileOthersAreRemoved(t *testing.T) {
	table, peer, now := newTable(1), newTable(2), start.Add(time.Hour)
	crowded := func(i int) Key {
		key := keyOf(i)
		key[0] %= 2
		return key
	}
	for i := range 3000 {
		spend(table, start, crowded(i), []meter.Limit{monthly, minute, minute}[i%3], 1)
	}
	for cursor := (Cursor{}); !cursor.Done(); table.evict(now, &table.shards[cursor.Shard%2]) {
		var page []byte
		page, cursor = table.Page(now, cursor, Everything, nil, 100)
		must(t, peer.Merge(now, page))
	}
	equal(t, "some were removed", table.Stats().Keys < 2800, true)
	equal(t, "keys met", peer.Stats().Keys, 1000)
}

func TestDrainTellsEachChangeOnce(t *testing.T) {
	table, peer, flushes := newTable(1), newTable(2), 0
	for i := range 1000 {
		spend(table, start, keyOf(i%500), minute, 1)
	}
	flush := func(records []byte) []byte {
		flushes++
		must(t, peer.Merge(start, records))
		return records[:0]
	}
	flush(table.Drain(start, nil, 1000, flush))
	equal(t, "in several parts", flushes > 10, true)
	for i := range 500 {
		equal(t, "used", used(peer, start, keyOf(i), minute), 2)
	}
	equal(t, "bytes left to tell", len(drain(table, start))+len(drain(peer, start)), 0)
}

func TestDrainFindsChangesThatRemovalsHaveMoved(t *testing.T) {
	table, peer, later := newTable(1), newTable(2), start.Add(time.Hour)
	for i := range 3000 {
		spend(table, start, keyOf(i), []meter.Limit{minute, monthly, minute}[i%3], 1)
		if i == 1000 {
			must(t, peer.Merge(later, drain(table, start)))
		}
	}
	sweep(table, later)
	must(t, peer.Merge(later, drain(table, later)))
	equal(t, "keys told of", peer.Stats().Keys, 1000)
}

func TestHolds(t *testing.T) {
	table, asker, key, now := newTable(1), newTable(2), keyOf(0), start
	table.SetView(meter.View{Self: 1, Nodes: 2, Members: 2})
	want := func(what string, held bool, share uint64) {
		t.Helper()
		with(table, now, key, monthly, func(ref *Ref) {
			equal(t, what+": held", ref.Held, held)
			equal(t, what+": share", ref.Count.Room(now, table.View(), 100).Share, share)
		})
	}
	conclude := func(ticket Ticket) {
		must(t, table.MergeOutcome(now, asker.Conclude(now, key, ticket, nil), ticket))
	}
	early, late := Ticket{Clock: 1, Node: 3}, Ticket{Clock: 2, Node: 2}
	spend(table, now, key, monthly, 20)
	answer := table.Hold(now, key, late, Touched, nil)
	table.Hold(now, key, early, Touched, nil)
	conclude(early)
	want("after an earlier outcome", true, 30)
	must(t, asker.Merge(now, answer))
	conclude(late)
	want("after its outcome", false, 40)

	table.Hold(now, key, late, Touched, nil)
	now = now.Add(holdFor)
	want("once lapsed", false, 40)
	table.Hold(now, key, early, Touched, nil)
	conclude(early)
	want("a lapsed ticket outranks nothing", false, 40)
}

func recordOf(limit meter.Limit, mark meter.Mark, cells ...meter.Cell) []byte {
	key := keyOf(0)
	return new(chain).appendRecord(nil, &key, &meter.Count{Limit: limit, Mark: mark, Cells: cells}, Everything)
}

var strayCell = meter.Cell{Born: start, Last: start, Node: 9, Spent: 1}

func badRecords() map[string][]byte {
	return map[string][]byte{
		"a window with a mark": recordOf(minute, meter.Mark{Before: start, Full: start}),
		"no period":            recordOf(meter.Limit{Algorithm: meter.FixedWindow}, meter.Mark{}, strayCell),
		"a time too late":      recordOf(minute, meter.Mark{}, meter.Cell{Born: math.MaxInt64, Spent: 1}),
		"a negative time":      recordOf(minute, meter.Mark{}, meter.Cell{Born: start, Last: -1, Spent: 1}),
		"a cell twice":         recordOf(minute, meter.Mark{}, strayCell, strayCell),
		"going on from none":   (&chain{begun: true}).appendRecord(nil, &Key{}, &meter.Count{Limit: minute, Cells: []meter.Cell{strayCell}}, Everything),
		"cut short":            recordOf(minute, meter.Mark{}, strayCell)[:30],
	}
}

func TestBadRecordsAreRefused(t *testing.T) {
	for name, record := range badRecords() {
		if table := newTable(1); table.Merge(start, record) == nil || table.Stats().Keys > 0 {
			t.Errorf("%s: accepted", name)
		}
	}
}

func TestExpiredRecordDisplacesNothing(t *testing.T) {
	table, key, now := New(Options{Self: 1, MaxBytes: entryBytes}), keyOf(0), start.Add(time.Hour)
	key[1]++
	spend(table, now, key, minute, 1)
	must(t, table.Merge(now, recordOf(minute, meter.Mark{}, strayCell)))
	equal(t, "used", used(table, now, key, minute), 1)
}

func FuzzMerge(f *testing.F) {
	for _, record := range badRecords() {
		f.Add(record)
	}
	for _, limit := range []meter.Limit{minute, monthly, bucket} {
		f.Add(recordOf(limit, meter.Mark{}, strayCell))
	}
	f.Add(recordOf(bucket, meter.Mark{Before: start, Full: math.MaxInt64}, strayCell))
	f.Fuzz(func(t *testing.T, message []byte) {
		for _, limit := range []meter.Limit{minute, monthly, bucket} {
			table, key := newTable(1), keyOf(0)
			first := table.Merge(start, message)
			spend(table, start, key, limit, 2)
			again := table.MergeOutcome(start, message, Ticket{})
			equal(t, "refused both times or neither", first == nil, again == nil)
			// Whatever the records did, the key still counts, and can be passed on.
			spend(table, start, key, limit, 1000)
			if got := used(table, start, key, limit); got < 1000 && !limit.Algorithm.Drains() {
				t.Fatalf("used %d after spending 1000", got)
			}
			must(t, newTable(2).Merge(start, dump(table, start)))
		}
	})
}
