package rules

import (
	"net/netip"
	"path"
	"regexp"
	"strings"
)

// ipv6Bits is how much of an IPv6 remote address counts.
const ipv6Bits = 64

var (
	pathExtras = regexp.MustCompile(`[?#].*|;[^/?#]*`)
	hostExtras = regexp.MustCompile(`\.?(:[0-9]*)?$`)
)

func normalPath(text string) string { return path.Clean("/" + pathExtras.ReplaceAllString(text, "")) }

// normal returns a value in a rule file as the source would yield it. A nil source changes nothing.
func (s *Source) normal(value string) string {
	switch {
	case s == nil || s.isTemplate[value]:
		return value
	case s.Part == FromPath:
		value = normalPath(value)
	case s.Part == FromHost:
		value = strings.ToLower(hostExtras.ReplaceAllString(value, ""))
	case s.Part == FromRemoteAddress:
		if network, ok := parseNetwork(value); ok && network.Addr().Is4() && network.IsSingleIP() {
			return network.Addr().String()
		} else if ok && network.Bits() >= ipv6Bits {
			return netip.PrefixFrom(network.Addr(), ipv6Bits).Masked().String()
		}
	}
	if s.Lowercase {
		return strings.ToLower(value)
	}
	return value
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
	return true
}

// wants explains a value that the source never yields.
func (s *Source) wants() string {
	if s.Part == FromPath {
		return "want one of the templates of " + quote(s.Key) + ", or " + quote(otherPath)
	}
	return "want one IP address (a descriptor's cidr takes a network)"
}
