// Package poll runs the rules' Prometheus queries.
//
// Only the node that leads a load asks, so Prometheus gets one query for each
// interval however large the cluster is. The price is that a node which cannot
// reach Prometheus finds out only when it comes to lead.
package poll

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"extauthz/internal/adaptive"
	"extauthz/internal/rules"
)

const (
	// followEvery is how soon queries follow the rules and the leadership.
	followEvery = 100 * time.Millisecond
	// A query has its interval to answer in, and at least minTimeout.
	minTimeout = 5 * time.Second
	warnEvery  = time.Minute
)

// Governor is the part of an [adaptive.Governor] that queries need.
type Governor interface {
	Leads(load string) bool
	Polled(now time.Time, load, gauge string, value float64, trouble adaptive.Health)
}

// A job is a query that is to be run. It is comparable, so a reload that leaves
// it alone leaves it running.
type job struct {
	load, gauge string
	query       rules.Query
}

// Run runs the queries of those loads that this node leads, until ctx ends.
func Run(ctx context.Context, loads func() []*rules.Load, governor Governor, log *slog.Logger) {
	var workers sync.WaitGroup
	defer workers.Wait()
	running := map[job]context.CancelFunc{}
	for ticks := time.Tick(followEvery); ; {
		wanted := jobs(loads(), governor)
		for j, stop := range running {
			if !wanted[j] {
				stop()
				delete(running, j)
			}
		}
		for j := range wanted {
			if running[j] == nil {
				ctx, stop := context.WithCancel(ctx)
				running[j] = stop
				workers.Go(func() { j.run(ctx, governor, log) })
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
	}
}

func jobs(loads []*rules.Load, governor Governor) map[job]bool {
	wanted := map[job]bool{}
	for _, load := range loads {
		for _, gauge := range load.Gauges {
			if gauge.Query != nil && governor.Leads(load.Name) {
				wanted[job{load.Name, gauge.Name, *gauge.Query}] = true
			}
		}
	}
	return wanted
}

// run asks at once and then at each interval, with one query in flight at most.
func (j job) run(ctx context.Context, governor Governor, log *slog.Logger) {
	c := client{query: j.query}
	defer c.close()
	warnings := rate.Sometimes{Interval: warnEvery}
	for ticks := time.Tick(j.query.Interval); ; {
		value, trouble, err := c.ask(ctx, max(j.query.Interval, minTimeout))
		if ctx.Err() != nil {
			return
		}
		if err != nil {
			warnings.Do(func() { log.Warn("Prometheus query failed", "load", j.load, "signal", j.gauge, "error", explain(err)) })
		}
		governor.Polled(time.Now(), j.load, j.gauge, value, trouble)
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
	}
}
