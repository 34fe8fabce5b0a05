package wire

import (
	"bytes"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
)

func TestFieldsRoundTrip(t *testing.T) {
	for _, size := range []int{0, 127, 128, 16383, 16384} {
		payload := bytes.Repeat([]byte("abc"), size)[:size]
		b, start := Begin(AppendUint(AppendUint(nil, 1, 0), 2, 300), 3)
		b = End(append(b, payload...), start)
		r := Read(b)
		if !r.Next() || r.Number != 2 || r.Type != protowire.VarintType || r.Uint != 300 {
			t.Fatalf("size %d: the first field is %d, with %d", size, r.Number, r.Uint)
		}
		if !bytes.Equal(r.Rest(), AppendBytes(nil, 3, payload)) {
			t.Fatalf("size %d: Begin and End differ from AppendBytes", size)
		}
		if !r.Next() || r.Type != protowire.BytesType || r.Uint != 0 || !bytes.Equal(r.Bytes, payload) || r.Next() || r.Err() != nil {
			t.Fatalf("size %d: read %d bytes, error %v", size, len(r.Bytes), r.Err())
		}
	}
}

func TestMalformedFieldsAreErrors(t *testing.T) {
	for _, message := range []string{"\x00", "\x08", "\x0a\x05a", "\x09a", "\x0b", "\x0f", "\x80\x80\x80\x80\x10\x00"} {
		if r := Read([]byte(message)); r.Next() || r.Err() == nil {
			t.Errorf("%q: no error", message)
		}
	}
}
