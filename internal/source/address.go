package source

import (
	"net/netip"
	"strings"
	"unicode"
)

// networkBits is the part of an IPv6 address that its holder cannot change at will.
const networkBits = 64

// address returns an IPv4 address, or an IPv6 address's network. Other text stays as it is.
func (a *arena) address(text string) string {
	ip, ok := parseAddress(text)
	if !ok {
		return text
	}
	start := len(*a)
	if ip.Is4() {
		*a = ip.AppendTo(*a)
	} else {
		*a = netip.PrefixFrom(ip, networkBits).Masked().AppendTo(*a)
	}
	return a.since(start)
}

// parseAddress reads an IP address, whatever its port, zone or mapping into IPv6.
func parseAddress(text string) (netip.Addr, bool) {
	text = trim(text)
	if end := strings.IndexByte(text, ']'); end > 0 && text[0] == '[' {
		text = text[1:end]
	} else if strings.Count(text, ":") == 1 {
		text, _, _ = strings.Cut(text, ":")
	}
	text, _, _ = strings.Cut(text, "%")
	ip, err := netip.ParseAddr(text)
	return ip.Unmap(), err == nil
}

// client returns the entry of X-Forwarded-For that the furthest of hops proxies
// wrote, or else the peer. Entries to its left are the client's own words.
func client(peer, forwarded string, hops int) string {
	peerIP, _ := parseAddress(peer)
	for last := true; forwarded != ""; last = false {
		comma := strings.LastIndexByte(forwarded, ',')
		entry := forwarded[comma+1:]
		forwarded = forwarded[:max(comma, 0)]
		ip, ok := parseAddress(entry)
		if last && ok && ip == peerIP {
			continue // Envoy's own addition, under use_remote_address
		}
		if hops--; hops == 0 {
			if ok {
				return entry
			}
			break
		}
	}
	return peer
}

// host returns a host in lower case, without its port or final dot.
func (a *arena) host(text string) string {
	if strings.Count(text, ":") > 1 {
		if ip, ok := parseAddress(text); ok {
			if ip.Is4() {
				return a.address(text)
			}
			start := len(*a)
			*a = append(ip.AppendTo(append(*a, '[')), ']')
			return a.since(start)
		}
	}
	name, _, _ := strings.Cut(text, ":")
	return a.mapped(strings.TrimRight(trim(name), ". \t"), unicode.ToLower)
}
