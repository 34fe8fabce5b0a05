// Package source turns the parts of an HTTP request into descriptors.
//
// Both doors hand over the same thing: one raw descriptor. Its first entry has
// the key RequestKey, and lists, with commas between, the inputs that the proxy
// sends. Each further entry is an input that this request has, with its value as
// Envoy holds it and repeats joined by commas. An input that is listed and has no
// entry, or an empty one, is absent from the request.
package source

import (
	"errors"

	"extauthz/internal/rules"
)

const (
	// RequestKey begins a raw descriptor.
	RequestKey = "extauthz.request"
	// DoneKey, as the second entry and with any value, marks a raw descriptor that is
	// sent when the stream ends. It charges the costs that come from the response,
	// and does nothing else.
	DoneKey = "extauthz.done"
	// ReleaseKey is the only key of a descriptor that frees the slots of a lease.
	ReleaseKey = "extauthz.release"
)

// The inputs. Those that end in a dot are followed by a name.
const (
	// Path is :path, query included, and so is the input of parameters too.
	Path   = "path"
	Method = "method"
	Host   = "host"
	// Peer is the other end of Envoy's connection: an IP address, with or without a port.
	Peer      = "peer"
	Principal = "principal"
	// Header is also the input of trusted hops, as header.x-forwarded-for.
	Header         = "header."
	Claim          = "claim."
	ResponseHeader = "response_header."
)

// ErrTooMany is the error of a request that yields more descriptors than allowed.
var ErrTooMany = errors.New("too many descriptors")

// Inputs lists, sorted and each once, the inputs that a domain's sources and costs need.
func Inputs(domain *rules.Domain) []string { return nil }

// Derived is what a raw descriptor yields.
type Derived struct {
	// Descriptors has one for each sequence of keys and values that leads to a rule
	// with a limit, or an unlimited one. An absent source has an empty value.
	Descriptors [][]rules.Entry
	// Missing lists the inputs that were needed and not listed. What lies at or
	// beneath their keys is left out of Descriptors.
	Missing []string
	Done    bool
}

// Deriver holds the memory of one call. Its zero value is ready, and it allocates
// nothing for usual requests once it has been used. What it returns lasts until Reset.
type Deriver struct{}

// Reset begins another call.
func (d *Deriver) Reset() {}

// Derive expands a raw descriptor into at most limit others.
func (d *Deriver) Derive(domain *rules.Domain, raw []rules.Entry, limit int) (Derived, error) {
	return Derived{}, nil
}

// Normalize returns a descriptor that a proxy built, with the values of the keys
// that have a source in their normal form. It leaves entries as they are.
func (d *Deriver) Normalize(domain *rules.Domain, entries []rules.Entry) []rules.Entry {
	return entries
}

// Cost returns the number that a raw descriptor has at an origin: the highest if it
// has several, and zero if it has none. If the input is not listed, it returns its name.
func (d *Deriver) Cost(raw []rules.Entry, origin rules.Origin) (cost uint64, missing string) {
	return 0, ""
}
