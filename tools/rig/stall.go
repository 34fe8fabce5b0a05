package rig

import "time"

// WatchStalls keeps a timer ticking until stop is called, which returns the most
// that it ran late. That is evidence that the machine itself held a test up.
func WatchStalls() (stop func() time.Duration) {
	const tick = time.Millisecond
	result := make(chan time.Duration)
	done := make(chan struct{})
	go func() {
		var longest time.Duration
		for last, ended := time.Now(), false; !ended; {
			select {
			case <-done:
				ended = true
			case <-time.After(tick):
			}
			now := time.Now()
			longest, last = max(longest, now.Sub(last)-tick), now
		}
		result <- longest
	}()
	return func() time.Duration {
		close(done)
		return <-result
	}
}
