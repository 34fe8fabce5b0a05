package load

import (
	"time"

	"google.golang.org/protobuf/encoding/protowire"
)

// Method is the path of Envoy's rate-limit call.
const Method = "/envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit"

// Reply is the outcome of a call. Its receiver may keep it.
type Reply struct {
	// Body is the reply's message, when Err is nil.
	Body           []byte
	Err            error
	Sent, Received time.Time
}

// Over reports whether the call was answered OVER_LIMIT.
func (r Reply) Over() bool {
	const overallCode, overLimit = 1, 2
	for b := r.Body; len(b) > 0; {
		number, kind, n := protowire.ConsumeField(b)
		if n < 0 {
			break
		}
		if number == overallCode && kind == protowire.VarintType {
			code, _ := protowire.ConsumeVarint(b[protowire.SizeTag(number):])
			return code == overLimit
		}
		b = b[n:]
	}
	return false
}

// Entry is one key and value of a descriptor. Both may hold any bytes.
type Entry struct{ Key, Value string }

// Descriptor names something to count.
type Descriptor []Entry

// Request encodes a RateLimitRequest. Servers read zero hits as one.
func Request(domain string, descriptors []Descriptor, hits uint32) []byte {
	b := appendField(nil, 1, []byte(domain))
	for _, d := range descriptors {
		var entries []byte
		for _, e := range d {
			entries = appendField(entries, 1, appendField(appendField(nil, 1, []byte(e.Key)), 2, []byte(e.Value)))
		}
		b = appendField(b, 2, entries)
	}
	if hits > 0 {
		b = protowire.AppendVarint(protowire.AppendTag(b, 3, protowire.VarintType), uint64(hits))
	}
	return b
}

func appendField(b []byte, number protowire.Number, value []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(b, number, protowire.BytesType), value)
}
