package sync

import (
	"encoding/binary"
	"maps"
	"slices"
	"time"

	"extauthz/internal/meter"
)

const (
	checkEvery = 50 * time.Millisecond
	// silence is how long a peer may go unheard before calls stop waiting for it.
	silence = 1500 * time.Millisecond
	// stall is how long this node must have been frozen for peers to give it up.
	stall = silence - 3*heartbeat
	// forgetAfter is how long a silent peer stays a member, counting only time in
	// which it could have been heard.
	forgetAfter = 30 * time.Second
	// healGrace is how long the last peers get to come back after an outage. They
	// have been spending their parts, which must not be handed out again.
	healGrace = 3 * time.Second
	// assumedFor is how long a restarted node that reaches nobody leaves its old peers their parts.
	assumedFor = 5 * time.Minute
)

// members is whom the node shares limits with.
type members struct {
	// peers is in the order that they were first heard.
	peers []*peer
	byID  map[meter.NodeID]*peer
	// departed keeps stray messages from bringing back those that said goodbye.
	departed map[meter.NodeID]time.Time
	// healing is when a node that was in a minority came to hear a majority again.
	healing time.Time
	joining
}

type peer struct {
	id                          meter.NodeID
	roundSubject, countsSubject string
	joined, heard               time.Time
	live                        bool
	// missed is how long the peer has been silent while the bus was reachable.
	missed time.Duration
	// standsIn is set once the peer has been taken to replace a silent one.
	standsIn bool

	// answered is how many keys of this node's round the peer has answered.
	answered uint64
	// finished is the clock up to which the peer's own rounds are over.
	finished uint64
	// deferred is the peer's ask, while this node's round has the earlier claim.
	deferred *message

	copy  tableCopy
	clock clockReading
	rules string
}

// Assume tells a restarted node how many members its cluster had. If it cannot reach
// the bus, they may well be spending, so it must not take itself to be alone.
func (p *Protocol) Assume(members int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i := 1; i < members && p.transport != nil; i++ {
		p.peers = append(p.peers, &peer{heard: p.started.Add(-1), missed: forgetAfter - aloneAfter/2})
	}
	p.updateView(p.started)
}

// hear notes a sign of life. It returns nil for a node that has left.
func (p *Protocol) hear(now time.Time, id meter.NodeID) *peer {
	from := p.byID[id]
	if from == nil {
		if _, left := p.departed[id]; left {
			return nil
		}
		from = &peer{id: id, roundSubject: addressed(roundSubject, id), countsSubject: addressed(countsSubject, id), joined: now}
		if p.byID == nil {
			p.byID = map[meter.NodeID]*peer{}
		}
		p.peers, p.byID[id] = append(p.peers, from), from
	}
	from.heard = now
	if !from.live {
		from.live, from.missed, from.copy.whole = true, 0, false
		if p.table.View().Minority() {
			p.behind.Store(true)
		}
		p.updateView(now)
		p.greet()
		p.fetchFrom(now, from)
	}
	return from
}

func (p *Protocol) receiveGoodbye(now time.Time, from *peer) {
	if p.departed == nil {
		p.departed = map[meter.NodeID]time.Time{}
	}
	p.departed[from.id] = now
	p.lose(from)
	p.forget(from)
	p.updateView(now)
	p.retry(now, p.basis(now))
}

// lose stops waiting for a peer. What it had not handed over, others may have.
func (p *Protocol) lose(lost *peer) {
	lost.live, lost.deferred = false, nil
	if !lost.copy.current() {
		for _, peer := range p.peers {
			peer.copy.whole, peer.copy.running = false, false
		}
	}
}

func (p *Protocol) forget(gone *peer) {
	delete(p.byID, gone.id)
	p.peers = slices.DeleteFunc(p.peers, func(peer *peer) bool { return peer == gone })
}

func (p *Protocol) checkPeers(now time.Time) {
	elapsed := p.sinceCheck(now)
	if elapsed > stall {
		p.thaw(now)
		elapsed = 0
	}
	p.checked.Store(int64(now.Sub(p.started)))
	p.agreeTime(now)
	maps.DeleteFunc(p.departed, func(_ meter.NodeID, at time.Time) bool { return now.Sub(at) > forgetAfter })

	unheard := func(d time.Duration) func(*peer) bool {
		return func(peer *peer) bool { return peer.live && now.Sub(peer.heard) > d }
	}
	// Peers that one fault cut off must fall silent together. Otherwise the node
	// would take the last of them for a majority, and spend the others' shares.
	anyLost, lostToo := slices.ContainsFunc(p.peers, unheard(silence)), unheard(silence-2*heartbeat)
	for _, peer := range slices.Clone(p.peers) {
		if anyLost && lostToo(peer) {
			p.lose(peer)
		}
		if !peer.live && p.transport.Reachable() {
			peer.missed += elapsed
		}
		if !peer.live && (peer.missed >= forgetAfter || peer.id == 0 && now.Sub(peer.heard) > assumedFor || p.replace(peer)) {
			p.forget(peer)
		}
	}
	if p.updateView(now) {
		p.retry(now, p.basis(now))
	}
	for _, peer := range p.peers {
		p.fetchFrom(now, peer)
	}
	p.checkCaughtUp(now)
}

// thaw follows a freeze of this node, which is no fault of its peers.
func (p *Protocol) thaw(now time.Time) {
	p.behind.Store(true)
	for _, peer := range p.peers {
		if peer.live {
			peer.heard, peer.copy.whole = now, false
		}
	}
}

// replace looks for a node that arrived after a silent one was last heard.
func (p *Protocol) replace(silent *peer) bool {
	for _, peer := range p.peers {
		if peer.live && !peer.standsIn && peer.joined.After(silent.heard) {
			peer.standsIn = true
			return true
		}
	}
	return false
}

// updateView tells the table about the members, and reports whether they changed.
func (p *Protocol) updateView(now time.Time) bool {
	old, view := p.table.View(), meter.Alone(p.self)
	var lastContact meter.Time
	for _, peer := range p.peers {
		if peer.live {
			view.Nodes++
		} else {
			lastContact = max(lastContact, p.At(peer.heard))
		}
	}
	view.Members = view.Nodes
	all := uint64(len(p.peers) + 1)
	if 2*view.Nodes <= all || !old.Minority() {
		p.healing = time.Time{}
	} else if p.healing.IsZero() {
		p.healing = now
	}
	if 2*view.Nodes <= all || view.Nodes < all && old.Minority() && now.Sub(p.healing) < healGrace {
		view.Members, view.Cut = all, lastContact.Add(-longestGap)
		if old.Minority() {
			view.Cut = old.Cut
		}
	}
	if view == *old {
		return false
	}
	p.table.SetView(view)
	return true
}

// liveMembers encodes this node and the peers that it hears.
func (p *Protocol) liveMembers() []byte {
	b := binary.LittleEndian.AppendUint32(make([]byte, 0, idSize*(len(p.peers)+1)), uint32(p.self))
	for _, peer := range p.peers {
		if peer.live {
			b = binary.LittleEndian.AppendUint32(b, uint32(peer.id))
		}
	}
	return b
}
