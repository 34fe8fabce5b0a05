package explain

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"extauthz/internal/limiter"
	"extauthz/internal/rules"
)

// Call returns the call that a door would make of the query, and notes on it.
func (q *Query) Call(set *rules.Set) (*limiter.Call, []string, error) {
	switch {
	case (q.Request == "") == (len(q.Descriptors) == 0):
		return nil, nil, errors.New("give either descriptors, such as client=acme,path=/a, or a request, such as 'GET /a'")
	case q.Request == "" && (len(q.Headers)+len(q.Claims) > 0 || q.Peer != ""):
		return nil, nil, errors.New("headers, claims and a peer go with a request, such as 'GET /a'")
	case len(q.Descriptors) > limiter.MaxDescriptors:
		return nil, nil, fmt.Errorf("%d descriptors pass the limit of %d", len(q.Descriptors), limiter.MaxDescriptors)
	}
	call := &limiter.Call{Request: limiter.Request{Domain: q.Domain}}
	if q.Domain == "" || q.Request != "" {
		domain, err := ChooseDomain(set, q.Domain, q.Request != "")
		if err != nil {
			return nil, nil, err
		}
		if call.Request.Domain = domain.Name; q.Request != "" {
			raw, notes, err := q.raw(domain)
			call.Request.Descriptors = []limiter.Descriptor{{Entries: raw}}
			return call, notes, err
		}
	}
	for i, text := range q.Descriptors {
		entries, err := parse(text)
		if err != nil {
			return nil, nil, fmt.Errorf("descriptor %d: %w", i+1, err)
		}
		call.Request.Descriptors = append(call.Request.Descriptors, limiter.Descriptor{Entries: entries})
	}
	return call, nil, nil
}

// ChooseDomain returns the named domain, or else the only one that could be meant.
// For requests, that is the one with sources.
func ChooseDomain(set *rules.Set, name string, requests bool) (*rules.Domain, error) {
	if name != "" {
		if domain := set.Domain(name); domain != nil {
			return domain, nil
		}
		return nil, errors.New(unknownDomain(set, name))
	}
	domains := set.Domains()
	sourced := slices.DeleteFunc(slices.Clone(domains), func(d *rules.Domain) bool { return len(d.Sources()) == 0 })
	if requests && len(sourced) > 0 {
		domains = sourced
	}
	if len(domains) != 1 {
		return nil, errors.New("name a domain: " + suggest("", domainNames(domains)))
	}
	return domains[0], nil
}

// parse reads k=v[,k=v]..., where a key or value may be in double quotes.
func parse(text string) (entries []rules.Entry, err error) {
	for more := true; more; {
		if len(entries) == limiter.MaxEntries {
			return nil, fmt.Errorf("it passes the limit of %d entries", limiter.MaxEntries)
		}
		var entry rules.Entry
		var ok bool
		entry.Key, text = word(strings.TrimLeft(text, " "), "=,")
		if text, ok = strings.CutPrefix(text, "="); ok {
			entry.Value, text = word(text, ",")
			text, more = strings.CutPrefix(text, ",")
		}
		if !ok || entry.Key == "" || !more && text != "" {
			return nil, fmt.Errorf(`entry %d is not key=value (write a value with a comma as key="a,b")`, len(entries)+1)
		}
		entries = append(entries, entry)
	}
	return entries, nil
}

// word cuts a quoted string off text, or else what comes before a separator.
func word(text, separators string) (word, rest string) {
	if prefix, err := strconv.QuotedPrefix(text); err == nil && text[0] == '"' {
		word, _ = strconv.Unquote(prefix)
		return word, text[len(prefix):]
	}
	if end := strings.IndexAny(text, separators); end >= 0 {
		return text[:end], text[end:]
	}
	return text, ""
}

// Format writes a descriptor as a Query takes it, in printable text.
func Format(entries []rules.Entry) string {
	pairs := make([]string, len(entries))
	for i, entry := range entries {
		pairs[i] = quote(entry.Key, "=, ") + "=" + quote(entry.Value, ",")
	}
	return strings.Join(pairs, ",")
}

func quote(text, separators string) string {
	if q := strconv.Quote(text); q[1:len(q)-1] != text || strings.ContainsAny(text, separators) {
		return q
	}
	return text
}
