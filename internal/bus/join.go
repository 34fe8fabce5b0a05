package bus

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	lookupTimeout = 5 * time.Second

	// DNS forgets a pod as soon as it starts to drain, and dropping its address
	// would cut the route that its last counts and goodbye have yet to cross.
	addressLinger = 5 * time.Minute
)

// A seed is one entry of --join.
type seed struct {
	host  string
	port  uint16
	named bool         // host is a DNS name and not an IP address
	ips   []netip.Addr // what host last stood for
}

// An addressBook turns --join into the addresses of other nodes. NATS would
// dial only one address of a name, which can leave lasting islands.
type addressBook struct {
	listen netip.AddrPort
	seeds  []seed
	lookup func(ctx context.Context, network, host string) ([]netip.Addr, error)
	listed map[netip.AddrPort]time.Time // when a seed last stood for each address
}

var hostName = regexp.MustCompile(`^[A-Za-z0-9_.-]+$`)

func newAddressBook(listen netip.AddrPort, join []string) (*addressBook, error) {
	book := &addressBook{
		listen: listen,
		lookup: net.DefaultResolver.LookupNetIP,
		listed: map[netip.AddrPort]time.Time{},
	}
	for _, list := range join {
		for entry := range strings.SplitSeq(list, ",") {
			s, err := parseSeed(strings.TrimSpace(entry))
			if err != nil {
				return nil, err
			}
			book.seeds = append(book.seeds, s)
		}
	}
	return book, nil
}

func parseSeed(entry string) (seed, error) {
	if strings.Contains(entry, "@") {
		return seed{}, errors.New("--join: want HOST:PORT, without credentials")
	}
	host, portText, err := net.SplitHostPort(entry)
	if port, ok := parsePort(portText); err == nil && ok {
		if ip, err := netip.ParseAddr(host); err == nil {
			return seed{host: host, port: port, ips: []netip.Addr{ip.Unmap()}}, nil
		}
		if hostName.MatchString(host) {
			return seed{host: host, port: port, named: true}, nil
		}
	}
	return seed{}, fmt.Errorf("--join %q: want HOST:PORT", entry)
}

func parsePort(text string) (uint16, bool) {
	port, err := strconv.ParseUint(text, 10, 16)
	return uint16(port), err == nil && port != 0
}

// resolve looks up every name. One that fails keeps its last addresses, unless
// DNS says that it has none.
func (a *addressBook) resolve(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	errs := make([]error, len(a.seeds))
	var lookups sync.WaitGroup
	for i := range a.seeds {
		s := &a.seeds[i]
		if !s.named {
			continue
		}
		lookups.Go(func() {
			ips, err := a.lookup(ctx, "ip", s.host)
			if dns, ok := errors.AsType[*net.DNSError](err); err == nil || ok && dns.IsNotFound {
				s.ips = a.oneFamily(ips)
			}
			errs[i] = err
		})
	}
	lookups.Wait()
	return errors.Join(errs...)
}

// oneFamily keeps the addresses of the listener's IP version if there are any,
// so that a node with both kinds counts once.
func (a *addressBook) oneFamily(ips []netip.Addr) []netip.Addr {
	var same, other []netip.Addr
	for _, ip := range ips {
		if ip = ip.Unmap(); ip.Is4() == a.listen.Addr().Is4() {
			same = append(same, ip)
		} else {
			other = append(other, ip)
		}
	}
	if len(same) > 0 {
		return same
	}
	return other
}

// others returns the addresses that the seeds now stand for, less this node's.
func (a *addressBook) others() []netip.AddrPort {
	own := a.ownAddresses()
	var addrs []netip.AddrPort
	for _, s := range a.seeds {
		for _, ip := range s.ips {
			isOwn := s.port == a.listen.Port() && slices.ContainsFunc(own, func(p netip.Prefix) bool { return p.Contains(ip) })
			if !isOwn {
				addrs = append(addrs, netip.AddrPortFrom(ip, s.port))
			}
		}
	}
	slices.SortFunc(addrs, netip.AddrPort.Compare)
	return slices.Compact(addrs)
}

// ownAddresses returns the addresses at which the listener answers.
func (a *addressBook) ownAddresses() []netip.Prefix {
	single := func(ip netip.Addr) netip.Prefix { return netip.PrefixFrom(ip, ip.BitLen()) }
	own := []netip.Prefix{single(a.listen.Addr())}
	if !a.listen.Addr().IsUnspecified() {
		return own
	}
	own = append(own, netip.MustParsePrefix("127.0.0.0/8"))
	// Without the list the node dials itself, which NATS notices and drops.
	interfaces, _ := net.InterfaceAddrs()
	for _, addr := range interfaces {
		if p, err := netip.ParsePrefix(addr.String()); err == nil {
			own = append(own, single(p.Addr()))
		}
	}
	return own
}

// routes notes that current are listed now, and returns in order every address
// that was listed lately.
func (a *addressBook) routes(now time.Time, current []netip.AddrPort) []netip.AddrPort {
	for _, addr := range current {
		a.listed[addr] = now
	}
	maps.DeleteFunc(a.listed, func(_ netip.AddrPort, at time.Time) bool { return now.Sub(at) > addressLinger })
	return slices.SortedFunc(maps.Keys(a.listed), netip.AddrPort.Compare)
}
