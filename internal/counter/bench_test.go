package counter

import (
	"errors"
	"fmt"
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

// BenchmarkBusyCluster is all that three tables do for a call, with more keys than the
// processor's caches hold and each of them called once a second for over a period.
func BenchmarkBusyCluster(b *testing.B) {
	const perSecond = 30_000
	for _, amount := range []uint64{1000, 100_000_000} {
		b.Run(fmt.Sprint("limit ", amount), func(b *testing.B) {
			var tables [3]*Table
			for i := range tables {
				self := meter.NodeID(i + 1)
				tables[i] = New(Options{Self: self, MaxBytes: 1 << 30, Announce: true, Save: true})
				tables[i].SetView(meter.View{Self: self, Nodes: 3, Members: 3})
			}
			limit, keys, x, calls := minute, manyKeys(perSecond), new(Txn), 0
			limit.Amount = amount
			var records []byte
			call := func() {
				calls++
				now := start.Add(time.Duration(calls) * time.Second / perSecond)
				charge(tables[(calls+calls/perSecond)%3], now, x, limit, keys[calls%perSecond])
				for i, table := range tables {
					if calls%(perSecond/6) == 0 {
						records = table.Drain(now, records[:0], 1<<30, nil)
						must(b, errors.Join(tables[(i+1)%3].Merge(now, records), tables[(i+2)%3].Merge(now, records)))
					}
					if calls%(perSecond/10) == 0 {
						table.Sweep(now)
					}
					for at := (Cursor{}); calls%(2*perSecond) == 0 && !at.Done(); {
						records, at = table.Unsaved(now, at, records[:0], 32<<10)
					}
				}
			}
			for range 70 * perSecond {
				call()
			}
			for b.Loop() {
				call()
			}
			b.ReportMetric(float64(tables[0].Stats().Bytes)/perSecond, "B/key")
		})
	}
}

// BenchmarkLongestStep finds the longest that a new key, a snapshot or expiry runs without letting calls in.
func BenchmarkLongestStep(b *testing.B) {
	for _, keys := range []int{1_000_000, 10_000_000} {
		b.Run(fmt.Sprint(keys, " keys"), func(b *testing.B) {
			longest := func(unit string, step func() (done bool)) {
				var most time.Duration
				for done := false; !done; {
					began := time.Now()
					done = step()
					most = max(most, time.Since(began))
				}
				b.ReportMetric(most.Seconds()*1e3, unit)
			}
			for b.Loop() {
				table, x := New(Options{Self: 1, MaxBytes: 1 << 30}), new(Txn)
				added := 0
				longest("growth-ms", func() bool {
					charge(table, start, x, minute, keyOf(added))
					added++
					return added == keys
				})
				var records []byte
				var at Cursor
				longest("snapshot-ms", func() bool {
					records, at = table.Page(start, at, Everything, records[:0], 32<<10)
					return at.Done()
				})
				longest("expiry-ms", func() bool {
					table.Sweep(start.Add(time.Hour))
					return table.Stats().Keys == 0
				})
			}
		})
	}
}
