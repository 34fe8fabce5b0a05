// Package gc paces the garbage collector for a heap that is mostly one table
// without pointers.
//
// Go's default lets the heap double. While it is small, gRPC's garbage then
// brings a collection every few milliseconds; once the table is large, memory
// doubles to spare collections that cost little.
package gc

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

const (
	minHeadroom   = 64 << 20
	minPercent    = 10
	seldomPercent = 400
	// Rules are full of pointers, so each collection costs in proportion to them.
	ruleHeadroom = 2 << 10
	mostForRules = 256 << 20
	// runtimeFloor is the runtime's least heap goal, which GOGC scales too.
	runtimeFloor = 4 << 20
)

// Run lets the heap grow, between collections, by the most of 64 MiB, a tenth of what
// is live, and 2 KiB for each rule. It changes nothing if GOGC is set. It returns when
// ctx ends, with the earlier setting back in place.
func Run(ctx context.Context, rules func() int) {
	if os.Getenv("GOGC") != "" {
		<-ctx.Done()
		return
	}
	most := uint64(mostForRules)
	if limit, ok := Limit(); ok {
		most = min(most, limit/8)
	}
	wanted := func() int { return percent(live(), min(uint64(rules())*ruleHeadroom, most)) }
	current := wanted()
	defer debug.SetGCPercent(debug.SetGCPercent(current))

	// A percentage that suited a small heap would multiply a grown one, so look
	// after each collection. The ticker covers one that began before its marker.
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	collected := nextCollection()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		case <-collected:
			collected = nextCollection()
		}
		if next := wanted(); next != current { // setting it stops the world
			current = next
			debug.SetGCPercent(current)
		}
	}
}

// Seldom puts off collections until restore is called, for work that keeps nearly all
// that it allocates. It changes nothing if GOGC is set.
func Seldom() (restore func()) {
	if os.Getenv("GOGC") != "" {
		return func() {}
	}
	before := debug.SetGCPercent(seldomPercent)
	return func() { debug.SetGCPercent(before) }
}

func percent(live, forRules uint64) int {
	return max(minPercent, int(100*max(minHeadroom, forRules)/max(live, runtimeFloor)))
}

// live returns the bytes that GOGC is a percentage of.
func live() uint64 {
	samples := []metrics.Sample{
		{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}, {Name: "/gc/scan/globals:bytes"},
	}
	metrics.Read(samples)
	var total uint64
	for _, s := range samples {
		total += s.Value.Uint64()
	}
	return total
}

func nextCollection() <-chan struct{} {
	collected := make(chan struct{})
	// The marker is a pointer, since the runtime packs tiny objects without any.
	runtime.AddCleanup(new(*byte), func(c chan struct{}) { close(c) }, collected)
	return collected
}

// Limit returns the container's memory limit in bytes, if it has one.
func Limit() (bytes uint64, ok bool) {
	bytes, err := memlimit.FromCgroup()
	return bytes, err == nil && bytes > 0
}
