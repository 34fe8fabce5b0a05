package counter

import (
	"encoding/binary"
	"math"

	"google.golang.org/protobuf/encoding/protowire"

	"extauthz/internal/meter"
	"extauthz/internal/wire"
)

// RecordField is the protobuf field that holds records, in gossip and on disk.
// A message that carries them is free to use every other number.
const RecordField = 1

// The fields of a record. Numbers are never reused.
const (
	fieldKey = iota + 1
	// fieldKind holds the algorithm in its low three bits, then three bits of the
	// period's unit, then the number of units.
	fieldKind
	fieldAmount
	// fieldCells is packed varints, five for each cell: the node, Born less that
	// of the cell before, Last less Born (zigzag), Spent and Refunded.
	fieldCells
	fieldMarkBefore
	fieldMarkFull
	fieldBurst
	// fieldCellsAfter is fieldCells for a record that goes on from the last one with either.
	// Its first cell has the node XOR, and Born less (zigzag), those of the last first cell.
	// Without fieldKind, it has that record's limit too.
	fieldCellsAfter
)

// chain is what a record can take from those before it in its message, which saves a third
// of its bytes. The zero value starts afresh.
type chain struct {
	begun bool
	limit meter.Limit
	born  meter.Time
	node  meter.NodeID
}

// latest bounds the times in a record, so that adding a period cannot overflow.
const latest = math.MaxInt64 - uint64(meter.MaxPeriod)

// record is a copy of part of a count. One without a valid algorithm only names
// its key: it is bare, or comes from a later version.
type record struct {
	key   Key
	limit meter.Limit
	mark  meter.Mark
	cells []meter.Cell
}

func appendBareRecord(b []byte, key *Key) []byte {
	b, start := wire.Begin(b, RecordField)
	return wire.End(wire.AppendBytes(b, fieldKey, key[:]), start)
}

// appendRecord appends nothing if keep leaves nothing to tell.
func (c *chain) appendRecord(b []byte, key *Key, count *meter.Count, keep Filter) []byte {
	return c.appendCells(b, key, count, count.Cells, keep)
}

// appendFlagged is appendRecord for the cells that are Dirty, or those that are Unsaved.
// It takes the flag off them.
func (c *chain) appendFlagged(b []byte, key *Key, count *meter.Count, flag meter.Flags) []byte {
	cells := count.Flagged(flag)
	b = c.appendCells(b, key, count, cells, func(cell *meter.Cell) bool { return cell.Flags&flag != 0 })
	count.Unflag(flag)
	return b
}

func (c *chain) appendCells(before []byte, key *Key, count *meter.Count, from []meter.Cell, keep Filter) []byte {
	for len(from) > 0 && !keep(&from[0]) {
		from = from[1:]
	}
	if len(from) == 0 && count.Mark == (meter.Mark{}) {
		return before
	}
	b, start := wire.Begin(before, RecordField)
	b = wire.AppendBytes(b, fieldKey, key[:])
	if limit := &count.Limit; !c.begun || *limit != c.limit {
		b = wire.AppendUint(b, fieldKind, uint64(limit.Period.Count)<<6|uint64(limit.Period.Unit)<<3|uint64(limit.Algorithm))
		b = wire.AppendUint(b, fieldAmount, limit.Amount)
		b = wire.AppendUint(b, fieldBurst, limit.Burst)
	}
	b = wire.AppendUint(b, fieldMarkBefore, uint64(count.Mark.Before))
	b = wire.AppendUint(b, fieldMarkFull, uint64(count.Mark.Full))
	var field protowire.Number = fieldCells
	if c.begun {
		field = fieldCellsAfter
	}
	b, cells := wire.Begin(b, field)
	var born meter.Time
	for i := range from {
		cell := &from[i]
		node, since := cell.Node, uint64(cell.Born-born)
		if i == 0 && c.begun {
			node, since = node^c.node, protowire.EncodeZigZag(int64(cell.Born-c.born))
		} else if !keep(cell) {
			continue
		}
		b = binary.AppendUvarint(b, uint64(node))
		b = binary.AppendUvarint(b, since)
		b = binary.AppendVarint(b, int64(cell.Last-cell.Born))
		b = binary.AppendUvarint(b, cell.Spent)
		b = binary.AppendUvarint(b, cell.Refunded)
		born = cell.Born
	}
	c.follow(&count.Limit, from)
	return wire.End(wire.End(b, cells), start)
}

// follow moves the chain past a record.
func (c *chain) follow(limit *meter.Limit, cells []meter.Cell) {
	if c.begun, c.limit = true, *limit; len(cells) > 0 {
		c.born, c.node = cells[0].Born, cells[0].Node
	}
}
