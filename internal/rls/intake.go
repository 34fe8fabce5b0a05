package rls

import (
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
	// batchBytes holds about a hundred calls, or under a millisecond of work.
	batchBytes = 8 << 10
	// longestPause bounds the wait between batches for calls that wait for peers.
	longestPause = 2 * time.Millisecond
)

// intake is a listener whose connections are read in batches.
type intake struct {
	net.Listener
	turns *turns
	// settled returns a channel that closes once no call waits for peers, or nil.
	settled func() <-chan struct{}
}

func (l *intake) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &batchedConn{Conn: conn, intake: l}, nil
}

type batchedConn struct {
	net.Conn
	intake  *intake
	backlog bool
}

func (c *batchedConn) Read(b []byte) (int, error) {
	if c.backlog {
		yieldCore()
		c.intake.turns.yield()
		if settled := c.intake.settled(); settled != nil {
			select {
			case <-settled:
			case <-time.After(longestPause):
			}
		}
	}
	n, err := c.Conn.Read(b[:min(len(b), batchBytes)])
	c.backlog = n == batchBytes
	return n, err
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
