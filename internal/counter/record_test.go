package counter

import (
	"encoding/hex"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"extauthz/internal/meter"
)

func decodeAll(tb rapid.TB, message []byte) (records []record) {
	err := newTable(1).eachRecord(message, func(_ *shard, r *record) {
		records = append(records, record{r.key, r.limit, r.mark, slices.Clone(r.cells)})
	})
	if err != nil {
		tb.Fatal(err)
	}
	return records
}

func sameRecord(a, b record) bool {
	return a.key == b.key && a.limit == b.limit && a.mark == b.mark && slices.Equal(a.cells, b.cells)
}

func TestChainedRecordsDecodeAsTheyWere(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var last chain
		var message []byte
		var want []record
		odd := func(cell *meter.Cell) bool { return cell.Spent%2 == 1 }
		for i := range rapid.IntRange(1, 40).Draw(t, "records") {
			r := record{key: keyOf(i)}
			switch rapid.IntRange(0, 9).Draw(t, "break") {
			case 0:
				last = chain{}
			case 1:
				message, want = appendBareRecord(message, &r.key), append(want, r)
				continue
			}
			r.limit = rapid.SampledFrom([]meter.Limit{minute, monthly, bucket}).Draw(t, "limit")
			r.limit.Amount = rapid.Uint64Range(0, 1).Draw(t, "amount")
			if r.limit.Algorithm.Drains() && rapid.Bool().Draw(t, "marked") {
				r.mark = meter.Mark{Before: start, Full: start}
			}
			count, born := meter.Count{Limit: r.limit, Mark: r.mark}, meter.Time(0)
			for range rapid.IntRange(0, 3).Draw(t, "cells") {
				born += meter.Time(rapid.Int64Range(1, int64(start)).Draw(t, "gap"))
				cell := meter.Cell{Born: born, Last: start, Node: meter.NodeID(rapid.Uint32().Draw(t, "node")), Spent: rapid.Uint64().Draw(t, "spent")}
				if count.Cells = append(count.Cells, cell); odd(&cell) {
					r.cells = append(r.cells, cell)
				}
			}
			if message = last.appendRecord(message, &r.key, &count, odd); r.cells != nil || r.mark != (meter.Mark{}) {
				want = append(want, r)
			}
		}
		if got := decodeAll(t, message); !slices.EqualFunc(got, want, sameRecord) {
			t.Fatalf("got %+v, want %+v", got, want)
		}
	})
}

// State files of format 1 hold records like these, so they must always decode.
func TestStoredChainedRecords(t *testing.T) {
	key := strings.Repeat("00", 16)
	message, err := hex.DecodeString("0a1e0a10" + key + "109101186422050964000200" + "0a190a10" + key + "42050103000300")
	must(t, err)
	limit := meter.Limit{Amount: 100, Period: meter.Period{Count: 2, Unit: meter.Minute}, Algorithm: meter.SlidingWindow}
	want := []record{
		{limit: limit, cells: []meter.Cell{{Node: 9, Born: 100, Last: 100, Spent: 2}}},
		{limit: limit, cells: []meter.Cell{{Node: 8, Born: 98, Last: 98, Spent: 3}}},
	}
	if got := decodeAll(t, message); !slices.EqualFunc(got, want, sameRecord) {
		t.Fatalf("got %+v, want %+v", got, want)
	}
}

func TestNewsOfAKeyIsSmall(t *testing.T) {
	const keys = 1000
	table := newTable(1<<32 - 1)
	for i := range keys {
		spend(table, start.Add(time.Duration(i)*50*time.Microsecond), keyOf(i), minute, 1)
	}
	equal(t, "bytes for a key", len(drain(table, start.Add(time.Second)))/keys, 29)
}
