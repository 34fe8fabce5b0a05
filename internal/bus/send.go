package bus

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	queueLength = 16384
	urgentBytes = 16 << 20
	bulkBytes   = 128 << 20 // room for a table of a million keys

	// Bulk messages leave in batches, each after the server has read the last
	// and no sooner than batchInterval. At most 64 MB/s, they then pile up here,
	// where urgent ones can pass, and not in sockets or servers.
	batchBytes    = 64_000
	batchInterval = time.Millisecond
)

type message struct {
	subject string
	data    []byte
	link    uint64
}

// A queue holds messages, bounded in number and in bytes.
type queue struct {
	messages chan message
	bytes    atomic.Int64
	maxBytes int64
}

func newQueue(maxBytes int64) *queue {
	return &queue{messages: make(chan message, queueLength), maxBytes: maxBytes}
}

// push adds m if there is room.
func (q *queue) push(m message) bool {
	size := int64(len(m.data))
	if q.bytes.Add(size) <= q.maxBytes {
		select {
		case q.messages <- m:
			return true
		default:
		}
	}
	q.bytes.Add(-size)
	return false
}

// consume passes each message to fn until ctx ends, and then those that are
// queued at that moment. A queue has one consumer at a time.
func (q *queue) consume(ctx context.Context, fn func(message)) {
	take := func(m message) {
		q.bytes.Add(-int64(len(m.data)))
		fn(m)
	}
	for {
		select {
		case m := <-q.messages:
			take(m)
		case <-ctx.Done():
			for range len(q.messages) {
				take(<-q.messages)
			}
			return
		}
	}
}

// send hands m to the connection and reports whether it took it.
func (b *Bus) send(nc *nats.Conn, m message) bool {
	if m.link != b.link.Load() {
		b.dropped.Add(1)
		return false
	}
	if err := nc.Publish(b.prefix+m.subject, m.data); err != nil {
		b.dropped.Add(1)
		b.trouble.warn("NATS did not take a message", "subject", m.subject, "bytes", len(m.data), "error", err)
		return false
	}
	b.messagesOut.Add(1)
	b.bytesOut.Add(uint64(len(m.data)))
	return true
}

func (b *Bus) sendUrgent(ctx context.Context, nc *nats.Conn) {
	b.urgent.consume(ctx, func(m message) { b.send(nc, m) })
}

func (b *Bus) sendBulk(ctx context.Context, nc *nats.Conn) {
	batch, began := 0, time.Now()
	b.bulk.consume(ctx, func(m message) {
		if !b.send(nc, m) {
			return
		}
		if batch += len(m.data); batch < batchBytes {
			return
		}
		// This only paces. A dead connection is found by its pings.
		_ = nc.FlushTimeout(ioTimeout)
		time.Sleep(time.Until(began.Add(batchInterval * time.Duration(batch) / batchBytes)))
		batch, began = 0, time.Now()
	})
}
