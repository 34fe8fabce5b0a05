package sync

import (
	"slices"
	"time"

	"extauthz/internal/counter"
)

const (
	askAgain   = 2 * time.Millisecond
	roundLimit = 10 * time.Millisecond
	// roundKeys is where a round stops taking on more calls.
	roundKeys = 2048
)

// rounds is the state of asking. One round is in flight at a time.
type rounds struct {
	waiters []waiter
	round   *round
	// clock is Lamport time: later than every ticket seen.
	clock uint64
	// answeredAt is when the node answered a peer's round that has yet to end, or zero.
	answeredAt time.Time
	// ended is made for whoever asks, and closed with the round that the node is part of.
	ended chan struct{}
}

type round struct {
	ask           message
	covered       map[counter.Key]struct{}
	opened, asked time.Time
}

func keysOf(m *message) int { return len(m.keys) / keySize }

func keyOf(m *message, i int) counter.Key { return counter.Key(m.keys[i*keySize:]) }

// advance ends the round in flight if it can, and opens the next one.
func (p *Protocol) advance(now time.Time) {
	if dropped := p.answeredAt.Add(roundLimit); now.Before(dropped) {
		p.wake(now, dropped)
	} else if !p.answeredAt.IsZero() {
		p.peerRoundEnded()
	}
	if r := p.round; r != nil {
		switch {
		case !slices.ContainsFunc(p.peers, r.missing):
			p.conclude(now)
		case now.Sub(r.opened) >= roundLimit:
			p.totals.dropped.Add(1)
			p.endRound(now)
		case now.Sub(r.asked) >= askAgain:
			r.asked = now
			for _, peer := range p.peers {
				if r.missing(peer) {
					p.send(peer.roundSubject, &r.ask, nil)
				}
			}
		}
	}
	if p.round == nil {
		p.open(now)
	}
	if r := p.round; r != nil {
		p.wake(now, r.asked.Add(askAgain))
	}
}

func (r *round) missing(peer *peer) bool { return peer.live && peer.answered < uint64(keysOf(&r.ask)) }

// open starts a round for every waiting call, if any of them is due one.
func (p *Protocol) open(now time.Time) {
	if !slices.ContainsFunc(p.waiters, func(w waiter) bool { return !now.Before(w.askAt) }) {
		for i := range p.waiters {
			p.wake(now, p.waiters[i].askAt)
		}
		return
	}
	p.clock++
	r := &round{
		ask:     message{kind: ask, from: p.self, clock: p.clock, everything: p.basis(now).Behind},
		covered: map[counter.Key]struct{}{},
		opened:  now, asked: now,
	}
	for i := 0; i < len(p.waiters) && len(r.covered) < roundKeys; i++ {
		for key := range p.waiters[i].call.Asks() {
			if _, ok := r.covered[key]; !ok {
				r.covered[key] = struct{}{}
				r.ask.keys = append(r.ask.keys, key[:]...)
			}
		}
	}
	for _, peer := range p.peers {
		peer.answered = 0
	}
	p.round = r
	p.totals.rounds.Add(1)
	p.send(roundSubject, &r.ask, nil)
}

// conclude decides the waiting calls, now that every peer has answered.
func (p *Protocol) conclude(now time.Time) {
	r, basis := p.round, p.basis(now)
	// Answers that left out other writers' cells are not enough for a node that
	// has fallen behind since it asked.
	if r.ask.everything || !basis.Behind {
		basis.Covered = r.covered
		p.retry(now, basis)
	}
	var records []byte
	for i, n := 0, keysOf(&r.ask); i < n; i++ {
		records = p.table.Conclude(p.At(now), keyOf(&r.ask, i), r.ask.ticket(), records)
		if len(records) >= messageSize || i == n-1 {
			p.send(roundSubject, &message{kind: outcome, clock: r.ask.clock}, records)
			records = nil
		}
	}
	p.endRound(now)
}

func (p *Protocol) endRound(now time.Time) {
	p.round = nil
	p.signalEnd()
	for _, peer := range p.peers {
		if deferred := peer.deferred; deferred != nil {
			peer.deferred = nil
			p.answer(now, peer, deferred)
		}
	}
}

func (p *Protocol) signalEnd() {
	if p.ended != nil {
		close(p.ended)
		p.ended = nil
	}
}

// peerRoundEnded is for an outcome, and for a round that will have none.
func (p *Protocol) peerRoundEnded() {
	if p.answeredAt = (time.Time{}); p.round == nil {
		p.signalEnd()
	}
}

func (p *Protocol) receiveAsk(now time.Time, from *peer, m *message) {
	p.clock = max(p.clock, m.clock)
	if m.clock <= from.finished {
		// A hold placed after its round's outcome would never be lifted.
		return
	}
	from.finished = m.clock - 1
	if !p.precedes(m) {
		from.deferred = nil
		p.answer(now, from, m)
		return
	}
	deferred := *m
	deferred.keys, deferred.members = slices.Clone(m.keys), nil
	from.deferred = &deferred
}

// precedes reports whether this node's own round has the earlier claim to one of
// the keys in a peer's ask.
func (p *Protocol) precedes(m *message) bool {
	if p.round == nil || !p.round.ask.ticket().Before(m.ticket()) {
		return false
	}
	for i := range keysOf(m) {
		if _, shared := p.round.covered[keyOf(m, i)]; shared {
			return true
		}
	}
	return false
}

func (p *Protocol) answer(now time.Time, to *peer, m *message) {
	if m.clock <= to.finished {
		return
	}
	p.answeredAt = now
	keep := counter.Touched
	if m.everything {
		keep = counter.Everything
	}
	reply := message{kind: answer, clock: m.clock}
	var records []byte
	for i, n := 0, keysOf(m); i < n; i++ {
		records = p.table.Hold(p.At(now), keyOf(m, i), m.ticket(), keep, records)
		if len(records) >= messageSize || i == n-1 {
			reply.first, reply.next = reply.next, uint64(i+1)
			p.send(to.roundSubject, &reply, records)
			records = nil
		}
	}
}

func (p *Protocol) receiveAnswer(from *peer, m *message) {
	if p.round != nil && m.clock == p.round.ask.clock && m.first <= from.answered {
		from.answered = max(from.answered, m.next)
	}
}
