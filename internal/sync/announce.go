package sync

import (
	"sync"
	"sync/atomic"
	"time"
)

const (
	heartbeat = 250 * time.Millisecond
	// A busy node announces once in each announceGap. A quiet one announces each
	// call at once, up to announceBurst of them, so that a client that goes from
	// node to node sees its remaining count fall one by one.
	announceGap   = 50 * time.Millisecond
	announceBurst = 16
	// After muchNews, some 500 keys' worth, it waits for longer, since peers take in
	// large batches at less cost.
	muchNews   = 16 << 10
	longestGap = 2 * announceGap
)

// feed is the state of announcing.
type feed struct {
	// pending is set when there is news, urgent when it cannot wait for the gap,
	// and greeting when a peer has yet to hear of this node.
	pending, urgent, greeting atomic.Bool
	// left is set once the node has said goodbye.
	left     atomic.Bool
	sequence atomic.Uint64

	// mu is taken before Protocol.mu.
	mu sync.Mutex
	// rested is when the whole burst is available again.
	rested, beat time.Time
	records      []byte
}

func (p *Protocol) changed(urgent bool) {
	flag := &p.feed.pending
	if urgent {
		flag = &p.feed.urgent
	}
	if !flag.Load() && flag.CompareAndSwap(false, true) {
		p.alarms.Announce()
	}
}

func (p *Protocol) greet() {
	p.feed.greeting.Store(true)
	p.alarms.Announce()
}

// Announce publishes what is due, and returns when to call it again.
func (p *Protocol) Announce(now time.Time) time.Duration {
	f := &p.feed
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.left.Load() {
		return heartbeat
	}
	untilAllowed := f.rested.Sub(now) - (announceBurst-1)*announceGap
	lazy := f.pending.Load() && (f.rested.IsZero() || untilAllowed <= 0)
	beatDue := f.beat.Add(heartbeat)
	if lazy {
		// Nodes that get busy at one moment must not announce in step from then on.
		if f.rested.Before(now) {
			f.rested = now.Add(-time.Duration(p.self) % announceGap)
		}
		// A heartbeat that might fall before the next announcement goes with this one.
		f.rested, beatDue = f.rested.Add(announceGap), beatDue.Add(-longestGap)
	}
	m := message{kind: announcement}
	if f.greeting.Swap(false) || !now.Before(beatDue) {
		f.beat, m.rules = now, []byte(p.limiter.Rules().Version())
		p.tellTime(now, &m)
		p.mu.Lock()
		m.members, m.clock = p.liveMembers(), p.clock
		p.mu.Unlock()
	}
	if f.urgent.Swap(false) || lazy || m.members != nil {
		if size := p.drain(now, &m); size > muchNews && lazy {
			f.rested = f.rested.Add(longestGap - announceGap)
		}
	} else if f.pending.Load() {
		return min(untilAllowed, heartbeat-now.Sub(f.beat))
	}
	return heartbeat - now.Sub(f.beat)
}

// drain announces every change, with the last of them in last. It returns their size.
func (p *Protocol) drain(now time.Time, last *message) (size int) {
	f := &p.feed
	publish := func(m *message, records []byte) {
		m.sequence, size = f.sequence.Add(1), size+len(records)
		p.send(countsSubject, m, append(make([]byte, 0, len(records)+len(m.members)+80), records...))
	}
	f.pending.Store(false)
	f.records = p.table.Drain(p.At(now), f.records[:0], messageSize, func(records []byte) []byte {
		publish(&message{kind: announcement}, records)
		return records[:0]
	})
	if len(f.records) > 0 || last.members != nil || last.kind == goodbye {
		publish(last, f.records)
	}
	return size
}

// Leave announces the last counts and says goodbye. No call may follow it.
func (p *Protocol) Leave(now time.Time) {
	p.feed.mu.Lock()
	defer p.feed.mu.Unlock()
	p.feed.left.Store(true)
	p.drain(now, &message{kind: goodbye})
}

func (p *Protocol) receiveAnnouncement(now time.Time, from *peer, m *message) {
	// A newcomer's first tickets must not rank below holds that are in place.
	p.clock = max(p.clock, m.clock)
	if c := &from.copy; m.sequence > c.sequence {
		if m.sequence > c.sequence+1 {
			c.lost = m.sequence - 1
		}
		c.sequence = m.sequence
	}
	if m.rules != nil && string(m.rules) != from.rules {
		from.rules = string(m.rules)
	}
	if m.members != nil && !p.Ready() {
		p.introduce(m.memberSet())
		p.checkCaughtUp(now)
	}
}
