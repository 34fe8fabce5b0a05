package bus

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
)

const secret = "the secret of this cluster"

// unjoined returns the options of n embedded nodes, and their addresses.
func unjoined(t testing.TB, n int) (options []Options, addrs []string) {
	file := writeFile(t, secret)
	for i := range n {
		addrs = append(addrs, freeAddress(t).String())
		options = append(options, Options{PeerListen: addrs[i], SecretFile: file})
	}
	return options, addrs
}

// seeded returns the options of n nodes that all join the first.
func seeded(t testing.TB, n int) []Options {
	options, addrs := unjoined(t, n)
	for i := range options {
		options[i].Join = addrs[:1]
	}
	return options
}

// listed returns the options of n nodes that each list them all.
func listed(t testing.TB, n int) []Options {
	options, addrs := unjoined(t, n)
	for i := range options {
		options[i].Join = addrs
	}
	return options
}

// chained returns the options of n nodes that each join the next.
func chained(t testing.TB, n int) []Options {
	options, addrs := unjoined(t, n)
	for i := range n - 1 {
		options[i].Join = addrs[i+1 : i+2]
	}
	return options
}

func meshed(t *testing.T, nodes ...*node) {
	t.Helper()
	eventually(t, "every node has a route to every other", func() bool {
		return !slices.ContainsFunc(nodes, func(n *node) bool { return n.Stats().Routes != len(nodes)-1 })
	})
	linked(t, nodes...)
}

func TestMeshForms(t *testing.T) {
	t.Parallel()
	for name, topology := range map[string]func(testing.TB, int) []Options{"seeded": seeded, "listed": listed, "chained": chained} {
		for orderName, order := range map[string][]int{"at once": {0, 1, 2, 3, 4}, "in turn": {0, 1, 2, 3, 4}, "backwards": {4, 3, 2, 1, 0}} {
			t.Run(name+" "+orderName, func(t *testing.T) {
				t.Parallel()
				var nodes []*node
				for _, o := range topology(t, len(order)) {
					nodes = append(nodes, newNode(t, o))
				}
				for _, i := range order {
					nodes[i].start(t)
					if orderName != "at once" {
						nodes[i].awaitLog(t, "listening for peers")
					}
				}
				meshed(t, nodes...)
			})
		}
	}
}

func TestRestartOnTheSamePort(t *testing.T) {
	t.Parallel()
	options := seeded(t, 3)
	var nodes []*node
	for _, o := range options {
		nodes = append(nodes, startNode(t, o))
	}
	meshed(t, nodes...)
	for _, i := range []int{2, 0} {
		nodes[i].stop()
		meshed(t, slices.Delete(slices.Clone(nodes), i, i+1)...)
		nodes[i] = startNode(t, options[i])
		meshed(t, nodes...)
	}
}

func TestOwnServerIsNotReachable(t *testing.T) {
	t.Parallel()
	options := listed(t, 2)
	a := startNode(t, options[0])
	eventually(t, "the node connects to its own server", func() bool { return a.link.Load() != 0 })
	if a.Reachable() || a.Expected() != 1 {
		t.Errorf("alone: reachable %v, expected %d", a.Reachable(), a.Expected())
	}
	for range 2 {
		b := startNode(t, options[1])
		meshed(t, a, b)
		b.stop()
		unreachable(t, a)
	}
	if a.Stats().Reconnects == 0 {
		t.Error("the peer's return did not count as a reconnect")
	}
}

func TestNameIsResolvedAgain(t *testing.T) {
	t.Parallel()
	options, addrs := unjoined(t, 3)
	late := netip.MustParseAddrPort(addrs[2])
	_, port, _ := net.SplitHostPort(addrs[2])
	options[0].Join = []string{addrs[1], "late.invalid:" + port}
	var known atomic.Bool
	a := newNode(t, options[0])
	a.mesh.book.lookup = func(context.Context, string, string) ([]netip.Addr, error) {
		if !known.Load() {
			return nil, &net.DNSError{Err: "no such host", IsNotFound: true}
		}
		return []netip.Addr{late.Addr()}, nil
	}
	b, c := startNode(t, options[1]), startNode(t, options[2])
	b.awaitLog(t, "listening for peers")
	a.start(t).awaitLog(t, "cannot resolve --join")
	meshed(t, a, b)

	known.Store(true)
	meshed(t, a, b, c)
	if a.Expected() != 2 || a.Stats().Reconnects != 0 || a.links.Load() != 1 {
		t.Errorf("expected %d, connections %d, %+v", a.Expected(), a.links.Load(), a.Stats())
	}
}

