package sync

import (
	"maps"
	"slices"
	"time"

	"extauthz/internal/counter"
	"extauthz/internal/meter"
)

const (
	// fetchAgain is how long a page may take before it is asked for again, and
	// the pause between fetches from a peer whose announcements keep getting lost.
	fetchAgain = 250 * time.Millisecond
	// pagePause is the longest rest between pages. Fetches rest for longer than they all work,
	// so that they leave the cores that they share to calls.
	pagePause = 6 * time.Millisecond
	// aloneAfter is how long a starting node listens for peers, or for a member
	// that they name, before it does without.
	aloneAfter = 2 * time.Second
	// readyAfter is when a node that is still fetching reports ready anyway.
	readyAfter = time.Minute
)

// tableCopy is how much of a peer's own spending this node has.
type tableCopy struct {
	// whole is set once a fetch has ended. It made up for the announcements up
	// to covered.
	whole   bool
	covered uint64
	// sequence is the latest announcement, and lost the latest that never came.
	sequence, lost uint64

	// A fetch pulls one page at a time, so it never floods the bus.
	running bool
	number  uint64
	cursor  uint64
	asked   time.Time
	// resume is when to ask for the next page, or zero while one is awaited.
	resume time.Time
}

func (c *tableCopy) current() bool { return c.whole && c.lost <= c.covered }

func packCursor(c counter.Cursor) uint64 { return uint64(c.Shard)<<32 | uint64(c.Left) }

func unpackCursor(n uint64) counter.Cursor {
	return counter.Cursor{Shard: uint32(n >> 32), Left: uint32(n)}
}

// fetchFrom starts a fetch if one is needed, or repeats a request gone unanswered.
func (p *Protocol) fetchFrom(now time.Time, from *peer) {
	c := &from.copy
	if !from.live || c.current() || (c.running || c.whole) && now.Sub(c.asked) < fetchAgain {
		return
	}
	if !c.running {
		p.fetches++
		c.running, c.whole, c.cursor, c.number = true, false, 0, p.fetches
		p.totals.fetches.Add(1)
	}
	p.requestPage(now, from)
}

func (p *Protocol) requestPage(now time.Time, from *peer) {
	c := &from.copy
	c.asked, c.resume = now, time.Time{}
	p.send(from.countsSubject, &message{kind: fetch, clock: c.number, first: c.cursor, members: p.liveMembers()}, nil)
}

// servePage leaves out the cells that the asker can fetch from their writers.
func (p *Protocol) servePage(now time.Time, m *message) {
	heard := m.memberSet()
	reply := message{kind: page, clock: m.clock, first: m.first, sequence: p.feed.sequence.Load()}
	keep := func(cell *meter.Cell) bool { return counter.Touched(cell) || cell.Node == p.self || !heard[cell.Node] }
	records, next := p.table.Page(p.At(now), unpackCursor(m.first), keep, nil, messageSize)
	reply.next = packCursor(next)
	p.tellTime(now, &reply)
	p.send(addressed(countsSubject, m.from), &reply, records)
}

func (p *Protocol) receivePage(now time.Time, from *peer, m *message) {
	c := &from.copy
	if !c.running || m.clock != c.number || m.first != c.cursor {
		return
	}
	if m.first == 0 {
		c.covered, c.sequence = m.sequence, max(c.sequence, m.sequence)
	}
	if c.cursor = m.next; !unpackCursor(c.cursor).Done() {
		c.resume = now.Add(min(time.Duration(2*len(p.peers))*now.Sub(c.asked), pagePause))
		p.wake(now, c.resume)
		return
	}
	c.running, c.whole = false, true
	p.checkCaughtUp(now)
}

// resumeFetches asks for the pages that are due.
func (p *Protocol) resumeFetches(now time.Time) {
	for _, from := range p.peers {
		switch c := &from.copy; {
		case !c.running || !from.live || c.resume.IsZero():
		case now.Before(c.resume):
			p.wake(now, c.resume)
		default:
			p.requestPage(now, from)
		}
	}
}

// joining is the state of a node that is catching up.
type joining struct {
	fetches uint64
	// named holds the members that peers have named. It is nil until one has.
	named map[meter.NodeID]bool
}

func (p *Protocol) introduce(members map[meter.NodeID]bool) {
	if p.named == nil {
		p.named = members
	}
	maps.Copy(p.named, members)
}

func (p *Protocol) checkCaughtUp(now time.Time) {
	if !p.behind.Load() {
		return
	}
	age := now.Sub(p.started)
	if slices.ContainsFunc(p.peers, func(peer *peer) bool { return peer.live && !peer.copy.whole }) {
		p.ready.Store(p.Ready() || age >= readyAfter)
		return
	}
	if !p.Ready() && age < aloneAfter {
		if p.named == nil {
			return
		}
		for id := range p.named {
			if _, left := p.departed[id]; id != p.self && p.byID[id] == nil && !left {
				return
			}
		}
	}
	p.named = nil
	p.behind.Store(false)
	p.ready.Store(true)
}
