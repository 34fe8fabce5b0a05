package state

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"extauthz/internal/counter"
	"extauthz/internal/meter"
)

func TestARestoredTableAgreesWithOneThatNeverStopped(t *testing.T) {
	limits := []meter.Limit{sliding, monthly, tokens, daily, leaky}
	rapid.Check(t, func(r *rapid.T) {
		n := boot(t, t.TempDir())
		defer func() { n.close() }()
		for range 40 {
			id, limit := rapid.IntRange(0, 1).Draw(r, "key"), rapid.SampledFrom(limits).Draw(r, "limit")
			switch step := rapid.IntRange(0, 15).Draw(r, "step"); {
			case step < 7:
				n.spend(id, limit, rapid.Uint64Range(1, 30).Draw(r, "cost"))
			case step < 10:
				n.refund(id, limit, rapid.Uint64Range(1, 60).Draw(r, "refund"))
			case step < 14:
				n.now = n.now.Add(rapid.SampledFrom([]time.Duration{time.Millisecond, time.Second, 20 * time.Minute}).Draw(r, "wait"))
				for range 100 {
					n.table.Sweep(n.now)
				}
			default:
				n.tick()
			}
		}
		n.tick()
		restored := n.crash()
		defer restored.close()
		for _, limit := range limits {
			for id := range 2 {
				if got, want := restored.used(id, limit), n.used(id, limit); got != want {
					r.Fatalf("key %d of %+v: %d used, want %d", id, limit, got, want)
				}
			}
		}
	})
}

func TestABucketRefundedToNothingStaysSo(t *testing.T) {
	for _, limit := range []meter.Limit{tokens, daily} {
		n := boot(t, t.TempDir())
		n.spend(0, limit, 50)
		n.tick()
		n.refund(0, limit, 50)
		n.now = n.now.Add(time.Second)
		for range 200 {
			n.table.Sweep(n.now)
		}
		n.tick()
		equal(t, "used", n.crash().used(0, limit), 0)
	}
}

func TestRunSavesAsItGoesAndAtTheEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := boot(t, t.TempDir())
		ctx, stop := context.WithCancel(t.Context())
		go n.Run(ctx)
		synctest.Wait()
		n.spend(0, monthly, 7)
		time.Sleep(saveEvery + time.Second)
		equal(t, "used after a crash", boot(t, folderWith(t, n.read(fileName))).used(0, monthly), 7)

		written := n.Stats().Written
		n.used(0, monthly)
		time.Sleep(time.Minute)
		equal(t, "bytes written while nothing changed", n.Stats().Written, written)

		n.spend(0, monthly, 2)
		stop()
		synctest.Wait()
		equal(t, "used after a stop", boot(t, n.dir).used(0, monthly), 9)
	})
}

func TestASaveCostsWhatChanged(t *testing.T) {
	n := boot(t, t.TempDir())
	n.fill(5000, monthly)
	for range 50 {
		n.now = n.now.Add(time.Minute)
		n.spend(0, sliding, 1)
	}
	n.tick()
	n.tick()
	n = n.crash()
	n.tick()
	equal(t, "bytes written after a restart", n.Stats().Written, 0)
	n.spend(0, sliding, 1)
	n.tick()
	if written := n.Stats().Written; written == 0 || written > 80 {
		t.Errorf("%d bytes written for one cell", written)
	}
}

func TestWhatPeersSpentIsSavedOnce(t *testing.T) {
	n, peer := boot(t, t.TempDir()), boot(t, t.TempDir())
	n.tick()
	peer.spend(0, monthly, 5)
	records, _ := peer.table.Page(start, counter.Cursor{}, counter.Everything, nil, 1<<20)
	must(t, n.table.Merge(start, records))
	n.tick()
	written := n.Stats().Written
	must(t, n.table.Merge(start, records))
	n.tick()
	equal(t, "bytes written after a repeat", n.Stats().Written, written)
	equal(t, "used", n.crash().used(0, monthly), 5)
}

func TestUnsavedKeysAreFoundAfterOthersExpire(t *testing.T) {
	n := boot(t, t.TempDir())
	n.fill(30_000, sliding)
	n.tick()
	n.tick()
	n.fill(3000, monthly)
	n.now = n.now.Add(2 * time.Hour)
	for range 200 {
		n.table.Sweep(n.now)
	}
	n.tick()
	equal(t, "keys", n.crash().table.Stats().Keys, 3000)
}

func TestTheJournalIsCompacted(t *testing.T) {
	n := boot(t, t.TempDir())
	n.minJournal = 0
	n.fill(100, monthly)
	n.tick()
	snapshot := n.Stats().Bytes
	for range 20 {
		n.fill(100, monthly)
		if n.tick(); n.Stats().Bytes > 2*snapshot {
			t.Fatalf("%d bytes, for a snapshot of %d", n.Stats().Bytes, snapshot)
		}
	}
	equal(t, "used", n.crash().used(99, monthly), 21)
}

func TestSavesGoOnDuringASlowRewrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := boot(t, t.TempDir())
		n.fill(5000, monthly)
		n.tick()
		n.stale = true
		var spent, survives uint64
		n.writeAt = func(f *os.File, b []byte, at int64) (int, error) {
			if n.next != nil && f == n.next.File && len(b) >= frameSize && spent < 3 {
				time.Sleep(saveEvery)
				n.spend(-1, sliding, 1)
				spent++
			} else if n.next != nil {
				survives = boot(t, folderWith(t, n.read(fileName))).used(-1, sliding)
			}
			return f.WriteAt(b, at)
		}
		n.tick()
		equal(t, "used in the old file", survives, 3)
		equal(t, "used in the new file", n.crash().used(-1, sliding), 3)
	})
}

func TestASmallerTableKeepsQuotasFirst(t *testing.T) {
	n := boot(t, t.TempDir())
	for id := range 20_000 {
		n.spend(id, sliding, sliding.Amount) // Exhausted, so that no eviction takes it.
	}
	n.tick()
	n.fill(2000, monthly)
	n.tick()
	n = n.crash()
	n.fill(2000, monthly)
	n.tick()
	n.close()
	for _, c := range []struct {
		bound int64
		all   bool
	}{{1 << 20, true}, {200 << 10, false}} {
		small := newNode(t, n.dir, c.bound)
		small.Restore()
		if bytes := small.table.Stats().Bytes; bytes > c.bound || bytes < c.bound/2 { // A small table keeps half in reserve.
			t.Errorf("%d bytes restored into %d", bytes, c.bound)
		}
		small.logged("did not fit", 1)
		for id := 0; c.all && id < 2000; id++ {
			equal(t, "a quota", small.used(id, monthly), 2)
		}
		small.close()
	}
}

func TestTheNumberOfMembersIsKept(t *testing.T) {
	n := boot(t, t.TempDir())
	for _, step := range [][2]int{{3, 3}, {0, 3}, {5, 5}, {1, 1}} {
		n.cluster = step[0]
		n.tick()
		n.close()
		n = newNode(t, n.dir, 1<<20)
		equal(t, "members", n.Restore(), step[1])
	}
}

func TestFilesArePrivate(t *testing.T) {
	n := boot(t, filepath.Join(t.TempDir(), "new", "folder"))
	n.tick()
	must(t, os.Chmod(n.path(fileName), 0o644))
	n = n.crash()
	n.tick()
	for name, want := range map[string]fs.FileMode{"..": 0o700, ".": 0o700, fileName: 0o600, lockName: 0o600} {
		info, err := os.Stat(n.path(name))
		must(t, err)
		equal(t, name, info.Mode().Perm(), want)
	}
}
