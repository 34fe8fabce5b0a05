package load

import (
	"net/http"
	"time"

	"extauthz/internal/wire"
)

// Method is the path of Envoy's rate-limit call.
const Method = "/envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit"

// Reply is the outcome of a call. Its receiver may keep it.
type Reply struct {
	// Body is the reply's message, when Err is nil.
	Body []byte
	// Status and Header take its place over [HTTP].
	Status         int
	Header         http.Header
	Err            error
	Sent, Received time.Time
}

// Over reports whether the call was answered OVER_LIMIT.
func (r Reply) Over() bool {
	const overallCode, overLimit = 1, 2
	fields := wire.Read(r.Body)
	for fields.Next() {
		if fields.Number == overallCode {
			return fields.Uint == overLimit
		}
	}
	return r.Status == http.StatusTooManyRequests
}

// Entry is one key and value of a descriptor. Both may hold any bytes.
type Entry struct{ Key, Value string }

// Descriptor names something to count.
type Descriptor []Entry

// Request encodes a RateLimitRequest. Servers read zero hits as one.
func Request(domain string, descriptors []Descriptor, hits uint32) []byte {
	b := wire.AppendBytes(nil, 1, domain)
	for _, d := range descriptors {
		var entries []byte
		for _, e := range d {
			entries = wire.AppendBytes(entries, 1, wire.AppendBytes(wire.AppendBytes(nil, 1, e.Key), 2, e.Value))
		}
		b = wire.AppendBytes(b, 2, entries)
	}
	return wire.AppendUint(b, 3, uint64(hits))
}
