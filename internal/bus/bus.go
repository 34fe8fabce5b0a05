// Package bus moves bytes between the nodes of a cluster, over an existing
// NATS or over embedded NATS servers that mesh by themselves.
//
// It gives up delivery to protect its callers: nothing here blocks them, and
// a message that cannot leave soon is dropped and counted. Messages of one
// publisher and one urgency that do arrive, arrive in order.
package bus

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
)

// A Bus is one node's link to its peers. All methods but Subscribe are safe
// for concurrent use.
type Bus struct {
	log     *slog.Logger
	trouble *throttledLog
	prefix  string
	subs    []subscription

	urls   string        // of an existing NATS, with any credentials
	access []nats.Option // credentials and TLS for it
	mesh   *mesh         // nil unless embedded

	urgent, bulk *queue

	// link numbers the connection that is up, and is 0 while none is. A
	// message leaves only on the connection that it was published for.
	link  atomic.Uint64
	links atomic.Uint64 // connections so far

	messagesIn, bytesIn   atomic.Uint64
	messagesOut, bytesOut atomic.Uint64
	dropped               atomic.Uint64
}

type subscription struct {
	subject string
	fn      func(data []byte)
}

// Stats is what a Bus has done since it was made, and its state now.
type Stats struct {
	MessagesIn, BytesIn   uint64
	MessagesOut, BytesOut uint64
	// Dropped counts messages published while disconnected, into a full queue
	// or refused by NATS, and those that a subscription was too slow to take.
	Dropped uint64
	// Reconnects counts the times that the bus became reachable again.
	Reconnects uint64
	// Routes is the number of other embedded servers connected now.
	Routes int
	// Backlog is the bytes of bulk messages waiting to leave.
	Backlog int
}

// New checks o, the files that it names included, and returns a Bus that does
// nothing until Run.
func New(o Options) (*Bus, error) {
	o = o.withDefaults()
	if err := o.check(); err != nil {
		return nil, err
	}
	b := &Bus{
		log:     o.Log,
		trouble: newThrottledLog(o.Log),
		prefix:  "extauthz." + o.Cluster + ".",
		urgent:  newQueue(urgentBytes),
		bulk:    newQueue(bulkBytes),
	}
	var err error
	if o.PeerListen != "" {
		b.mesh, err = newMesh(o)
	} else if b.urls, err = serverURLs(o.URLs); err == nil {
		b.access, err = accessOptions(o)
	}
	if err != nil {
		return nil, err
	}
	return b, nil
}

// Subscribe has fn called with each message that another node publishes on
// subject, in order, on a goroutine of its own. fn may keep data. Call it
// before Run. Subjects that start with "_" are the bus's own.
func (b *Bus) Subscribe(subject string, fn func(data []byte)) {
	b.subs = append(b.subs, subscription{subject, fn})
}

// Publish queues data for the subscribers of subject and takes ownership of
// it. It never blocks. Urgent messages overtake the others.
func (b *Bus) Publish(subject string, data []byte, urgent bool) {
	q := b.bulk
	if urgent {
		q = b.urgent
	}
	link := b.link.Load()
	if link == 0 || !q.push(message{subject, data, link}) {
		b.dropped.Add(1)
	}
}

// Reachable reports whether the node is connected to NATS or, when embedded,
// to at least one other node's server.
func (b *Bus) Reachable() bool {
	return b.link.Load() != 0 && (b.mesh == nil || b.mesh.routes.Load() > 0)
}

// Expected returns how many addresses other than this node's --join stands
// for. It is 0 on an existing NATS. IP addresses count from New on, and a name
// once Run has resolved it.
func (b *Bus) Expected() int {
	if b.mesh == nil {
		return 0
	}
	return int(b.mesh.expected.Load())
}

// Stats returns the counters. It never blocks.
func (b *Bus) Stats() Stats {
	s := Stats{
		MessagesIn:  b.messagesIn.Load(),
		BytesIn:     b.bytesIn.Load(),
		MessagesOut: b.messagesOut.Load(),
		BytesOut:    b.bytesOut.Load(),
		Dropped:     b.dropped.Load(),
		Backlog:     int(b.bulk.bytes.Load()),
	}
	contacts := b.links.Load()
	if b.mesh != nil {
		contacts = b.mesh.contacts.Load()
		s.Routes = int(b.mesh.routes.Load())
	}
	s.Reconnects = max(contacts, 1) - 1
	return s
}

// flushTimeout bounds the sending of what is queued when Run's context ends.
const flushTimeout = time.Second

// Run keeps the node connected until ctx ends. Then it sends what was
// published before that, for a second at most, and waits for the
// subscriptions' functions to return. Absent or refusing peers are no error;
// an embedded server that cannot run is. Call it once.
func (b *Bus) Run(ctx context.Context) error {
	if b.mesh == nil {
		b.stayConnected(ctx)
		return nil
	}
	return b.mesh.run(ctx, b.stayConnected)
}
