package rules

import (
	"strings"
	"unicode"

	"extauthz/internal/spelling"
)

// Normalize returns the one spelling of a value, which may last only as long as a.
func (s *Source) Normalize(a *spelling.Arena, value string) string {
	if value == "" {
		return ""
	}
	switch s.Part {
	case FromPath:
		if len(s.Templates) > 0 {
			return s.templates.Fit(a, value)
		}
		value = a.Path(value, false)
	case FromHost:
		value = a.Host(value)
	case FromRemoteAddress:
		value = a.Address(value)
	case FromMethod:
		// Methods have case, but many frameworks ignore it.
		value = a.Mapped(value, unicode.ToUpper)
	case FromHeader, FromResponseHeader:
		value = spelling.Trim(value)
	case FromQuery, FromClaim, FromPrincipal:
	}
	if s.Lowercase {
		value = a.Mapped(value, unicode.ToLower)
	}
	return value
}

// normal is Normalize for a value in a rule file, which must name its template
// itself, and may write an IPv6 address as its network. A nil source changes nothing.
func (s *Source) normal(value string) string {
	if s == nil || s.isTemplate[value] {
		return value
	}
	if network, ok := parseNetwork(value); s.Part == FromRemoteAddress && ok && (network.IsSingleIP() || network.Bits() >= spelling.NetworkBits) {
		value = network.Addr().String()
	}
	plain := Source{Origin: s.Origin, Lowercase: s.Lowercase}
	return plain.Normalize(new(spelling.Arena), value)
}

// cased returns text in the letter case of the source's values.
func (s *Source) cased(text string) string {
	switch {
	case s.Lowercase || s.Part == FromHost:
		return strings.ToLower(text)
	case s.Part == FromMethod:
		return strings.ToUpper(text)
	}
	return text
}

// yields reports whether a value in normal form can come from the source.
func (s *Source) yields(value string) bool {
	switch {
	case s == nil:
		return true
	case len(s.Templates) > 0:
		return s.isTemplate[value]
	case s.Part == FromRemoteAddress:
		network, ok := parseNetwork(value)
		return ok && (network.IsSingleIP() || network.Bits() == spelling.NetworkBits)
	}
	return value != ""
}

// wants explains a value that the source never yields.
func (s *Source) wants() string {
	switch {
	case len(s.Templates) > 0:
		return "want one of the templates of " + quote(s.Key) + ", or " + quote(spelling.Other)
	case s.Part == FromRemoteAddress:
		return "want one IP address (a descriptor's cidr takes a network)"
	}
	return "nothing is left of it once it is normalised"
}
