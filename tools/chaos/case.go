// Package chaos puts real nodes through faults, on loopback and under load, and
// holds them to fixed marks.
package chaos

import (
	"context"
	"slices"
	"time"
)

// Case is one fault and the marks that the nodes must meet in it.
type Case struct {
	Name  string // for choosing cases, such as "nats/frozen"
	Title string // the table's first column
	Quick bool   // also run by e2e/chaos
	Alone bool   // needs the cores to itself
	// Within bounds each try, and is a minute by default.
	Within time.Duration
	// Run notes its figures and misses in the trial. An error means that the
	// case could not be played to its end, which is a miss too.
	Run func(ctx context.Context, t *Trial) error
}

// Cases returns every case, in the order of the table.
func Cases() []Case { return slices.Concat(networkCases(), processCases()) }
