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
	"slices"
	"strings"

	"extauthz/internal/rules"
	"extauthz/internal/spelling"
)

const (
	// RequestKey begins a raw descriptor.
	RequestKey = "extauthz.request"
	// DoneKey marks, as the second entry and with any value, a raw descriptor that is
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

// IsDone reports whether a descriptor is a raw one from the end of a stream.
func IsDone(entries []rules.Entry) bool {
	return len(entries) > 1 && entries[0].Key == RequestKey && entries[1].Key == DoneKey
}

// Inputs lists, sorted and each once, the inputs that a domain's sources and costs need.
func Inputs(domain *rules.Domain) []string {
	var list []string
	for _, source := range domain.Sources() {
		list = append(list, inputOf(source.Origin).String())
		if source.TrustedHops > 0 {
			list = append(list, forwardedFor.String())
		}
	}
	for _, origin := range domain.Costs() {
		list = append(list, inputOf(origin).String())
	}
	slices.Sort(list)
	return slices.Compact(list)
}

// An input is kept in two pieces, so that finding one allocates nothing.
type input struct{ kind, name string }

var forwardedFor = input{Header, "x-forwarded-for"}

var inputKinds = [...]string{
	rules.FromHeader: Header, rules.FromQuery: Path, rules.FromClaim: Claim, rules.FromPath: Path,
	rules.FromMethod: Method, rules.FromHost: Host, rules.FromRemoteAddress: Peer, rules.FromPrincipal: Principal,
	rules.FromResponseHeader: ResponseHeader,
}

func inputOf(origin rules.Origin) input {
	if origin.Part == rules.FromQuery {
		return input{kind: Path}
	}
	return input{inputKinds[origin.Part], origin.Name}
}

func (in input) String() string { return in.kind + in.name }

func (in input) is(text string) bool {
	name, ok := strings.CutPrefix(text, in.kind)
	return ok && name == in.name
}

// listed reports whether the proxy that sent raw sends this input.
func (in input) listed(raw []rules.Entry) bool {
	if len(raw) > 0 {
		for item := range strings.SplitSeq(raw[0].Value, ",") {
			if in.is(spelling.Trim(item)) {
				return true
			}
		}
	}
	return false
}

func (in input) value(raw []rules.Entry) string {
	for _, entry := range raw {
		if in.is(entry.Key) {
			return entry.Value
		}
	}
	return ""
}
