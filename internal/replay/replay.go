// Package replay runs an access log through the real limiter, on the log's own clock.
//
// It streams, so its memory does not grow with the log. The price is that lines are
// put in order only within a window, and that counts of clients are exact only up to a
// number of them. The report says when either bound was met.
package replay

import (
	"context"
	"io"
	"math"
	"sync"

	"extauthz/internal/rules"
)

// maxHeld bounds the bytes of values in the window, and again in requests in flight.
const maxHeld = 128 << 20

// Options configures a replay.
type Options struct {
	// Window is how many lines a request may be out of place.
	Window int
	// Top is how many clients to report.
	Top int
	// ShowSecrets reports the values of secret keys in place of their digests.
	ShowSecrets bool
	// Progress, if set, is told now and then how many lines have been read.
	Progress func(lines int)
}

// Run replays a log, gzipped or not, against one of set's domains. If reading
// fails or ctx ends, it returns the report so far with the error.
func Run(ctx context.Context, set *rules.Set, domain *rules.Domain, log io.Reader, options Options) (Report, error) {
	l := newLayout(set, domain)
	p := newPlayer(set, domain, l, options)
	r := &reader{options: options, parser: newParser(l), batches: make(chan batch)}
	// Reading takes nearly as long as deciding, so each has a core.
	var playing sync.WaitGroup
	playing.Go(func() {
		for b := range r.batches {
			p.play(b)
		}
	})
	err := r.run(ctx, log)
	playing.Wait()
	last := p.now
	p.finishUntil(math.MaxInt64)
	return p.report(last, r.skipped), err
}
