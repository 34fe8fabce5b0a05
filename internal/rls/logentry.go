package rls

import (
	"strconv"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
)

// The fields that are read, of HTTPAccessLogEntry and the messages within it.
// The request's properties, where a client's bytes are, are never opened.
const (
	logCommon   = 1<<3 | delimited
	logResponse = 4<<3 | delimited

	commonStart        = 5<<3 | delimited
	commonLastRx       = 6<<3 | delimited
	commonFirstTx      = 7<<3 | delimited
	commonLastTx       = 8<<3 | delimited
	commonUpstreamRx   = 9<<3 | delimited
	commonCluster      = 15<<3 | delimited
	commonFlags        = 16<<3 | delimited
	commonRoute        = 19<<3 | delimited
	commonDuration     = 23<<3 | delimited
	commonAttempts     = 24<<3 | varint
	commonIntermediate = 27<<3 | varint
	commonType         = 33<<3 | varint

	logResponseCode   = 1<<3 | delimited
	logResponseHeader = 4<<3 | delimited

	logHeaderName  = 1<<3 | delimited
	logHeaderValue = 2<<3 | delimited

	timeSeconds = 1<<3 | varint
	timeNanos   = 2<<3 | varint
)

// serviceTimeHeader is Envoy's own measure of an answer's wait, in milliseconds.
// Its clock starts at the router, so after our verdict and before Envoy's queue.
const serviceTimeHeader = "x-envoy-upstream-service-time"

// logEntry is the part of an HTTPAccessLogEntry that says how the upstream did.
type logEntry struct {
	cluster, route []byte
	// start is since the Unix epoch, and the others are since start: when the
	// request had all arrived, when it began and ceased to go upstream, when the
	// answer began, and when all was over.
	start, received, firstSent, lastSent, answered, ended span

	serviceTime    time.Duration
	flags          uint64 // a bit for each field of ResponseFlags, by its number
	attempts, code uint32
	kind           int32
	intermediate   bool
}

// span is a Duration or a Timestamp that may be absent.
type span struct {
	seconds int64
	nanos   int32
	set     bool
}

func (s span) duration() time.Duration {
	return time.Duration(s.seconds)*time.Second + time.Duration(s.nanos)
}

// valid reports whether s is from zero to 200 years, so that it fits a Duration.
func (s span) valid() bool {
	const longest = 200 * 365 * 24 * 60 * 60
	return s.seconds >= 0 && s.seconds <= longest && s.nanos >= 0 && s.nanos < 1e9
}

func (s *span) decode(outer *fields) {
	s.set = true
	f := outer.enter()
	for f.Next() {
		switch f.tag() {
		case timeSeconds:
			s.seconds = int64(f.Uint)
		case timeNanos:
			s.nanos = int32(f.Uint)
		}
	}
	outer.leave(f)
}

// decode reports whether the entry is well formed, and its times possible.
func (e *logEntry) decode(encoded []byte) bool {
	f := fieldsOf(encoded)
	for f.Next() {
		switch f.tag() {
		case logCommon:
			e.decodeCommon(f)
		case logResponse:
			e.decodeResponse(f)
		}
	}
	for _, s := range [...]span{e.start, e.received, e.firstSent, e.lastSent, e.answered, e.ended} {
		if !s.valid() {
			return false
		}
	}
	return !f.malformed() && e.start.set
}

func (e *logEntry) decodeCommon(outer *fields) {
	f := outer.enter()
	for f.Next() {
		switch f.tag() {
		case commonStart:
			e.start.decode(f)
		case commonLastRx:
			e.received.decode(f)
		case commonFirstTx:
			e.firstSent.decode(f)
		case commonLastTx:
			e.lastSent.decode(f)
		case commonUpstreamRx:
			e.answered.decode(f)
		case commonDuration:
			e.ended.decode(f)
		case commonCluster:
			e.cluster = f.Bytes
		case commonRoute:
			e.route = f.Bytes
		case commonFlags:
			e.decodeFlags(f)
		case commonAttempts:
			e.attempts = uint32(f.Uint)
		case commonIntermediate:
			e.intermediate = f.Uint != 0
		case commonType:
			e.kind = int32(f.Uint)
		}
	}
	outer.leave(f)
}

func (e *logEntry) decodeFlags(outer *fields) {
	f := outer.enter()
	for f.Next() {
		if number, kind := protowire.DecodeTag(f.tag()); kind == protowire.VarintType {
			e.flags = e.flags&^(1<<number) | min(f.Uint, 1)<<number
		}
	}
	outer.leave(f)
}

func (e *logEntry) decodeResponse(outer *fields) {
	f := outer.enter()
	for f.Next() {
		switch f.tag() {
		case logResponseCode:
			e.code = uint32(f.unwrap(uint64(e.code)))
		case logResponseHeader:
			e.decodeHeader(f)
		}
	}
	outer.leave(f)
}

func (e *logEntry) decodeHeader(outer *fields) {
	var name, value string
	f := outer.enter()
	for f.Next() {
		switch f.tag() {
		case logHeaderName:
			name = f.text()
		case logHeaderValue:
			value = f.text()
		}
	}
	outer.leave(f)
	if name == serviceTimeHeader {
		e.serviceTime = 0
		if millis, err := strconv.ParseUint(value, 10, 32); err == nil {
			e.serviceTime = time.Duration(millis) * time.Millisecond
		}
	}
}
