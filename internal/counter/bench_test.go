package counter

import (
	"runtime"
	"testing"
	"time"

	"extauthz/internal/meter"
)

func manyKeys(n int) []Key {
	keys := make([]Key, n)
	for i := range keys {
		keys[i] = keyOf(i)
	}
	return keys
}

func benchmarkCalls(b *testing.B, keys []Key, limit meter.Limit) {
	table, x, now := New(Options{Self: 1, MaxBytes: 1 << 30}), new(Txn), start
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		now = now.Add(10 * time.Microsecond)
		charge(table, now, x, limit, keys[i%len(keys)])
	}
}

func BenchmarkHotKey(b *testing.B) {
	for _, limit := range []meter.Limit{minute, monthly, bucket} {
		b.Run(limit.Algorithm.String(), func(b *testing.B) { benchmarkCalls(b, manyKeys(1), limit) })
	}
}

func Benchmark100000Keys(b *testing.B) { benchmarkCalls(b, manyKeys(100000), minute) }

// BenchmarkNewKeys fills its table, and then drops a key for each one.
func BenchmarkNewKeys(b *testing.B) {
	table, x := New(Options{Self: 1, MaxBytes: 16 << 20}), new(Txn)
	for i := 0; b.Loop(); i++ {
		charge(table, start, x, minute, keyOf(i))
	}
}

// BenchmarkDrainAndMerge charges a thousand keys and tells a peer.
func BenchmarkDrainAndMerge(b *testing.B) {
	table, peer, x, keys := newTable(1), newTable(2), new(Txn), manyKeys(1000)
	var records []byte
	b.ReportAllocs()
	for b.Loop() {
		for _, key := range keys {
			charge(table, start, x, minute, key)
		}
		records = table.Drain(start, records[:0], 1<<30, nil)
		must(b, peer.Merge(start, records))
	}
}

func BenchmarkKeySeenOnce(b *testing.B) {
	const keys = 1000000
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapInuse)
	}
	for b.Loop() {
		before, table, x := heap(), New(Options{Self: 1, MaxBytes: 1 << 30}), new(Txn)
		for i := range keys {
			charge(table, start, x, minute, keyOf(i))
		}
		b.ReportMetric((heap()-before)/float64(table.Stats().Keys), "heap-B/key")
		runtime.KeepAlive(table)
	}
}
