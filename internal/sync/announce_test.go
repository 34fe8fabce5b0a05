package sync_test

import (
	"fmt"
	"testing"
	"time"
)

func TestBusyNodesAnnounceOnceInAGapAndOutOfStep(t *testing.T) {
	const nodes, seconds, gap = 5, 4, 50 * time.Millisecond
	w := newWorld(t, 1, nodes, limitOf(1_000_000, "hour"))
	for i := range (seconds + 2) * 1000 {
		for _, n := range w.nodes {
			n.send(time.Duration(i)*time.Millisecond, request(1, fmt.Sprint("k=", i%20)))
		}
	}
	w.run(time.Second)
	messages, moments := 0, map[time.Time]bool{}
	w.tap = func([]byte) {
		messages++
		moments[w.now.Truncate(time.Millisecond)] = true
	}
	w.run(seconds * time.Second)
	if want := nodes * int(seconds*time.Second/gap); messages != want || len(moments) < want/2 {
		t.Errorf("%d messages in %d different milliseconds, want %d in at least half as many", messages, len(moments), want)
	}
}
