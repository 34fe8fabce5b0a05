package bus

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/binary"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

const patience = 30 * time.Second

func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func writeFile(t testing.TB, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// fromWindows returns text as a Windows editor saves it.
func fromWindows(text string) string {
	return "\uFEFF" + strings.ReplaceAll(text+"\n", "\n", "\r\n")
}

// freeAddress returns an address for a server that starts later. Each has a
// loopback IP of its own where the system allows it, so that no other socket
// takes the port meanwhile.
func freeAddress(t testing.TB) *net.TCPAddr {
	t.Helper()
	ip := net.IP{127, 0, 0, 0}
	_, _ = rand.Read(ip[1:3])
	ip[3] = 2
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: ip})
	if err != nil {
		l, err = net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	}
	check(t, err)
	check(t, l.Close())
	return net.TCPAddrFromAddrPort(l.Addr().(*net.TCPAddr).AddrPort())
}

func at(addr *net.TCPAddr) *server.Options {
	return &server.Options{Host: addr.IP.String(), Port: addr.Port}
}

func startNATS(t testing.TB, o *server.Options) *server.Server {
	t.Helper()
	if o.Port == 0 {
		o.Host, o.Port = "127.0.0.1", server.RANDOM_PORT
	}
	o.NoSigs = true
	s, err := server.NewServer(o)
	check(t, err)
	s.Start()
	t.Cleanup(s.Shutdown)
	if !s.ReadyForConnections(patience) {
		t.Fatal("NATS did not start")
	}
	return s
}

func urlOf(s *server.Server) []string { return []string{s.Addr().String()} }

// A node is a Bus that records its log and what it receives on "data".
type node struct {
	*Bus
	stop func()

	mu     sync.Mutex
	log    bytes.Buffer
	data   [][]byte
	probes map[string]bool
}

func newNode(t testing.TB, o Options) *node {
	t.Helper()
	n := &node{probes: map[string]bool{}}
	o.Log = slog.New(slog.NewTextHandler(n, &slog.HandlerOptions{Level: slog.LevelDebug}))
	var err error
	n.Bus, err = New(o)
	check(t, err)
	n.Subscribe("data", func(data []byte) {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.data = append(n.data, data)
	})
	n.Subscribe("probe", func(data []byte) {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.probes[string(data)] = true
	})
	return n
}

func (n *node) start(t testing.TB) *node {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- n.Run(ctx) }()
	n.stop = sync.OnceFunc(func() {
		cancel()
		select {
		case err := <-done:
			if err != nil {
				t.Errorf("Run: %v", err)
			}
		case <-time.After(patience):
			t.Error("Run did not return")
		}
	})
	t.Cleanup(func() {
		n.stop()
		if t.Failed() {
			t.Log(n.logged())
		}
	})
	return n
}

func startNode(t testing.TB, o Options) *node {
	t.Helper()
	return newNode(t, o).start(t)
}

func (n *node) Write(p []byte) (int, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.log.Write(p)
}

func (n *node) logged() string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.log.String()
}

func (n *node) awaitLog(t testing.TB, text string) {
	t.Helper()
	eventually(t, "the log says "+text, func() bool { return strings.Contains(n.logged(), text) })
}

func (n *node) received() [][]byte {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Clone(n.data)
}

func (n *node) await(t testing.TB, count int) [][]byte {
	t.Helper()
	eventually(t, "the messages arrive", func() bool { return len(n.received()) >= count })
	return n.received()
}

func (n *node) heard(probe string) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.probes[probe]
}

// linked waits until each node hears every other.
func linked(t testing.TB, nodes ...*node) {
	t.Helper()
	for _, from := range nodes {
		probe := rand.Text()
		eventually(t, "every node hears every other", func() bool {
			from.Publish("probe", []byte(probe), true)
			return from.Reachable() && !slices.ContainsFunc(nodes, func(to *node) bool { return to != from && !to.heard(probe) })
		})
	}
}

// numbered returns a message of the given size that starts with i.
func numbered(i, size int) []byte {
	data := make([]byte, size)
	binary.BigEndian.PutUint32(data, uint32(i))
	return data
}

func numberOf(data []byte) int { return int(binary.BigEndian.Uint32(data)) }

// A proxy relays TCP to one server, and while frozen relays nothing.
type proxy struct {
	address string
	frozen  sync.RWMutex
}

func startProxy(t testing.TB, target string) *proxy {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { _ = l.Close() })
	p := &proxy{address: l.Addr().String()}
	go func() {
		for {
			near, err := l.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", target)
			if err != nil {
				_ = near.Close()
				continue
			}
			go p.relay(near, far)
			go p.relay(far, near)
		}
	}()
	return p
}

func (p *proxy) relay(from, to net.Conn) {
	defer func() { _ = to.Close() }()
	buf := make([]byte, 32<<10)
	for {
		n, err := from.Read(buf)
		if err != nil {
			return
		}
		p.frozen.RLock()
		_, err = to.Write(buf[:n])
		p.frozen.RUnlock()
		if err != nil {
			return
		}
	}
}

func (p *proxy) freeze(t testing.TB) (thaw func()) {
	p.frozen.Lock()
	thaw = sync.OnceFunc(p.frozen.Unlock)
	t.Cleanup(thaw)
	return thaw
}
