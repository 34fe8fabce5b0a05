package gc

import (
	"runtime"
	"sync"
)

var aside struct {
	sync.Mutex
	running int
	// widened is set while the runtime has a processor more than it was given.
	widened bool
}

// Aside runs work that waits for the disk or computes for long. With one processor, Go
// would let that keep calls waiting for up to 20 ms. So it gets a second one meanwhile,
// and the kernel, which is quicker to switch, shares the core.
func Aside(work func()) {
	aside.Lock()
	if aside.running++; runtime.GOMAXPROCS(0) == 1 {
		runtime.GOMAXPROCS(2)
		aside.widened = true
	}
	aside.Unlock()
	defer func() {
		aside.Lock()
		defer aside.Unlock()
		if aside.running--; aside.running == 0 && aside.widened {
			runtime.GOMAXPROCS(1)
			aside.widened = false
		}
	}()
	work()
}
