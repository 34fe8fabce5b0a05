// Package sync keeps limits exact across a cluster: spend a share, then ask.
//
// A node admits a call by itself while the call fits its share of what is left,
// since all shares together cannot exceed the limit, and tells its peers in lazy
// batches. Nearly all calls end there. Past its share it opens a round: its peers
// stop spending the key and answer with their counts, it decides knowing the true
// total, and the outcome gives everyone a new share. One round serves every call
// that is waiting on the node.
//
// The price is a wait of one round trip for calls near a limit. If the answers
// are late, the node keeps to its share rounded up, so the cluster can exceed a
// limit by about one call for each node. Peers that fall silent are not waited
// for: a node that still hears a majority treats them as gone, and any other
// keeps to its side's part of what was left.
//
// Protocol is given the time and does no I/O, so that it can be simulated. Node
// runs it on a real clock.
package sync

import (
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"extauthz/internal/counter"
	"extauthz/internal/limiter"
	"extauthz/internal/meter"
)

// Transport carries messages to peers. It may lose, repeat and reorder them, but
// no method may block or call back.
type Transport interface {
	// Publish takes ownership of data. Urgent messages should overtake others.
	Publish(subject string, data []byte, urgent bool)
	// Reachable reports whether peers that are running could be heard.
	Reachable() bool
}

// Alarms is how a Protocol asks to be run, and reads the wall clock. No method may block or call back.
type Alarms interface {
	// Tick asks for a call of Protocol.Tick after d, in place of the last one.
	Tick(d time.Duration)
	// Announce asks for a call of Protocol.Announce at once.
	Announce()
	// Wall returns what the wall clock showed at a time of the monotonic one.
	Wall(now time.Time) meter.Time
}

// Rounds have subjects of their own, so that they never queue behind counts.
const (
	roundSubject  = "round"
	countsSubject = "counts"
)

func addressed(subject string, to meter.NodeID) string {
	return subject + "." + strconv.FormatUint(uint64(to), 16)
}

// Protocol is one node's part in the gossip. It is safe for concurrent use.
type Protocol struct {
	self      meter.NodeID
	limiter   *limiter.Limiter
	table     *counter.Table
	transport Transport
	alarms    Alarms
	started   time.Time

	// behind is set while the node may lack counts that its peers have.
	behind atomic.Bool
	ready  atomic.Bool
	// checked is when the peers were last looked over, as time since started.
	checked atomic.Int64
	time    timekeeping
	totals  totals
	feed    feed

	// mu guards the rest. It is taken before the table's locks, and never held
	// while a bulk message is built or merged.
	mu sync.Mutex
	members
	rounds
	// alarm is when Tick is next due.
	alarm time.Time
}

// NewProtocol returns the protocol of a node that has heard no peers yet. With
// a nil transport it never will. Call Tick and Announce to start it.
func NewProtocol(now time.Time, l *limiter.Limiter, transport Transport, alarms Alarms) *Protocol {
	p := &Protocol{self: l.Table().View().Self, limiter: l, table: l.Table(), transport: transport, alarms: alarms, started: now}
	p.time.agreed.Store(int64(alarms.Wall(now)))
	p.behind.Store(transport != nil)
	p.ready.Store(transport == nil)
	return p
}

// Subjects lists where this node's messages arrive. Each should be read by a
// goroutine of its own.
func (p *Protocol) Subjects() []string {
	return []string{roundSubject, addressed(roundSubject, p.self), countsSubject, addressed(countsSubject, p.self)}
}

// Ready reports whether the node has caught up with its cluster, or given up.
func (p *Protocol) Ready() bool { return p.ready.Load() }

// Receive handles a message from a peer, and keeps nothing of data.
func (p *Protocol) Receive(now time.Time, data []byte) {
	m, err := decode(data)
	if err == nil && m.from == p.self {
		return
	}
	if err == nil {
		p.adoptTime(now, &m)
	}
	if err == nil && m.kind == outcome {
		err = p.table.MergeOutcome(p.At(now), data, m.ticket())
	} else if err == nil && m.records {
		err = p.table.Merge(p.At(now), data)
	}
	if err != nil {
		p.totals.malformed.Add(1)
		return
	}
	if m.kind == fetch {
		// Deferred so that the node counts the asker among its peers first.
		defer p.servePage(now, &m)
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	if from := p.hear(now, m.from); from != nil {
		p.readClock(now, from, &m)
		switch m.kind {
		case announcement:
			p.receiveAnnouncement(now, from, &m)
		case goodbye:
			p.receiveGoodbye(now, from)
		case page:
			p.receivePage(now, from, &m)
		case ask:
			p.receiveAsk(now, from, &m)
		case answer:
			p.receiveAnswer(from, &m)
		case outcome:
			from.finished = max(from.finished, m.clock)
			p.peerRoundEnded()
		default:
			// A fetch, or a kind from a later version.
		}
	}
	if m.records && m.kind != answer {
		p.retry(now, p.basis(now))
	}
	p.advance(now)
}

// Tick does whatever is due.
func (p *Protocol) Tick(now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.alarm = time.Time{}
	if p.transport != nil && !p.feed.left.Load() {
		if p.sinceCheck(now) >= checkEvery {
			p.checkPeers(now)
		}
		p.resumeFetches(now)
		p.wake(now, now.Add(checkEvery-p.sinceCheck(now)))
	}
	p.expire(now)
	p.advance(now)
}

func (p *Protocol) sinceCheck(now time.Time) time.Duration {
	return now.Sub(p.started) - time.Duration(p.checked.Load())
}

// wake makes sure that Tick runs no later than at.
func (p *Protocol) wake(now, at time.Time) {
	if p.alarm.IsZero() || at.Before(p.alarm) {
		p.alarm = at
		p.alarms.Tick(at.Sub(now))
	}
}

// basis is what the node can rely on outside a round. One that was frozen for
// so long that its peers gave it up is behind before it has noticed.
func (p *Protocol) basis(now time.Time) limiter.Basis {
	return limiter.Basis{Behind: p.transport != nil && (p.behind.Load() || p.sinceCheck(now) > stall)}
}