func TestChangingRoutesDisturbsNoClient(t *testing.T) {
	t.Parallel()
	options := seeded(t, 2)
	a, b := startNode(t, options[0]), startNode(t, options[1])
	meshed(t, a, b)

	// This client stays between the greeting and its first word.
	conn := must(a.mesh.server.InProcessConn())
	defer func() { _ = conn.Close() }()
	lines := bufio.NewReader(conn)
	must(lines.ReadString('\n'))

	const changes = 50
	for i := range changes {
		a.Publish("data", nil, true)
		b.Publish("data", nil, true)
		check(t, a.mesh.setRoutes([]netip.AddrPort{a.mesh.book.listen}[:i%2]))
	}
	a.await(t, changes)
	b.await(t, changes)
	if strings.Contains(a.logged(), "authentication error") {
		t.Error("a client was thrown out")
	}
}

func TestFrozenPeerIsDroppedAndRejoins(t *testing.T) {
	t.Parallel()
	options, addrs := unjoined(t, 2)
	p := startProxy(t, addrs[1])
	options[0].Join = []string{p.address}
	b := startNode(t, options[1])
	b.awaitLog(t, "listening for peers")
	a := startNode(t, options[0])
	meshed(t, a, b)
	thaw := p.freeze(t)
	unreachable(t, a)
	unreachable(t, b)
	thaw()
	meshed(t, a, b)
}

func TestOnlyTheSecretAndNameAdmit(t *testing.T) {
	t.Parallel()
	const wrong = "the secret of another cluster"
	options := seeded(t, 4)
	options[1].SecretFile = writeFile(t, fromWindows(secret+" \t"))
	options[2].SecretFile = writeFile(t, wrong)
	options[3].Cluster = "other"
	a := startNode(t, options[0])
	a.awaitLog(t, "listening for peers")
	b, stranger, neighbour := startNode(t, options[1]), startNode(t, options[2]), startNode(t, options[3])
	stranger.awaitLog(t, "handshake error")
	neighbour.awaitLog(t, "Cluster Name Conflict")
	meshed(t, a, b)
	if stranger.Reachable() || neighbour.Reachable() || stranger.Stats().MessagesIn+neighbour.Stats().MessagesIn != 0 {
		t.Errorf("let in: %+v, %+v", stranger.Stats(), neighbour.Stats())
	}

	// A peer that does not care whom it talks to gets no byte either.
	for _, certs := range [][]tls.Certificate{nil, must(peerTLS(options[2].SecretFile)).Certificates} {
		conn, err := tls.Dial("tcp", options[0].PeerListen, &tls.Config{InsecureSkipVerify: true, Certificates: certs})
		check(t, err)
		if n, err := conn.Read(make([]byte, 1)); n != 0 || err == nil {
			t.Errorf("a peer with %d foreign certificates was greeted", len(certs))
		}
		_ = conn.Close()
	}
	if nc, err := nats.Connect(a.mesh.server.ClientURL(), nats.Timeout(patience)); !errors.Is(err, nats.ErrAuthorization) {
		t.Errorf("a client on the loopback listener: error %v", err)
		nc.Close()
	}
	expectNoSecret(t, a.logged()+b.logged()+stranger.logged(), secret, wrong)
}

func TestPeerCertificateHoldsAtAnyDate(t *testing.T) {
	config := must(peerTLS(writeFile(t, secret)))
	for _, year := range []int{1970, 3000} {
		config.Time = func() time.Time { return time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC) }
		near, far := net.Pipe()
		accepted := make(chan error)
		go func() { accepted <- tls.Server(far, config).HandshakeContext(t.Context()) }()
		check(t, tls.Client(near, config).HandshakeContext(t.Context()))
		check(t, <-accepted)
	}
}

func TestBusyPortIsAnError(t *testing.T) {
	t.Parallel()
	l := must(net.Listen("tcp", "127.0.0.1:0"))
	defer func() { _ = l.Close() }()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	err := newNode(t, Options{PeerListen: l.Addr().String(), SecretFile: writeFile(t, secret)}).Run(ctx)
	if err == nil || !strings.HasPrefix(err.Error(), "--peer-listen "+l.Addr().String()) || !strings.Contains(err.Error(), "address already in use") {
		t.Errorf("got error %v", err)
	}
}
