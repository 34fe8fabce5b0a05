package gc

import (
	"runtime"
	"testing"
)

func TestAsideWidensOnlyALoneProcessorAndOnlyMeanwhile(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	for given, want := range map[int]int{1: 2, 3: 3} {
		runtime.GOMAXPROCS(given)
		Aside(func() {
			Aside(func() {})
			if got := runtime.GOMAXPROCS(0); got != want {
				t.Errorf("given %d: %d processors during the work, want %d", given, got, want)
			}
		})
		if got := runtime.GOMAXPROCS(0); got != given {
			t.Errorf("given %d: %d processors afterwards", given, got)
		}
	}
}
