package rls

import (
	"encoding/binary"
	"unsafe"

	"google.golang.org/protobuf/encoding/protowire"
)

// A tag is a field's number and wire type, as on the wire: number<<3 | type. So
// a known number with the wrong type is an unknown field, as protobuf has it.
type tag uint64

const (
	varint    = tag(protowire.VarintType)
	delimited = tag(protowire.BytesType)

	// wrappedValue is the one field of UInt32Value and UInt64Value.
	wrappedValue = 1<<3 | varint
)

// fields walks over a message without copying it.
type fields struct {
	rest      []byte
	malformed bool

	tag    tag
	number uint64 // of a varint field
	bytes  []byte // of a delimited field
}

// next moves to the next field. It is false at the end, and at a malformed one.
func (f *fields) next() bool {
	if len(f.rest) == 0 || f.malformed {
		return false
	}
	number, kind, n := protowire.ConsumeTag(f.rest)
	if n < 0 || number > protowire.MaxValidNumber {
		f.malformed = true
		return false
	}
	f.tag, f.rest = tag(protowire.EncodeTag(number, kind)), f.rest[n:]
	switch kind {
	case protowire.VarintType:
		f.number, n = protowire.ConsumeVarint(f.rest)
	case protowire.BytesType:
		f.bytes, n = protowire.ConsumeBytes(f.rest)
	default:
		n = protowire.ConsumeFieldValue(number, kind, f.rest)
	}
	if n < 0 {
		f.malformed = true
		return false
	}
	f.rest = f.rest[n:]
	return true
}

// text returns the field as a string that shares the message's memory, and may
// be invalid UTF-8.
func (f *fields) text() string {
	return unsafe.String(unsafe.SliceData(f.bytes), len(f.bytes))
}

// unwrap reads the field as a wrapped integer. A wrapper that occurs again is
// merged, so an empty one keeps the value so far.
func (f *fields) unwrap(value uint64) uint64 {
	inner := fields{rest: f.bytes}
	for inner.next() {
		if inner.tag == wrappedValue {
			value = inner.number
		}
	}
	f.malformed = inner.malformed
	return value
}

// appendNumber appends a varint field, unless it is zero.
func appendNumber(b []byte, t tag, v uint64) []byte {
	if v == 0 {
		return b
	}
	return binary.AppendUvarint(binary.AppendUvarint(b, uint64(t)), v)
}

// appendText appends a string or bytes field, unless it is empty. Envoy drops a
// reply with invalid UTF-8 in a string, and lets the request through.
func appendText(b []byte, t tag, s string) []byte {
	if s == "" {
		return b
	}
	return protowire.AppendString(binary.AppendUvarint(b, uint64(t)), s)
}

// appendWrapped appends a message whose field 1 is v: a wrapped integer, or a
// Duration of whole seconds.
func appendWrapped(b []byte, t tag, v uint64) []byte {
	b, start := begin(b, t)
	return end(appendNumber(b, wrappedValue, v), start)
}

// begin opens a delimited field whose length is not known yet. The caller
// appends its content and then calls end.
func begin(b []byte, t tag) (_ []byte, start int) {
	b = append(binary.AppendUvarint(b, uint64(t)), 0)
	return b, len(b)
}

// end fills in a field's length, and moves its content if one byte is too few.
func end(b []byte, start int) []byte {
	length := uint64(len(b[start:]))
	if more := protowire.SizeVarint(length) - 1; more > 0 {
		b = append(b, make([]byte, more)...)
		copy(b[start+more:], b[start:])
	}
	binary.PutUvarint(b[start-1:], length)
	return b
}
