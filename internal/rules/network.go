package rules

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// A networkIndex finds the longest prefix with one look-up for each length in use.
type networkIndex struct {
	rules  map[netip.Prefix]*Rule
	v4, v6 []int // the lengths, ascending
}

func (n *networkIndex) lengths(network netip.Prefix) *[]int {
	if network.Addr().Is4() {
		return &n.v4
	}
	return &n.v6
}

func (n *networkIndex) add(rule *Rule) (duplicate *Rule) {
	addLength(n.lengths(rule.CIDR), rule.CIDR.Bits())
	return claim(&n.rules, rule.CIDR, rule)
}

// longest returns the rule of the smallest network that holds all of value, or nil.
func (n *networkIndex) longest(value string) *Rule {
	network, ok := parseNetwork(value)
	if !ok {
		return nil
	}
	for _, bits := range slices.Backward(*n.lengths(network)) {
		if bits <= network.Bits() {
			if rule := n.rules[netip.PrefixFrom(network.Addr(), bits).Masked()]; rule != nil {
				return rule
			}
		}
	}
	return nil
}

// parseNetwork reads a prefix, or an address as the longest one. IPv4 is the same
// whether or not it is mapped into IPv6.
func parseNetwork(text string) (network netip.Prefix, ok bool) {
	text, _, _ = strings.Cut(text, "%")
	// netip allocates its errors, so spare it what is plainly no address.
	if !strings.ContainsAny(text, ".:") || strings.Trim(text, "0123456789abcdefABCDEF.:/") != "" {
		return network, false
	}
	if strings.Contains(text, "/") {
		network, _ = netip.ParsePrefix(text)
	} else if address, err := netip.ParseAddr(text); err == nil {
		network = netip.PrefixFrom(address, address.BitLen())
	}
	const mapping = 128 - 32
	if network.Addr().Is4In6() && network.Bits() >= mapping {
		network = netip.PrefixFrom(network.Addr().Unmap(), network.Bits()-mapping)
	}
	return network, network.IsValid()
}

func readCIDR(p *parser, d *ruleDraft, kv pair) {
	network, ok := parseNetwork(kv.value.Value)
	switch {
	case !ok || strings.Contains(kv.value.Value, "%"):
		d.broken = true
		p.invalid(kv, "want one network, such as 10.0.0.0/8 or 2001:db8::/32")
	case network != network.Masked():
		p.invalid(kv, fmt.Sprintf("it has bits past its length: did you mean %q?", network.Masked()))
	}
	d.CIDR, d.pattern = network, network.String()
}
