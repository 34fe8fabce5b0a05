package sync

import (
	"encoding/binary"
	"errors"
	"math"

	"extauthz/internal/counter"
	"extauthz/internal/meter"
	"extauthz/internal/wire"
)

// messageSize is where a list of records is split. NATS takes 1 MiB by default,
// but a round may have to wait behind one message.
const messageSize = 48 << 10

// kind says what a message is for. Numbers are never reused.
type kind uint8

const (
	// An announcement holds the sender's latest spending. An empty one is a heartbeat.
	announcement kind = iota + 1
	goodbye
	// A fetch asks for one page of the receiver's table.
	fetch
	page
	ask
	answer
	outcome
)

// The protobuf fields of a message. Records take the first.
const (
	fieldKind = counter.RecordField + 1 + iota
	fieldFrom
	fieldClock
	fieldSequence
	fieldKeys
	fieldFirst
	fieldNext
	fieldEverything
	fieldMembers
	fieldWall
	fieldAgreed
	fieldRules
)

// message is everything but the records, which go straight to the table.
type message struct {
	kind kind
	from meter.NodeID
	// clock is Lamport time, which names a round, or else the number of a fetch.
	clock uint64
	// sequence is the number of the sender's latest announcement.
	sequence uint64
	// keys are those of an ask, end to end.
	keys []byte
	// An answer covers the keys from first up to next, and a page the cursors.
	first, next uint64
	// everything asks for every writer's cells, not only the receiver's.
	everything bool
	// members are the nodes that the sender hears, four bytes each.
	members []byte
	// wall is the sender's own clock, and agreed the cluster's once the sender is ready.
	wall, agreed meter.Time
	// rules is the version of the sender's rules.
	rules []byte
	// records is set by decode if the message has any.
	records bool
}

const (
	keySize    = len(counter.Key{})
	idSize     = 4
	maxVersion = 32
	// lastTime leaves room to add any period.
	lastTime = math.MaxInt64 - 2*meter.Time(meter.MaxPeriod)
)

func (m *message) ticket() counter.Ticket { return counter.Ticket{Clock: m.clock, Node: m.from} }

func (m *message) memberSet() map[meter.NodeID]bool {
	set := make(map[meter.NodeID]bool, len(m.members)/idSize)
	for b := m.members; len(b) > 0; b = b[idSize:] {
		set[meter.NodeID(binary.LittleEndian.Uint32(b))] = true
	}
	return set
}

// send publishes m after the given records, and takes ownership of them.
func (p *Protocol) send(subject string, m *message, b []byte) {
	b = wire.AppendUint(b, fieldKind, uint64(m.kind))
	b = wire.AppendUint(b, fieldFrom, uint64(p.self))
	b = wire.AppendUint(b, fieldClock, m.clock)
	b = wire.AppendUint(b, fieldSequence, m.sequence)
	b = wire.AppendUint(b, fieldFirst, m.first)
	b = wire.AppendUint(b, fieldNext, m.next)
	b = wire.AppendUint(b, fieldWall, uint64(m.wall))
	b = wire.AppendUint(b, fieldAgreed, uint64(m.agreed))
	if len(m.rules) > 0 {
		b = wire.AppendBytes(b, fieldRules, m.rules)
	}
	if m.everything {
		b = wire.AppendUint(b, fieldEverything, 1)
	}
	if len(m.keys) > 0 {
		b = wire.AppendBytes(b, fieldKeys, m.keys)
	}
	if len(m.members) > 0 {
		b = wire.AppendBytes(b, fieldMembers, m.members)
	}
	p.transport.Publish(subject, b, m.kind >= ask)
}

// decode returns a message whose slices point into data.
func decode(data []byte) (m message, err error) {
	fields := wire.Read(data)
	for fields.Next() {
		switch fields.Number {
		case counter.RecordField:
			m.records = true
		case fieldKind:
			m.kind = kind(min(fields.Uint, 255))
		case fieldFrom:
			m.from = meter.NodeID(fields.Uint)
		case fieldClock:
			m.clock = fields.Uint
		case fieldSequence:
			m.sequence = fields.Uint
		case fieldKeys:
			m.keys = fields.Bytes
		case fieldFirst:
			m.first = fields.Uint
		case fieldNext:
			m.next = fields.Uint
		case fieldEverything:
			m.everything = fields.Uint != 0
		case fieldMembers:
			m.members = fields.Bytes
		case fieldWall:
			m.wall = meter.Time(fields.Uint)
		case fieldAgreed:
			m.agreed = meter.Time(fields.Uint)
		case fieldRules:
			m.rules = fields.Bytes[:min(len(fields.Bytes), maxVersion)]
		}
	}
	switch {
	case fields.Err() != nil:
		return m, fields.Err()
	case m.kind == 0 || m.from == 0:
		return m, errors.New("no kind or sender")
	case min(m.wall, m.agreed) < 0 || max(m.wall, m.agreed) > lastTime:
		return m, errors.New("a clock is out of range")
	case len(m.keys)%keySize != 0 || len(m.members)%idSize != 0:
		return m, errors.New("a list is cut short")
	}
	return m, nil
}
