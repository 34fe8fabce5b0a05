package bus

import (
	"bufio"
	"io"
	"net"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
)

func unreachable(t *testing.T, n *node) {
	t.Helper()
	eventually(t, "the node finds itself cut off", func() bool { return !n.Reachable() })
}

// expectOnlyFresh checks that what a publishes now is the first that b receives.
func expectOnlyFresh(t *testing.T, a, b *node) {
	t.Helper()
	a.Publish("data", []byte("fresh"), false)
	if got := b.await(t, 1); string(got[0]) != "fresh" {
		t.Errorf("received %.20q first", got[0])
	}
}

func TestClusterNamesKeepInstallationsApart(t *testing.T) {
	t.Parallel()
	urls := urlOf(startNATS(t, &server.Options{}))
	a, b := startNode(t, Options{URLs: urls}), startNode(t, Options{URLs: urls, Cluster: "default"})
	c, d := startNode(t, Options{URLs: urls, Cluster: "other"}), startNode(t, Options{URLs: urls, Cluster: "other"})
	linked(t, a, b)
	linked(t, c, d)
	a.Publish("data", []byte("ours"), true)
	b.await(t, 1)
	expectOnlyFresh(t, c, d)
}

func TestNATSAbsentThenStartedThenRestarted(t *testing.T) {
	t.Parallel()
	addr := freeAddress(t)
	o := Options{URLs: []string{addr.String()}}
	a, b := startNode(t, o), startNode(t, o)
	a.awaitLog(t, "cannot connect to NATS")
	a.Publish("data", []byte("too early"), false)
	if a.Reachable() || a.Stats().Dropped != 1 {
		t.Errorf("without NATS: reachable %v, %+v", a.Reachable(), a.Stats())
	}

	s := startNATS(t, at(addr))
	linked(t, a, b)
	s.Shutdown()
	unreachable(t, a)
	a.Publish("data", []byte("stale"), false)

	startNATS(t, at(addr))
	linked(t, a, b)
	expectOnlyFresh(t, a, b)
	if got := a.Stats().Reconnects; got != 1 {
		t.Errorf("%d reconnects, want 1", got)
	}
}

func TestFailover(t *testing.T) {
	t.Parallel()
	first, spare := startNATS(t, &server.Options{}), freeAddress(t)
	o := Options{URLs: []string{first.ClientURL() + ", nats://" + spare.String()}}
	a, b := startNode(t, o), startNode(t, o)
	linked(t, a, b)
	startNATS(t, at(spare))
	first.Shutdown()
	linked(t, a, b)
}

func TestFrozenServerNeverBlocksPublish(t *testing.T) {
	t.Parallel()
	s := startNATS(t, &server.Options{})
	p := startProxy(t, s.Addr().String())
	o := Options{URLs: []string{p.address}}
	a, b := startNode(t, o), startNode(t, Options{URLs: urlOf(s)})
	linked(t, a, b)

	// Far more than sockets and queues hold, and the server wakes only afterwards.
	thaw := p.freeze(t)
	data := make([]byte, 64<<10)
	const count = 20_000
	for i := range count {
		a.Publish("unheard", data, i%2 == 0)
	}
	a.Publish("data", []byte("stale"), false)
	if got := a.Stats(); got.Dropped < count/2 || got.Backlog > bulkBytes {
		t.Errorf("after flooding a frozen server: %+v", got)
	}
	unreachable(t, a)
	thaw()
	linked(t, a, b)
	eventually(t, "the backlog is gone", func() bool { return a.Stats().Backlog == 0 })
	expectOnlyFresh(t, a, b)
}

func TestStopsWhileServerIsFrozen(t *testing.T) {
	t.Parallel()
	p := startProxy(t, startNATS(t, &server.Options{}).Addr().String())
	o := Options{URLs: []string{p.address}}
	connected := startNode(t, o)
	eventually(t, "the node connects", connected.Reachable)
	p.freeze(t)
	connecting := startNode(t, o)
	data := make([]byte, 64<<10)
	for i := range 2000 {
		connected.Publish("data", data, i%2 == 0)
	}
	connected.stop()
	connecting.stop()
	if got := connected.Stats(); got.MessagesOut+got.Dropped != 2000 {
		t.Errorf("2000 messages were not all sent or dropped: %+v", got)
	}
}

func TestClosedConnectionIsRecreated(t *testing.T) {
	t.Parallel()
	addr := freeAddress(t)
	l, err := net.ListenTCP("tcp", addr)
	check(t, err)
	o := Options{URLs: []string{addr.String()}}
	a := startNode(t, o)

	// nats.go gives a connection up for good on an error that it does not know.
	conn, err := l.Accept()
	check(t, err)
	check(t, l.Close())
	defer func() { _ = conn.Close() }()
	_, err = io.WriteString(conn, "INFO {\"proto\":1,\"max_payload\":1024}\r\n")
	check(t, err)
	for lines := bufio.NewScanner(conn); lines.Scan(); {
		if lines.Text() == "PING" {
			break
		}
	}
	_, err = io.WriteString(conn, "PONG\r\n-ERR 'Out Of Cheese'\r\n")
	check(t, err)
	a.awaitLog(t, "making a new one")

	startNATS(t, at(addr))
	linked(t, a, startNode(t, o))
}
