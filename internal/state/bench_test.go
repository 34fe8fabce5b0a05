package state

import (
	"testing"
	"time"

	"extauthz/internal/counter"
)

func BenchmarkAMillionKeys(b *testing.B) {
	n := boot(b, b.TempDir())
	n.fill(500_000, monthly)
	n.fill(500_000, sliding)
	n.tick()
	b.Run("restore", func(b *testing.B) {
		dir := folderWith(b, n.read(fileName))
		for b.Loop() {
			boot(b, dir).close()
		}
		b.ReportMetric(float64(n.Stats().Bytes)/1e6, "MB")
	})
	n.tick()
	b.Run("rewrite", func(b *testing.B) {
		for b.Loop() {
			n.stale = true
			n.tick()
		}
	})
	b.Run("save nothing", func(b *testing.B) {
		for b.Loop() {
			n.tick()
		}
	})
	b.Run("save 100,000", func(b *testing.B) {
		n.minJournal = 1 << 40
		for b.Loop() {
			b.StopTimer()
			n.now = n.now.Add(time.Second)
			n.fill(100_000, sliding)
			b.StartTimer()
			n.tick()
		}
	})
	// A frame is the most that is done without a pause, and spans several holds of a lock.
	b.Run("one frame", func(b *testing.B) {
		var frame []byte
		for at := (counter.Cursor{}); b.Loop(); {
			if frame, at = n.table.Page(n.now, at, counter.Everything, frame[:0], frameSize); at.Done() {
				at = counter.Cursor{}
			}
		}
	})
}
