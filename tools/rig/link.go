package rig

import (
	"bytes"
	"context"
	"net"
	"net/netip"
	"sync"
	"time"
)

// Link is a TCP proxy on loopback that can be slowed or cut.
type Link struct {
	Addr netip.AddrPort

	mu    sync.Mutex
	delay time.Duration
	up    context.Context // ends when the link is cut
	cut   context.CancelFunc
}

// Link passes connections on to target until the rig closes.
func (r *Rig) Link(target netip.AddrPort) (*Link, error) {
	addr, err := r.Addr()
	if err != nil {
		return nil, err
	}
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(addr))
	if err != nil {
		return nil, err
	}
	l := &Link{Addr: addr}
	l.up, l.cut = context.WithCancel(context.Background())
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			go l.carry(near, target)
		}
	}()
	r.onClose(func() error {
		l.Cut()
		return listener.Close()
	})
	return l, nil
}

// Slow delays all that crosses from now on, in each direction.
func (l *Link) Slow(delay time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.delay = delay
}

// Cut closes the connections, losing what is on its way, and turns new ones away.
func (l *Link) Cut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cut()
}

// Mend undoes Slow and Cut.
func (l *Link) Mend() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.delay = 0; l.up.Err() != nil {
		l.up, l.cut = context.WithCancel(context.Background())
	}
}

func (l *Link) state() (up context.Context, delay time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.up, l.delay
}

func (l *Link) carry(near net.Conn, target netip.AddrPort) {
	defer near.Close()
	up, _ := l.state()
	ctx, hangUp := context.WithCancel(up)
	defer hangUp()
	far, err := new(net.Dialer).DialContext(ctx, "tcp", target.String())
	if err != nil {
		return
	}
	defer far.Close()
	go l.copy(ctx, hangUp, far, near)
	go l.copy(ctx, hangUp, near, far)
	<-ctx.Done()
}

// copy keeps reading while earlier bytes wait, so that a delay costs no bandwidth.
func (l *Link) copy(ctx context.Context, hangUp func(), to, from net.Conn) {
	type chunk struct {
		due  time.Time
		data []byte
	}
	chunks := make(chan chunk, 4096)
	defer close(chunks)
	go func() {
		defer hangUp()
		for c := range chunks {
			if Sleep(ctx, time.Until(c.due)) != nil {
				return
			}
			if _, err := to.Write(c.data); err != nil {
				return
			}
		}
	}()
	for buffer := make([]byte, 32<<10); ; {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		_, delay := l.state()
		select {
		case chunks <- chunk{time.Now().Add(delay), bytes.Clone(buffer[:n])}:
		case <-ctx.Done():
			return
		}
	}
}
