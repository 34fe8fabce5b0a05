package spelling

import (
	"net/netip"
	"strings"
	"unicode"
)

// NetworkBits is the part of an IPv6 address that its holder cannot change at will.
const NetworkBits = 64

// Address returns an IPv4 address, or an IPv6 address's network. Other text stays as it is.
func (a *Arena) Address(text string) string {
	ip, ok := ParseAddress(text)
	if !ok {
		return text
	}
	start := len(*a)
	if ip.Is4() {
		*a = ip.AppendTo(*a)
	} else {
		*a = netip.PrefixFrom(ip, NetworkBits).Masked().AppendTo(*a)
	}
	return a.since(start)
}

// ParseAddress reads an IP address, whatever its port, zone or mapping into IPv6.
func ParseAddress(text string) (netip.Addr, bool) {
	text = Trim(text)
	if end := strings.IndexByte(text, ']'); end > 0 && text[0] == '[' {
		text = text[1:end]
	} else if strings.Count(text, ":") == 1 {
		text, _, _ = strings.Cut(text, ":")
	}
	text, _, _ = strings.Cut(text, "%")
	ip, err := netip.ParseAddr(text)
	return ip.Unmap(), err == nil
}

// Host returns a host in lower case, without its port or final dot.
func (a *Arena) Host(text string) string {
	if strings.Count(text, ":") > 1 {
		if ip, ok := ParseAddress(text); ok {
			if ip.Is4() {
				return a.Address(text)
			}
			start := len(*a)
			*a = append(ip.AppendTo(append(*a, '[')), ']')
			return a.since(start)
		}
	}
	name, _, _ := strings.Cut(text, ":")
	return a.Mapped(strings.TrimRight(Trim(name), ". \t"), unicode.ToLower)
}
