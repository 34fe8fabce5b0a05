package explain

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"extauthz/internal/limiter"
	"extauthz/internal/rules"
	"extauthz/internal/source"
	"extauthz/internal/spelling"
)

// raw returns the descriptor that a proxy sends for the query's request, and notes on what it lacks.
func (q *Query) raw(domain *rules.Domain) (raw []rules.Entry, notes []string, err error) {
	if len(domain.Sources()) == 0 {
		return nil, nil, fmt.Errorf("domain %q has no sources, so its proxy builds the descriptors: give those, as key=value", domain.Name)
	}
	values, err := q.inputs()
	if err != nil {
		return nil, nil, err
	}
	inputs := source.Inputs(domain)
	raw = []rules.Entry{{Key: source.RequestKey, Value: strings.Join(inputs, ",")}}
	for _, input := range inputs {
		if value := strings.Join(values[input], ","); value != "" {
			raw = append(raw, rules.Entry{Key: input, Value: value})
		} else if !strings.HasPrefix(input, source.ResponseHeader) {
			notes = append(notes, fmt.Sprintf("the rules read %s, which this request lacks", input))
		}
	}
	return raw, notes, nil
}

// inputs returns the request's values by the names of their inputs. Its errors
// quote no header or claim, which may be a credential.
func (q *Query) inputs() (map[string][]string, error) {
	words := strings.Fields(q.Request)
	if len(words) == 3 && strings.HasPrefix(words[2], "HTTP/") {
		words = words[:2]
	}
	if len(words) != 2 || !strings.Contains(words[1], "/") {
		return nil, errors.New("the request is not a method and a path, such as 'GET /a'")
	}
	path, host := words[1], ""
	if scheme, rest, isURL := strings.Cut(path, "://"); isURL && !strings.Contains(scheme, "/") {
		end := strings.IndexAny(rest+"/", "/?")
		host, path = rest[:end], "/"+strings.TrimPrefix(rest[end:], "/")
	}
	if _, ok := spelling.ParseAddress(q.Peer); q.Peer != "" && !ok {
		return nil, fmt.Errorf("peer %s is not an IP address", clipped(q.Peer))
	}
	values := map[string][]string{source.Method: {words[0]}, source.Path: {path}, source.Peer: {q.Peer}}
	for i, header := range q.Headers {
		name, value, ok := strings.Cut(strings.TrimPrefix(header, ":"), ":")
		if name = strings.ToLower(spelling.Trim(name)); !ok || name == "" {
			return nil, fmt.Errorf("header %d is not 'name: value'", i+1)
		}
		if value = spelling.Trim(value); name == "host" || strings.HasPrefix(header, ":") && name == "authority" {
			host = cmp.Or(value, host)
		}
		values[source.Header+name] = append(values[source.Header+name], value)
	}
	values[source.Host], values[source.Header+"host"] = []string{host}, []string{host}
	for i, claim := range q.Claims {
		name, value, ok := strings.Cut(claim, "=")
		if !ok || name == "" {
			return nil, fmt.Errorf("claim %d is not name=value", i+1)
		}
		values[source.Claim+name] = append(values[source.Claim+name], value)
	}
	return values, nil
}

// deadEnds lists the ways into the rules that lead a request to no limit, and so yield no descriptor.
func deadEnds(domain *rules.Domain, raw []rules.Entry) (ends [][]rules.Entry) {
	// With too many values to list, there are none to follow.
	values, _ := new(source.Deriver).Derive(domain.Flat(), raw, limiter.MaxDescriptors)
	steps := maxSteps
	var walk func(parent *rules.Rule, trail []rules.Entry)
	walk = func(parent *rules.Rule, trail []rules.Entry) {
		sources := domain.SourcesBeneath(parent)
		if parent != nil && parent.Hides() != nil {
			sources = slices.Concat(sources, domain.SourcesBeneath(parent.Hides()))
		}
		if parent != nil && len(sources) == 0 && !limits(parent) {
			ends = append(ends, trail)
		}
		for _, value := range values.Descriptors {
			if steps <= 0 || !slices.Contains(sources, domain.Source(value[0].Key)) {
				continue
			}
			steps--
			if child, next := domain.Child(parent, value[0]), slices.Concat(trail, value); child != nil {
				walk(child, next)
			} else {
				ends = append(ends, next)
			}
		}
	}
	walk(nil, nil)
	return ends
}
