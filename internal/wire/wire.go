// Package wire reads and writes protobuf fields without generated code, which
// allocates for each message and rejects strings that are not UTF-8.
package wire

import (
	"encoding/binary"
	"errors"

	"google.golang.org/protobuf/encoding/protowire"
)

var errNumber = errors.New("a field number is out of range")

// Reader steps through the fields of a message.
type Reader struct {
	// Number is the current field's.
	Number protowire.Number
	// Type is its wire type.
	Type protowire.Type
	// Uint is its value if it is a number, and otherwise zero.
	Uint uint64
	// Bytes is its value if it has a length, and otherwise nil.
	Bytes []byte

	rest []byte
	err  error
}

// Read returns a Reader that stands before the first field of message.
func Read(message []byte) Reader { return Reader{rest: message} }

// Reset puts r before the first field of message.
func (r *Reader) Reset(message []byte) { r.rest, r.err = message, nil }

// Next moves to the next field. It reports false at the end or on an error.
func (r *Reader) Next() bool {
	if len(r.rest) == 0 || r.err != nil {
		return false
	}
	// Most fields have a tag of one byte, and a value or a length of another.
	if b := r.rest; len(b) > 1 && b[0] >= 1<<3 && b[0]|b[1] < 0x80 {
		switch kind, end := protowire.Type(b[0]&7), 2+int(b[1]); {
		case kind == protowire.VarintType:
			r.Number, r.Type, r.Uint, r.Bytes, r.rest = protowire.Number(b[0]>>3), kind, uint64(b[1]), nil, b[2:]
			return true
		case kind == protowire.BytesType && end <= len(b):
			r.Number, r.Type, r.Uint, r.Bytes, r.rest = protowire.Number(b[0]>>3), kind, 0, b[2:end], b[end:]
			return true
		}
	}
	number, kind, n := protowire.ConsumeTag(r.rest)
	if number > protowire.MaxValidNumber {
		r.rest, r.err = nil, errNumber
		return false
	}
	if n >= 0 {
		r.Number, r.Type, r.Uint, r.Bytes, r.rest = number, kind, 0, nil, r.rest[n:]
		switch kind {
		case protowire.VarintType:
			r.Uint, n = protowire.ConsumeVarint(r.rest)
		case protowire.Fixed64Type:
			r.Uint, n = protowire.ConsumeFixed64(r.rest)
		case protowire.BytesType:
			r.Bytes, n = protowire.ConsumeBytes(r.rest)
		default:
			n = protowire.ConsumeFieldValue(number, kind, r.rest)
		}
	}
	if n < 0 {
		r.rest, r.err = nil, protowire.ParseError(n)
		return false
	}
	r.rest = r.rest[n:]
	return true
}

// Rest returns what follows the current field.
func (r *Reader) Rest() []byte { return r.rest }

// Err returns what stopped Next before the end of the message.
func (r *Reader) Err() error { return r.err }

// Fail stops the Reader with an error that was found within a field, unless that is nil.
func (r *Reader) Fail(err error) {
	if err != nil {
		r.err = err
	}
}

// appendTag is protowire's, in a form that the compiler inlines.
func appendTag(b []byte, number protowire.Number, kind protowire.Type) []byte {
	return binary.AppendUvarint(b, uint64(number)<<3|uint64(kind))
}

// AppendUint appends a varint field, unless it is zero.
func AppendUint(b []byte, number protowire.Number, v uint64) []byte {
	if v == 0 {
		return b
	}
	return binary.AppendUvarint(appendTag(b, number, protowire.VarintType), v)
}

// AppendBytes appends a field that has a length.
func AppendBytes[T string | []byte](b []byte, number protowire.Number, v T) []byte {
	return append(binary.AppendUvarint(appendTag(b, number, protowire.BytesType), uint64(len(v))), v...)
}

// Begin starts a field whose length is not known yet. Pass start to End.
func Begin(b []byte, number protowire.Number) (_ []byte, start int) {
	b = append(appendTag(b, number, protowire.BytesType), 0)
	return b, len(b)
}

// End finishes the field that Begin started.
func End(b []byte, start int) []byte {
	length := len(b) - start
	if length < 0x80 {
		b[start-1] = byte(length)
		return b
	}
	extra := protowire.SizeVarint(uint64(length)) - 1
	b = append(b, make([]byte, extra)...)
	copy(b[start+extra:], b[start:])
	binary.PutUvarint(b[start-1:], uint64(length))
	return b
}
