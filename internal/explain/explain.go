// Package explain says which rules a call meets, and why, with the real matcher.
package explain

import "extauthz/internal/rules"

// Query is a call to explain: descriptors, or else an HTTP request.
type Query struct {
	// Domain may be empty where only one could be meant.
	Domain string `json:"domain"`
	// Descriptors are each written k=v[,k=v]...
	Descriptors []string `json:"descriptors,omitempty"`
	// Request is written "GET /path", and each of Headers "name: value".
	Request string   `json:"request,omitempty"`
	Headers []string `json:"headers,omitempty"`
	// Peer is the request's remote address, and each of Claims is written name=value.
	Peer   string   `json:"peer,omitempty"`
	Claims []string `json:"claims,omitempty"`
}

// Report is the answer to a Query. Its text is printable.
type Report struct {
	Domain  string   `json:"domain"`
	Results []Result `json:"results"`
	// Notes says what holds for the whole call, such as an input that it lacks.
	Notes []string `json:"notes"`
}

// Result is what one descriptor met, once derived and normalised.
type Result struct {
	Descriptor string `json:"descriptor"`
	// Rule and Place (file:line) are empty if it met none.
	Rule  string `json:"rule"`
	Place string `json:"place"`
	// Limits describes each limit that applies, overrides and groups taken into account.
	Limits []string `json:"limits"`
	// Reason is empty if there are limits. Otherwise it says where matching stopped,
	// and what came closest.
	Reason string `json:"reason"`
}

// Explain counts nothing. Its errors say what is wrong with the query.
func Explain(set *rules.Set, query Query) (Report, error) { return Report{}, nil }

// Why says where matching of a descriptor stops and what comes closest, without
// quoting its values. It is empty if the descriptor meets a limit.
func Why(set *rules.Set, domain string, entries []rules.Entry) string { return "" }
