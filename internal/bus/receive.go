package bus

import (
	"fmt"
	"sync"

	"github.com/nats-io/nats.go"
)

// subscribe adds every subscription to nc, with its handler behind g.
func (b *Bus) subscribe(nc *nats.Conn, g *gate) error {
	for _, s := range b.subs {
		sub, err := nc.Subscribe(b.prefix+s.subject, g.guard(b.handler(s.fn)))
		if err == nil {
			err = sub.SetPendingLimits(nats.DefaultSubPendingMsgsLimit, bulkBytes)
		}
		if err != nil {
			return fmt.Errorf("subscribing to %q: %w", s.subject, err)
		}
	}
	if b.mesh == nil {
		return nil
	}
	_, err := nc.Subscribe(b.prefix+flushSubject, confirmFlush)
	return err
}

// handler passes messages to fn and counts them, and those that overflowed
// while fn was busy.
func (b *Bus) handler(fn func(data []byte)) nats.MsgHandler {
	counted := 0
	return func(m *nats.Msg) {
		if lost, err := m.Sub.Dropped(); err == nil && lost > counted {
			b.dropped.Add(uint64(lost - counted))
			counted = lost
		}
		b.messagesIn.Add(1)
		b.bytesIn.Add(uint64(len(m.Data)))
		fn(m.Data)
	}
}

// A gate ends a connection's handlers, which closing it does not wait for.
type gate struct {
	mu     sync.RWMutex
	closed bool
}

func (g *gate) guard(handler nats.MsgHandler) nats.MsgHandler {
	return func(m *nats.Msg) {
		g.mu.RLock()
		defer g.mu.RUnlock()
		if !g.closed {
			handler(m)
		}
	}
}

// shut waits for the handlers that are running and lets no more start.
func (g *gate) shut() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.closed = true
}
