package counter

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"sync"

	"google.golang.org/protobuf/encoding/protowire"

	"extauthz/internal/meter"
	"extauthz/internal/wire"
)

var batchPool = sync.Pool{New: func() any { return new([warmBatch]record) }}

// eachRecord visits the records up to the first error, each with its shard locked.
func (t *Table) eachRecord(message []byte, visit func(*shard, *record)) (err error) {
	batch := batchPool.Get().(*[warmBatch]record)
	defer batchPool.Put(batch)
	fields, last := wire.Read(message), chain{}
	for n := warmBatch; n == warmBatch; {
		var keys [warmBatch]*Key
		for n = 0; n < warmBatch && err == nil && fields.Next(); {
			if fields.Number != RecordField {
				continue
			}
			if err = batch[n].decode(fields.Bytes, &last); err == nil {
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

func (r *record) decode(b []byte, last *chain) error {
	r.limit, r.cells = meter.Limit{}, r.cells[:0]
	var key, cells []byte
	var before, full uint64
	var hasKind, hasCells, after bool
	fields := wire.Read(b)
	for fields.Next() {
		switch int32(fields.Number) {
		case fieldKey:
			key = fields.Bytes
		case fieldKind:
			hasKind = true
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
		case fieldCells, fieldCellsAfter:
			cells, hasCells, after = fields.Bytes, true, fields.Number == fieldCellsAfter
		}
	}
	if after && !hasKind {
		r.limit = last.limit
	}
	switch {
	case fields.Err() != nil:
		return fields.Err()
	case len(key) != len(Key{}):
		return fmt.Errorf("a key of %d bytes, want %d", len(key), len(Key{}))
	case after && !last.begun:
		return errors.New("it goes on from no record")
	case r.limit.Algorithm.Valid() && !r.limit.Period.Valid():
		return errors.New("no valid period")
	case before > latest || full > math.MaxInt64 || before|full != 0 && r.limit.Algorithm.Valid() && !r.limit.Algorithm.Drains():
		return errors.New("a mark out of range")
	}
	r.key = Key(key)
	if r.mark.Before, r.mark.Full = meter.Time(before), meter.Time(full); !hasCells {
		return nil
	}
	if !after {
		*last = chain{}
	}
	err := r.decodeCells(cells, last)
	last.follow(&r.limit, r.cells)
	return err
}

// decodeCells takes a chain that has begun only for fieldCellsAfter.
func (r *record) decodeCells(b []byte, last *chain) error {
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
		if len(r.cells) == 0 && last.begun {
			v[0], v[1] = v[0]^uint64(last.node), uint64(last.born)+uint64(protowire.DecodeZigZag(v[1]))
		}
		born = meter.Sum(born, v[1])
		hit := born + uint64(protowire.DecodeZigZag(v[2]))
		if born > latest || hit > latest {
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
		cell.Node, cell.Born, cell.Last, cell.Spent, cell.Refunded = meter.NodeID(v[0]), meter.Time(born), meter.Time(hit), v[3], v[4]
	}
	return nil
}
