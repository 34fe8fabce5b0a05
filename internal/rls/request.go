package rls

import (
	"math"
	"slices"

	"google.golang.org/grpc/mem"

	"extauthz/internal/limiter"
	"extauthz/internal/meter"
	"extauthz/internal/rules"
)

// RateLimitRequest and the messages in it.
const (
	requestDomain     = 1<<3 | delimited
	requestDescriptor = 2<<3 | delimited
	requestHits       = 3<<3 | varint

	descriptorEntry    = 1<<3 | delimited
	descriptorOverride = 2<<3 | delimited
	descriptorHits     = 3<<3 | delimited
	descriptorRefund   = 4<<3 | varint

	entryKey   = 1<<3 | delimited
	entryValue = 2<<3 | delimited

	overrideAmount     = 1<<3 | varint
	overrideUnit       = 2<<3 | varint
	overrideMultiplier = 3<<3 | delimited
)

// exchange is the reusable memory of one call.
type exchange struct {
	call  limiter.Call
	fault fault
	// message holds the request's strings, and entries its descriptors' entries.
	message []byte
	entries []rules.Entry
	// values holds the headers and claims of a CheckRequest, by their place in its plan.
	values [][]byte
}

func (x *exchange) receive(data mem.BufferSlice) {
	if x.fault = x.load(data); x.fault == noFault {
		x.fault = x.decode()
	}
}

func (x *exchange) load(data mem.BufferSlice) fault {
	size := data.Len()
	if size > limiter.MaxCallBytes {
		return tooLarge
	}
	x.message = slices.Grow(x.message[:0], size)[:size]
	data.CopyTo(x.message)
	return noFault
}

func (x *exchange) decode() fault {
	r := &x.call.Request
	*r = limiter.Request{Descriptors: r.Descriptors[:0]}
	x.entries = x.entries[:0]
	f := fieldsOf(x.message)
	for f.Next() {
		switch f.tag() {
		case requestDomain:
			r.Domain = f.text()
		case requestHits:
			r.Hits = f.Uint & math.MaxUint32
		case requestDescriptor:
			if len(r.Descriptors) == limiter.MaxDescriptors {
				return tooManyDescriptors
			}
			r.Descriptors = append(r.Descriptors, limiter.Descriptor{})
			if fault := x.decodeDescriptor(&r.Descriptors[len(r.Descriptors)-1], f.Bytes); fault != noFault {
				return fault
			}
		}
	}
	if f.malformed() {
		return undecodable
	}
	return noFault
}

func (x *exchange) decodeDescriptor(d *limiter.Descriptor, message []byte) fault {
	var o override
	first := len(x.entries)
	f := fieldsOf(message)
	for f.Next() {
		switch f.tag() {
		case descriptorEntry:
			if len(x.entries)-first == limiter.MaxEntries {
				return tooManyEntries
			}
			x.entries = append(x.entries, decodeEntry(f))
		case descriptorOverride:
			o.merge(f)
			d.Override, d.HasOverride = o.limit(), true
		case descriptorHits:
			d.Hits, d.HasHits = f.unwrap(d.Hits), true
		case descriptorRefund:
			d.Refund = f.Uint != 0
		}
	}
	if f.malformed() {
		return undecodable
	}
	d.Entries = slices.Clip(x.entries[first:])
	return noFault
}

func decodeEntry(outer *fields) rules.Entry {
	var e rules.Entry
	f := outer.enter()
	for f.Next() {
		switch f.tag() {
		case entryKey:
			e.Key = f.text()
		case entryValue:
			e.Value = f.text()
		}
	}
	outer.leave(f)
	return e
}

// override is a RateLimitOverride as it was sent.
type override struct {
	amount, unit, multiplier uint64
	hasMultiplier            bool
}

func (o *override) merge(outer *fields) {
	f := outer.enter()
	for f.Next() {
		switch f.tag() {
		case overrideAmount:
			o.amount = f.Uint & math.MaxUint32
		case overrideUnit:
			o.unit = f.Uint & math.MaxUint32
		case overrideMultiplier:
			o.multiplier, o.hasMultiplier = f.unwrap(o.multiplier), true
		}
	}
	outer.leave(f)
}

// limit leaves an unknown unit or a zero multiplier as a period that is not
// valid, for the limiter to count.
func (o *override) limit() limiter.Override {
	period := meter.Period{Count: 1}
	if o.hasMultiplier {
		period.Count = uint32(o.multiplier & math.MaxUint32)
	}
	if o.unit <= math.MaxUint8 {
		period.Unit = meter.Unit(o.unit)
	}
	return limiter.Override{Amount: o.amount, Period: period}
}
