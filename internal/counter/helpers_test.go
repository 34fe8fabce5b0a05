package counter

import (
	"strconv"
	"testing"
	"time"

	"extauthz/internal/meter"
)

var (
	start   = meter.At(time.Date(2027, time.January, 4, 0, 0, 0, 0, time.UTC))
	minute  = meter.Limit{Amount: 100, Period: meter.Period{Count: 1, Unit: meter.Minute}, Algorithm: meter.SlidingWindow}
	monthly = meter.Limit{Amount: 100, Period: meter.Period{Count: 1, Unit: meter.Month}, Algorithm: meter.FixedWindow}
	bucket  = meter.Limit{Amount: 100, Period: minute.Period, Algorithm: meter.TokenBucket, Burst: 5}
)

func newTable(self meter.NodeID) *Table {
	return New(Options{Self: self, MaxBytes: 1 << 30, Announce: true})
}

func keyOf(i int) Key { return Name(nil).Text(strconv.Itoa(i)).Digest() }

func with(t *Table, now meter.Time, key Key, limit meter.Limit, use func(*Ref)) {
	var x Txn
	x.Add(key, limit)
	t.Open(now, &x)
	defer t.Close(&x)
	use(&x.Refs[0])
}

func spend(t *Table, now meter.Time, key Key, limit meter.Limit, cost uint64) {
	with(t, now, key, limit, func(ref *Ref) {
		ref.Count.Spend(now, t.View(), cost)
		ref.Changed = true
	})
}

// charge is spend on a Txn that is reused, as a server's is.
func charge(t *Table, now meter.Time, x *Txn, limit meter.Limit, keys ...Key) {
	x.Reset()
	for _, key := range keys {
		x.Add(key, limit)
	}
	t.Open(now, x)
	for i := range x.Refs {
		x.Refs[i].Count.Spend(now, x.View, 1)
		x.Refs[i].Changed = true
	}
	t.Close(x)
}

func used(t *Table, now meter.Time, key Key, limit meter.Limit) (n uint64) {
	with(t, now, key, limit, func(ref *Ref) { n = ref.Count.Used(now, t.View()) })
	return n
}

func drain(t *Table, now meter.Time) []byte { return t.Drain(now, nil, 1<<30, nil) }

func dump(t *Table, now meter.Time) []byte {
	records, _ := t.Page(now, Cursor{}, Everything, nil, 1<<30)
	return records
}

// sweep runs Sweep long enough to finish a pass and make a whole one.
func sweep(t *Table, now meter.Time) {
	for range 20 * time.Second / SweepEvery {
		t.Sweep(now)
	}
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func equal[T comparable](tb testing.TB, what string, got, want T) {
	tb.Helper()
	if got != want {
		tb.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}
