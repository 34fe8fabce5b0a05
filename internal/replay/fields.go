package replay

import (
	"slices"
	"strings"
	"unicode"

	"extauthz/internal/rules"
	"extauthz/internal/source"
)

// A slot is something to take from each line.
type slot struct {
	// name is an input, or a key of a domain without sources.
	name string
	// part is the input that names a part of every request, or is empty. A line
	// without that part does not say who sent it, whereas a header may just be absent.
	part string
	// logged is set once a JSON line has had the field: Envoy can omit empty ones.
	logged bool
}

// The slots that come before those of the rules.
const (
	startSlot = iota
	durationSlot
	forwardedSlot
	methodSlot
	firstInput
)

// partFields lists the usual names of the fields for each part, the best first.
var partFields = map[string][]string{
	source.Path:   {"path", "x_envoy_original_path", "request_path", "request_uri", "uri", "url"},
	source.Method: {"method", "request_method", "http_method"},
	source.Host:   {"authority", "host", "request_authority", "request_host", "http_host"},
	source.Peer: {
		"downstream_direct_remote_address", "downstream_direct_remote_address_without_port",
		"downstream_remote_address", "downstream_remote_address_without_port",
		"remote_address", "remote_addr", "remote_ip", "client_ip", "peer",
	},
}

// A target is a slot that a field fills, unless a field of lower rank has.
type target struct{ slot, rank int }

// A layout says where the fields of a log go.
type layout struct {
	slots []slot
	// targets goes by folded name.
	targets map[string][]target
}

func newLayout(set *rules.Set, domain *rules.Domain) layout {
	l := layout{targets: map[string][]target{}}
	l.add(slot{}, "start_time", "timestamp", "time", "ts")
	l.add(slot{}, "duration", "duration_ms")
	l.add(slot{}, fieldsOf(source.Header+"x-forwarded-for")...)
	l.add(slot{}, partFields[source.Method]...)
	if len(domain.Sources()) > 0 {
		for _, input := range source.Inputs(domain) {
			s := slot{name: input}
			if partFields[input] != nil {
				s.part = input
			}
			l.add(s, fieldsOf(input)...)
		}
		return l
	}
	keys := map[string]bool{}
	for _, rule := range set.Rules() {
		if rule.Domain == domain && !keys[rule.Key] {
			keys[rule.Key] = true
			part := partNamed(rule.Key)
			l.add(slot{name: rule.Key, part: part}, append([]string{rule.Key}, partFields[part]...)...)
		}
	}
	return l
}

func (l *layout) add(s slot, fields ...string) {
	for rank, field := range fields {
		l.targets[fold(field)] = append(l.targets[fold(field)], target{len(l.slots), rank})
	}
	l.slots = append(l.slots, s)
}

// partNamed returns the part of a request that a key is named after, if any.
func partNamed(key string) string {
	for part, fields := range partFields {
		if slices.ContainsFunc(fields, func(field string) bool { return fold(field) == fold(key) }) {
			return part
		}
	}
	return ""
}

// fieldsOf lists the names that a log may give an input, the best first.
func fieldsOf(input string) []string {
	kind, name, _ := strings.Cut(input, ".")
	switch {
	case partFields[input] != nil:
		return partFields[input]
	case input == source.Header+"host":
		return partFields[source.Host]
	case input == source.Principal:
		return []string{input, "downstream_peer_uri_san", "source_principal", "downstream_peer_subject"}
	case kind+"." == source.Header:
		return []string{input, name, "request_header_" + name, "request_" + name, "req_" + name, "http_" + name, strings.TrimPrefix(name, "x-")}
	case kind+"." == source.ResponseHeader:
		return []string{input, "response_" + name, "resp_" + name, name, strings.TrimPrefix(name, "x-")}
	}
	return []string{input, "jwt_" + name, name}
}

// fold makes one name of X-Api-Key, x_api_key and xApiKey.
func fold(name string) string {
	return strings.Map(func(r rune) rune {
		if strings.ContainsRune("-_.:@ ", r) {
			return -1
		}
		return unicode.ToLower(r)
	}, name)
}
