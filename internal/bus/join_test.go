package bus

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"
)

func parseIPs(list string) (ips []netip.Addr) {
	for ip := range strings.FieldsSeq(list) {
		ips = append(ips, netip.MustParseAddr(ip))
	}
	return ips
}

func TestOtherAddresses(t *testing.T) {
	for _, c := range []struct{ name, listen, join, dns, want string }{
		{"a name that includes the node", "192.0.2.1:7", "peers:7", "192.0.2.3 192.0.2.1 192.0.2.2", "[192.0.2.2:7 192.0.2.3:7]"},
		{"the first node", "192.0.2.1:7", "peers:7", "::ffff:192.0.2.1", "[]"},
		{"repeats", "192.0.2.1:7", "peers:7, 192.0.2.2:7", "192.0.2.2", "[192.0.2.2:7]"},
		{"one host, several ports", ":7", "127.0.0.1:7,127.0.0.1:8,[::1]:9", "", "[127.0.0.1:8 [::1]:9]"},
		{"both IP versions", "127.0.0.1:7", "localhost:7,localhost:8", "::1 127.0.0.1", "[127.0.0.1:8]"},
		{"IPv6 alone", ":7", "peers:7", "2001:db8::2", "[[2001:db8::2]:7]"},
	} {
		book := must(newAddressBook(must(listenAddress(c.listen)), []string{c.join}))
		book.lookup = func(context.Context, string, string) ([]netip.Addr, error) { return parseIPs(c.dns), nil }
		check(t, book.resolve(t.Context()))
		if got := fmt.Sprint(book.others()); got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}

func TestAddressesOverTime(t *testing.T) {
	book := must(newAddressBook(netip.MustParseAddrPort("192.0.2.1:7"), []string{"peers:7"}))
	now := time.Unix(0, 0)
	for _, step := range []struct {
		name     string
		after    time.Duration
		dns      string
		err      error
		expected int
		routes   string
	}{
		{"two peers", 0, "192.0.2.2 192.0.2.3", nil, 2, "[192.0.2.2:7 192.0.2.3:7]"},
		{"a draining peer keeps its route", time.Second, "192.0.2.2", nil, 1, "[192.0.2.2:7 192.0.2.3:7]"},
		{"until it is long gone", addressLinger, "192.0.2.2", nil, 1, "[192.0.2.2:7]"},
		{"an outage of DNS changes nothing", time.Hour, "", &net.DNSError{IsTimeout: true}, 1, "[192.0.2.2:7]"},
		{"an empty name does", time.Hour, "", &net.DNSError{IsNotFound: true}, 0, "[]"},
	} {
		now = now.Add(step.after)
		book.lookup = func(context.Context, string, string) ([]netip.Addr, error) { return parseIPs(step.dns), step.err }
		err := book.resolve(t.Context())
		others := book.others()
		routes := fmt.Sprint(book.routes(now, others))
		if (err == nil) != (step.err == nil) || len(others) != step.expected || routes != step.routes {
			t.Errorf("%s: error %v, others %v, routes %s", step.name, err, others, routes)
		}
	}
}
