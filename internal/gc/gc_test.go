package gc

import (
	"context"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

const mib = 1 << 20

func read(name string) uint64 {
	samples := []metrics.Sample{{Name: name}}
	metrics.Read(samples)
	return samples[0].Value.Uint64()
}

func TestPercent(t *testing.T) {
	for live, want := range map[uint64]int{0: 1600, 4 * mib: 1600, 64 * mib: 100, 320 * mib: 20, 640 * mib: 10, 1 << 40: 10} {
		if got := percent(live, 0); got != want {
			t.Errorf("percent(%d) = %d, want %d", live, got, want)
		}
	}
	if got := percent(100*mib, 200*mib); got != 200 {
		t.Errorf("with 200 MiB for rules over 100 MiB: %d, want 200", got)
	}
}

func TestHeadroomFollowsTheHeap(t *testing.T) {
	t.Setenv("GOGC", "")
	defer debug.SetGCPercent(debug.SetGCPercent(77))
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { Run(ctx, func() int { return 100 }) })

	for _, size := range []int{0, 200 * mib, 0} {
		table := make([]byte, size)
		for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(5 * time.Millisecond) {
			runtime.GC()
			headroom := (read("/gc/heap/goal:bytes") - read("/gc/heap/live:bytes")) / mib
			if headroom >= 58 && headroom <= 66 {
				break
			}
			if time.Now().After(deadline) {
				t.Fatalf("headroom over a table of %d MiB is %d MiB, want about 64", size/mib, headroom)
			}
		}
		runtime.KeepAlive(table)
	}

	cancel()
	running.Wait()
	if got := read("/gc/gogc:percent"); got != 77 {
		t.Errorf("GOGC is %d after Run, want 77 again", got)
	}
}

func TestSeldomLastsUntilRestored(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(77))
	for setting, want := range map[string]uint64{"": 400, "77": 77} {
		t.Setenv("GOGC", setting)
		restore := Seldom()
		meanwhile := read("/gc/gogc:percent")
		if restore(); meanwhile != want || read("/gc/gogc:percent") != 77 {
			t.Errorf("GOGC=%q: %d meanwhile and %d afterwards, want %d and 77", setting, meanwhile, read("/gc/gogc:percent"), want)
		}
	}
}

func TestUserSettingIsKept(t *testing.T) {
	t.Setenv("GOGC", "77")
	defer debug.SetGCPercent(debug.SetGCPercent(77))
	synctest.Test(t, func(t *testing.T) {
		go Run(t.Context(), nil)
		synctest.Wait()
		if got := read("/gc/gogc:percent"); got != 77 {
			t.Errorf("GOGC is %d, want 77", got)
		}
	})
}
