package replay

import (
	"encoding/json"
	"strings"
)

// maxFields bounds the fields that are remembered from line to line.
const maxFields = 256

// A field is a name in a JSON line, and where its value goes.
type field struct {
	name    string
	targets []target
	// opens is set on the name of an object whose own fields are read.
	opens bool
}

// field looks up the nth name of a line.
func (p *parser) field(n int, name string) *field {
	if n = min(n, maxFields); n == len(p.fields) {
		p.fields = append(p.fields, field{})
	}
	f := &p.fields[n]
	if f.name != name {
		folded := fold(name)
		*f = field{strings.Clone(name), p.targets[folded], folded == "request" || folded == "headers" || folded == "requestheaders"}
	}
	return f
}

// parseJSON scans an object by hand, since encoding/json takes several times as long as a decision.
func (p *parser) parseJSON(line string) error {
	s := scanner{text: line, at: 1}
	for n, depth, first := 0, 1, true; depth > 0; {
		if s.take('}') {
			depth, first = depth-1, false
			continue
		}
		if !first && !s.take(',') || !s.take('"') {
			return errJSON
		}
		name := s.quoted(true)
		if !s.take(':') {
			return errJSON
		}
		f := p.field(n, name)
		switch n, first = n+1, false; {
		case s.take('"'):
			p.set(f.targets, s.quoted(f.targets != nil))
		case f.opens && s.take('{'):
			depth, first = depth+1, true
		case s.take('{') || s.take('['):
			s.skipNested()
		default:
			p.set(f.targets, s.bare())
		}
	}
	if s.failed || s.at < len(line) {
		return errJSON
	}
	return nil
}

type scanner struct {
	text   string
	at     int
	failed bool
}

// take moves past white space, and past c if that is next.
func (s *scanner) take(c byte) bool {
	for ; s.at < len(s.text); s.at++ {
		if next := s.text[s.at]; next == c {
			s.at++
			return true
		} else if next > ' ' {
			break
		}
	}
	return false
}

// quoted reads a string whose first quote is taken, and undoes its escapes if it is wanted.
func (s *scanner) quoted(wanted bool) string {
	start := s.at
	for {
		i := strings.IndexByte(s.text[s.at:], '"')
		if i < 0 {
			s.at, s.failed = len(s.text), true
			return ""
		}
		s.at += i + 1
		slashes := 0
		for s.text[s.at-2-slashes] == '\\' {
			slashes++
		}
		if slashes%2 == 0 {
			break
		}
	}
	if text := s.text[start : s.at-1]; !wanted || strings.IndexByte(text, '\\') < 0 {
		return text
	}
	var text string
	s.failed = json.Unmarshal([]byte(s.text[start-1:s.at]), &text) != nil || s.failed
	return text
}

// bare reads a number, a boolean or null, which is empty.
func (s *scanner) bare() string {
	start := s.at
	for s.at < len(s.text) && s.text[s.at] > ' ' && s.text[s.at] != ',' && s.text[s.at] != '}' {
		s.at++
	}
	text := s.text[start:s.at]
	if s.failed = s.failed || text == ""; text == "null" {
		return ""
	}
	return text
}

// skipNested moves past an object or array whose first bracket is taken.
func (s *scanner) skipNested() {
	for depth := 1; depth > 0 && s.at < len(s.text); {
		s.at++
		switch s.text[s.at-1] {
		case '"':
			s.quoted(false)
		case '{', '[':
			depth++
		case '}', ']':
			depth--
		}
	}
}
