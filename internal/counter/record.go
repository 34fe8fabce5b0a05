package counter

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"sync"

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
)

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
func appendRecord(b []byte, key *Key, count *meter.Count, keep Filter) []byte {
	return appendCells(b, key, count, count.Cells, keep)
}

// appendFlagged is appendRecord for the cells that are Dirty, or those that are Unsaved.
// It takes the flag off them.
func appendFlagged(b []byte, key *Key, count *meter.Count, flag meter.Flags) []byte {
	cells := count.Flagged(flag)
	b = appendCells(b, key, count, cells, func(cell *meter.Cell) bool { return cell.Flags&flag != 0 })
	count.Unflag(flag)
	return b
}

func appendCells(before []byte, key *Key, count *meter.Count, from []meter.Cell, keep Filter) []byte {
	b, start := wire.Begin(before, RecordField)
	b = wire.AppendBytes(b, fieldKey, key[:])
	limit := &count.Limit
	b = wire.AppendUint(b, fieldKind, uint64(limit.Period.Count)<<6|uint64(limit.Period.Unit)<<3|uint64(limit.Algorithm))
	b = wire.AppendUint(b, fieldAmount, limit.Amount)
	b = wire.AppendUint(b, fieldBurst, limit.Burst)
	b = wire.AppendUint(b, fieldMarkBefore, uint64(count.Mark.Before))
	b = wire.AppendUint(b, fieldMarkFull, uint64(count.Mark.Full))
	b, cells := wire.Begin(b, fieldCells)
	var born meter.Time
	for i := range from {
		if cell := &from[i]; keep(cell) {
			b = binary.AppendUvarint(b, uint64(cell.Node))
			b = binary.AppendUvarint(b, uint64(cell.Born-born))
			b = binary.AppendVarint(b, int64(cell.Last-cell.Born))
			b = binary.AppendUvarint(b, cell.Spent)
			b = binary.AppendUvarint(b, cell.Refunded)
			born = cell.Born
		}
	}
	if len(b) == cells && count.Mark == (meter.Mark{}) {
		return b[:len(before)]
	}
	return wire.End(wire.End(b, cells), start)
}

var batchPool = sync.Pool{New: func() any { return new([warmBatch]record) }}

// eachRecord visits the records up to the first error, each with its shard locked.
func (t *Table) eachRecord(message []byte, visit func(*shard, *record)) (err error) {
	batch := batchPool.Get().(*[warmBatch]record)
	defer batchPool.Put(batch)
	fields := wire.Read(message)
	for n := warmBatch; n == warmBatch; {
		var keys [warmBatch]*Key
		for n = 0; n < warmBatch && err == nil && fields.Next(); {
			if fields.Number != RecordField {
				continue
			}
			if err = batch[n].decode(fields.Bytes); err == nil {
				keys[n] = &batch[n].key
				n++
			}
		}
		t.warm(keys[:n])
		for rest := batch[:n]; len(rest) > 0; {
			rest = t.visitShard(rest, visit)
		}
	}
	if err != nil {
		return fmt.Errorf("bad record: %w", err)
	}
	return fields.Err()
}

// visitShard visits the first records for as long as they share a shard, and returns the rest.
func (t *Table) visitShard(records []record, visit func(*shard, *record)) []record {
	s := t.shard(&records[0].key)
	s.mu.Lock()
	defer s.unlock()
	for ; len(records) > 0 && t.shard(&records[0].key) == s; records = records[1:] {
		visit(s, &records[0])
	}
	return records
}

func (r *record) decode(b []byte) error {
	*r = record{cells: r.cells[:0]}
	var key []byte
	var before, full uint64
	fields := wire.Read(b)
	for fields.Next() {
		switch int32(fields.Number) {
		case fieldKey:
			key = fields.Bytes
		case fieldKind:
			r.limit.Algorithm = meter.Algorithm(fields.Uint & 7)
			r.limit.Period = meter.Period{Unit: meter.Unit(fields.Uint >> 3 & 7), Count: uint32(min(fields.Uint>>6, math.MaxUint32))}
		case fieldAmount:
			r.limit.Amount = fields.Uint
		case fieldBurst:
			r.limit.Burst = fields.Uint
		case fieldMarkBefore:
			before = fields.Uint
		case fieldMarkFull:
			full = fields.Uint
		case fieldCells:
			if err := r.decodeCells(fields.Bytes); err != nil {
				return err
			}
		}
	}
	switch {
	case fields.Err() != nil:
		return fields.Err()
	case len(key) != len(Key{}):
		return fmt.Errorf("a key of %d bytes, want %d", len(key), len(Key{}))
	case r.limit.Algorithm.Valid() && !r.limit.Period.Valid():
		return errors.New("no valid period")
	case before > latest || full > math.MaxInt64 || before|full != 0 && r.limit.Algorithm.Valid() && !r.limit.Algorithm.Drains():
		return errors.New("a mark out of range")
	}
	r.key, r.mark = Key(key), meter.Mark{Before: meter.Time(before), Full: meter.Time(full)}
	return nil
}

func (r *record) decodeCells(b []byte) error {
	var born uint64
	for len(b) > 0 {
		var v [5]uint64
		for i := range v {
			var n int
			if v[i], n = binary.Uvarint(b); n <= 0 {
				return errors.New("a cell is cut short")
			}
			b = b[n:]
		}
		born = meter.Sum(born, v[1])
		last := born + (v[2]>>1 ^ -(v[2] & 1))
		if born > latest || last > latest {
			return errors.New("a cell's time is out of range")
		}
		if v[0] > math.MaxUint32 {
			return errors.New("a cell's node is out of range")
		}
		// Cells in any other order would take quadratic time to merge.
		if n := len(r.cells); n > 0 && cmp.Or(cmp.Compare(born, uint64(r.cells[n-1].Born)), cmp.Compare(v[0], uint64(r.cells[n-1].Node))) <= 0 {
			return errors.New("cells out of order")
		}
		r.cells = append(r.cells, meter.Cell{})
		cell := &r.cells[len(r.cells)-1]
		cell.Node, cell.Born, cell.Last, cell.Spent, cell.Refunded = meter.NodeID(v[0]), meter.Time(born), meter.Time(last), v[3], v[4]
	}
	return nil
}
