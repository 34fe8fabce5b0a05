package rls

import (
	"errors"
	"net"
	"os"
	"sync"
	"time"
)

// Go looks at its sockets only when it has nothing to run, or once in 10 ms. So
// a connection that always has calls to read would keep a peer's answer unread
// until the calls that need it had run out of time. A backlog is therefore taken
// in batches, and between them everything else gets a turn.
const (
	// A burst starts in batches of a dozen calls or so. While it lasts they grow by
	// 1/batchGrowth, since large ones cost less for each call.
	firstBatch   = 1 << 10
	largestBatch = 16 << 10
	batchGrowth  = 32
	// burstGap is how long a connection must have had only short reads for a burst to be over.
	burstGap = 20 * time.Millisecond

	// longestPause bounds the wait for a round between two batches. The next batches
	// make up for it at pauseCredit, so slow peers cannot throttle the door.
	longestPause = 5 * time.Millisecond
	pauseCredit  = time.Microsecond / 2 // for a byte
)

// intake is a listener whose connections are read in batches.
type intake struct {
	net.Listener
	turns   turns
	settled func() <-chan struct{}
}

func newIntake(listener net.Listener, settled func() <-chan struct{}) (net.Listener, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return &intake{Listener: listener, turns: turns{r: r, w: w}, settled: settled}, nil
}

// Accept implements net.Listener.
func (l *intake) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &batchedConn{Conn: conn, intake: l, batch: firstBatch}, nil
}

type batchedConn struct {
	net.Conn
	intake *intake
	batch  int
	// credit is how much more may be read before the next wait for a round.
	credit int
	// backlog is set when the last read filled its batch, and filled is when one last
	// had a first batch's worth.
	backlog bool
	filled  time.Time
}

func (c *batchedConn) Read(b []byte) (int, error) {
	if c.backlog {
		c.pause()
	}
	n, err := c.Conn.Read(b[:min(c.batch, len(b))])
	if c.backlog = n == c.batch; c.backlog {
		c.credit -= n
	} else {
		c.credit = 0
	}
	if time.Since(c.filled) > burstGap {
		c.batch = firstBatch
	}
	if n >= firstBatch {
		c.filled = time.Now()
	}
	if c.backlog {
		c.batch = min(c.batch+c.batch/batchGrowth, largestBatch)
	}
	return n, err
}

// pause gives everything else a turn, and waits for any round.
func (c *batchedConn) pause() {
	yieldCore()
	if c.intake.turns.yield(); c.credit > 0 {
		return
	}
	settled := c.intake.settled()
	if settled == nil {
		return
	}
	began := time.Now()
	select {
	case <-settled:
	case <-time.After(longestPause):
	}
	c.batch, c.credit = firstBatch, int(time.Since(began)/pauseCredit)
}

// Close implements net.Listener.
func (l *intake) Close() error {
	return errors.Join(l.Listener.Close(), l.turns.r.Close(), l.turns.w.Close())
}

// turns is a pipe to itself, which only a look at the sockets finds readable.
type turns struct {
	mu   sync.Mutex
	r, w *os.File
}

// yield returns once the runtime has looked at its sockets.
func (t *turns) yield() {
	t.mu.Lock()
	defer t.mu.Unlock()
	raw, err := t.r.SyscallConn()
	if err != nil {
		return
	}
	var token [1]byte
	written := 0
	_ = raw.Read(func(uintptr) (done bool) {
		if written > 0 {
			return true
		}
		written, _ = t.w.Write(token[:])
		return written == 0
	})
	_, _ = t.r.Read(token[:written])
}
