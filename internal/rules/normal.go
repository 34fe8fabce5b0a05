package rules

import (
	"fmt"
	"net/netip"
	"net/url"
	"path"
	"regexp"
	"strings"
)

// This file spells the values in rule files as package source spells those of
// requests. That one must be fast and survive anything; a test holds the two together.

// ipv6Bits is how much of an IPv6 remote address counts.
const ipv6Bits = 64

var (
	pathExtras = regexp.MustCompile(`(?s)[?#].*|;[^/\\?#]*`)
	escapable  = regexp.MustCompile(`%[[:xdigit:]]{2}|%|[^!-~]`)
	hostExtras = regexp.MustCompile(`\.*(:[0-9]*)?$`)
)

// cleanPath does all to a path but respell its bytes.
func cleanPath(text string) string {
	return path.Clean("/" + strings.ReplaceAll(pathExtras.ReplaceAllString(text, ""), `\`, "/"))
}

// respell escapes text's bytes only where they need it.
func respell(text string) string {
	if plain, err := url.PathUnescape(text); err == nil {
		text = plain
	}
	var spelt strings.Builder
	for _, c := range []byte(text) {
		if c <= ' ' || c > '~' || strings.IndexByte(`%/\?#;`, c) >= 0 {
			fmt.Fprintf(&spelt, "%%%02X", c)
		} else {
			spelt.WriteByte(c)
		}
	}
	return spelt.String()
}

// normal returns a value as the source would yield it. A nil source changes nothing.
func (s *Source) normal(value string) string {
	switch {
	case s == nil || s.isTemplate[value]:
		return value
	case s.Part == FromPath:
		value = cleanPath(escapable.ReplaceAllStringFunc(value, respell))
	case s.Part == FromHost:
		value = hostExtras.ReplaceAllString(value, "")
	case s.Part == FromHeader:
		value = strings.Trim(value, " \t")
	case s.Part == FromRemoteAddress:
		if network, ok := parseNetwork(value); ok && network.Addr().Is4() && network.IsSingleIP() {
			return network.Addr().String()
		} else if ok && network.Bits() >= ipv6Bits {
			return netip.PrefixFrom(network.Addr(), ipv6Bits).Masked().String()
		}
	}
	return s.cased(value)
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
		return ok && (network.IsSingleIP() || network.Bits() == ipv6Bits)
	}
	return value != ""
}

// wants explains a value that the source never yields.
func (s *Source) wants() string {
	switch {
	case len(s.Templates) > 0:
		return "want one of the templates of " + quote(s.Key) + ", or " + quote(otherPath)
	case s.Part == FromRemoteAddress:
		return "want one IP address (a descriptor's cidr takes a network)"
	}
	return "nothing is left of it once it is normalised"
}
