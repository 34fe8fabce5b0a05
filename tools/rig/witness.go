package rig

import (
	"net/http"
	"slices"
	"sync"
	"time"
)

// Witness is a backend that records what reaches it, for each X-User. A request
// with a duration in X-Hold gets its headers at once, and stays in flight for that
// long. The zero value is ready for [Rig.Serve].
type Witness struct {
	mu     sync.Mutex
	byUser map[string]Seen
}

// Seen is what a Witness knows of one user.
type Seen struct {
	Arrivals               []time.Time // in order
	InFlight, MostInFlight int
}

// Seen returns a user's record so far.
func (w *Witness) Seen(user string) Seen {
	w.mu.Lock()
	defer w.mu.Unlock()
	seen := w.byUser[user]
	seen.Arrivals = slices.Clone(seen.Arrivals)
	return seen
}

func (w *Witness) ServeHTTP(out http.ResponseWriter, req *http.Request) {
	user := req.Header.Get("X-User")
	w.update(user, func(s *Seen) {
		s.Arrivals = append(s.Arrivals, time.Now())
		s.InFlight++
		s.MostInFlight = max(s.MostInFlight, s.InFlight)
	})
	// This runs before the response ends, and so before Envoy can report it done.
	defer w.update(user, func(s *Seen) { s.InFlight-- })
	if hold, err := time.ParseDuration(req.Header.Get("X-Hold")); err == nil {
		out.(http.Flusher).Flush()
		_ = Sleep(req.Context(), hold) // a client may leave
	}
}

func (w *Witness) update(user string, change func(*Seen)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.byUser == nil {
		w.byUser = map[string]Seen{}
	}
	seen := w.byUser[user]
	change(&seen)
	w.byUser[user] = seen
}
