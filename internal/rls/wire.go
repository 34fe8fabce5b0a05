package rls

import (
	"unsafe"

	"google.golang.org/protobuf/encoding/protowire"

	"extauthz/internal/wire"
)

// A tag is a field's number and wire type, as on the wire: number<<3 | type. So
// a known number with the wrong type is an unknown field, as protobuf has it.
type tag = uint64

const (
	varint    = tag(protowire.VarintType)
	delimited = tag(protowire.BytesType)

	// wrappedValue is the one field of UInt32Value and UInt64Value.
	wrappedValue = 1<<3 | varint
)

// fields walks over a message without copying it.
type fields struct{ wire.Reader }

func fieldsOf(message []byte) *fields {
	f := new(fields)
	f.Reset(message)
	return f
}

func (f *fields) tag() tag { return protowire.EncodeTag(f.Number, f.Type) }

func (f *fields) malformed() bool { return f.Err() != nil }

// text returns the field as a string that shares the message's memory, and may
// be invalid UTF-8.
func (f *fields) text() string { return text(f.Bytes) }

func text(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// bytesOf undoes text.
func bytesOf(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }

// find returns the field at a path of tags, or nil. It does not move on, but takes
// on any fault that it meets.
func (f *fields) find(path ...tag) []byte {
	found := f.Rest()
	for _, wanted := range path {
		level := fieldsOf(found)
		for found = nil; level.Next(); {
			if level.tag() == wanted {
				found = level.Bytes
			}
		}
		f.leave(level)
	}
	return found
}

// enter returns the fields of the message that the field holds. Pass them to leave.
func (f *fields) enter() *fields { return fieldsOf(f.Bytes) }

// leave takes on any fault that was found within the field.
func (f *fields) leave(inner *fields) { f.Fail(inner.Err()) }

// unwrap reads the field as a wrapped integer. A wrapper that occurs again is
// merged, so an empty one keeps the value so far.
func (f *fields) unwrap(value uint64) uint64 {
	inner := f.enter()
	for inner.Next() {
		if inner.tag() == wrappedValue {
			value = inner.Uint
		}
	}
	f.leave(inner)
	return value
}

// appendWrapped appends a message whose field 1 is v: a wrapped integer, a status,
// or a Duration of whole seconds.
func appendWrapped(b []byte, number protowire.Number, v uint64) []byte {
	b, start := wire.Begin(b, number)
	return wire.End(wire.AppendUint(b, 1, v), start)
}
