package rls

import (
	"slices"
	"strings"

	"extauthz/internal/rules"
	"extauthz/internal/source"
)

// CheckRequest and the messages in it. A map's entry is like a descriptor's.
const (
	checkAttributes = 1<<3 | delimited

	attributeSource    = 1<<3 | delimited
	attributeRequest   = 4<<3 | delimited
	attributeExtension = 10<<3 | delimited
	attributeMetadata  = 11<<3 | delimited

	peerAddress   = 1<<3 | delimited
	peerPrincipal = 4<<3 | delimited
	addressSocket = 1<<3 | delimited
	socketIP      = 2<<3 | delimited

	requestHTTP   = 2<<3 | delimited
	httpMethod    = 2<<3 | delimited
	httpHeader    = 3<<3 | delimited
	httpPath      = 4<<3 | delimited
	httpHost      = 5<<3 | delimited
	httpHeaderMap = 13<<3 | delimited

	headerMapItem  = 1<<3 | delimited
	headerRawValue = 3<<3 | delimited

	filterMetadata = 1<<3 | delimited
)

// attributes is what we use of an AttributeContext. It shares the message's memory.
type attributes struct {
	domain, peer, principal string
	method, path, host      string
	// http is an HttpRequest, and tokens the Struct that jwt_authn wrote.
	http, tokens []byte
}

// decode reads all but the HTTP request, whose headers depend on the domain.
func (a *attributes) decode(message []byte) (ok bool) {
	outer := fieldsOf(message)
	f := fieldsOf(outer.find(checkAttributes))
	for f.Next() {
		inner := f.enter()
		switch f.tag() {
		case attributeSource:
			a.peer = text(inner.find(peerAddress, addressSocket, socketIP))
			a.principal = text(inner.find(peerPrincipal))
		case attributeRequest:
			a.http = inner.find(requestHTTP)
		case attributeExtension:
			if e := decodeEntry(f); e.Key == "domain" {
				a.domain = e.Value
			}
			continue
		case attributeMetadata:
			for inner.Next() {
				if inner.tag() == filterMetadata {
					if e := decodeEntry(inner); e.Key == jwtNamespace {
						a.tokens = bytesOf(e.Value)
					}
				}
			}
		}
		f.leave(inner)
	}
	return !outer.malformed() && !f.malformed()
}

// describe sets x.entries to the raw descriptor of a request.
func (x *exchange) describe(a *attributes, plan *authzPlan) (ok bool) {
	x.values = slices.Grow(x.values[:0], len(plan.inputs))[:len(plan.inputs)]
	for i := range x.values {
		x.values[i] = x.values[i][:0]
	}
	ok = x.decodeHTTP(a, plan)
	x.entries = append(x.entries[:0], rules.Entry{Key: source.RequestKey, Value: plan.listed})
	for i, input := range plan.inputs {
		if name, isClaim := strings.CutPrefix(input, source.Claim); isClaim {
			x.values[i] = appendClaim(x.values[i], a.tokens, name)
		}
		value := text(x.values[i])
		switch input {
		case source.Path:
			value = a.path
		case source.Method:
			value = a.method
		case source.Host, source.Header + "host":
			value = a.host
		case source.Peer:
			value = a.peer
		case source.Principal:
			value = a.principal
		}
		if value != "" {
			x.entries = append(x.entries, rules.Entry{Key: input, Value: value})
		}
	}
	return ok
}

func (x *exchange) decodeHTTP(a *attributes, plan *authzPlan) (ok bool) {
	f := fieldsOf(a.http)
	for f.Next() {
		switch f.tag() {
		case httpMethod:
			a.method = f.text()
		case httpPath:
			a.path = f.text()
		case httpHost:
			a.host = f.text()
		case httpHeader:
			x.decodeHeader(f, plan)
		case httpHeaderMap:
			list := f.enter()
			for list.Next() {
				if list.tag() == headerMapItem {
					x.decodeHeader(list, plan)
				}
			}
			f.leave(list)
		}
	}
	return !f.malformed()
}

// decodeHeader reads a HeaderValue or a map's entry, and joins repeats as Envoy does.
func (x *exchange) decodeHeader(outer *fields, plan *authzPlan) {
	var name, value []byte
	f := outer.enter()
	for f.Next() {
		switch {
		case f.tag() == entryKey:
			name = f.Bytes
		case (f.tag() == entryValue || f.tag() == headerRawValue) && len(f.Bytes) > 0:
			value = f.Bytes
		}
	}
	outer.leave(f)
	if i, needed := plan.headers[string(name)]; needed {
		if len(x.values[i]) > 0 {
			x.values[i] = append(x.values[i], ',')
		}
		x.values[i] = append(x.values[i], value...)
	}
}
