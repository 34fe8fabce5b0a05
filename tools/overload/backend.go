package overload

import (
	"context"
	"net/http"
	"sync"
	"time"
	"unicode/utf8"
)

// backend serves calls first come, first served, with a number of workers. It
// drops a call whose caller leaves the queue, but finishes one that it has begun.
type backend struct {
	mu      sync.Mutex
	workers int
	busy    int
	queue   []job
	served  int
	worked  time.Duration
	lag     time.Duration
	garbled map[string]bool // headers that have arrived with invalid UTF-8
}

type job struct {
	ctx  context.Context
	done chan struct{}
}

func (b *backend) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	j := job{r.Context(), make(chan struct{})}
	b.mu.Lock()
	for _, name := range loggedHeaders {
		b.garbled[name] = b.garbled[name] || !utf8.ValidString(r.Header.Get(name))
	}
	b.queue = append(b.queue, j)
	b.dispatchLocked()
	b.mu.Unlock()
	select {
	case <-j.done:
	case <-j.ctx.Done():
	}
}

// setWorkers lets calls that have begun finish.
func (b *backend) setWorkers(n int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.workers = n
	b.dispatchLocked()
}

func (b *backend) dispatchLocked() {
	for ; b.busy < b.workers && len(b.queue) > 0; b.queue = b.queue[1:] {
		if j, began := b.queue[0], time.Now(); j.ctx.Err() == nil {
			b.busy++
			time.AfterFunc(CallTime, func() { b.finish(j, began) })
		}
	}
}

func (b *backend) finish(j job, began time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	took := time.Since(began)
	b.busy, b.served, b.worked, b.lag = b.busy-1, b.served+1, b.worked+took, max(b.lag, took-CallTime)
	b.dispatchLocked()
	close(j.done)
}

// report fills in what the backend saw. Timers run over, so a worker's rate is measured.
func (b *backend) report(r *Result) {
	b.mu.Lock()
	defer b.mu.Unlock()
	r.WorkerRate = float64(b.served) / b.worked.Seconds()
	r.Lag = max(r.Lag, b.lag)
	for _, name := range loggedHeaders {
		if b.garbled[name] {
			r.Garbled = append(r.Garbled, name)
		}
	}
}
