package bus

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

const (
	resolveInterval = 2 * time.Second
	watchInterval   = 50 * time.Millisecond

	// A peer that was learnt from another is redialled every second or two, this
	// many times. Those in --join are redialled for ever.
	discoveredRetries = 3600

	flushSubject = "_flush"
)

// A mesh is the embedded NATS server and its routes to those of other nodes.
type mesh struct {
	log     *slog.Logger
	trouble *throttledLog
	book    *addressBook
	options *server.Options
	server  *server.Server // set by run

	routes   atomic.Int64
	contacts atomic.Uint64 // times that routes rose from none
	expected atomic.Int64
}

func newMesh(o Options) (*mesh, error) {
	listen, err := listenAddress(o.PeerListen)
	if err != nil {
		return nil, err
	}
	book, err := newAddressBook(listen, o.Join)
	if err != nil {
		return nil, err
	}
	secure, err := peerTLS(o.SecretFile)
	if err != nil {
		return nil, err
	}
	m := &mesh{log: o.Log, trouble: newThrottledLog(o.Log), book: book}
	m.expected.Store(int64(len(book.others())))
	m.options = &server.Options{
		// A server without a client listener does not cluster.
		Host:                       "127.0.0.1",
		Port:                       server.RANDOM_PORT,
		CustomClientAuthentication: inProcessOnly{},

		NoSigs:          true,
		NoSystemAccount: true,
		// A frozen peer loses messages, and does not slow those for the others.
		NoFastProducerStall: true,

		Cluster: server.ClusterOpts{
			Name:           "extauthz-" + o.Cluster,
			Host:           listen.Addr().String(),
			Port:           int(listen.Port()),
			TLSConfig:      secure,
			TLSTimeout:     ioTimeout.Seconds(),
			NoAdvertise:    true, // of the client listener
			PoolSize:       -1,
			Compression:    server.CompressionOpts{Mode: server.CompressionOff},
			ConnectRetries: discoveredRetries,
			PingInterval:   pingInterval,
			MaxPingsOut:    maxPingsOut,
			WriteDeadline:  ioTimeout,
			WriteTimeout:   server.WriteTimeoutPolicyClose,
		},
	}
	if listen.Port() == 0 {
		m.options.Cluster.Port = server.RANDOM_PORT
	}
	if !listen.Addr().IsUnspecified() {
		// Otherwise peers pass on the address that this node dials from.
		m.options.Cluster.Advertise = listen.String()
	}
	return m, nil
}

// inProcessOnly admits this node's client and nobody who comes by a socket. A
// password would not do: each change of routes checks all clients again, and
// throws out one that has yet to send it.
type inProcessOnly struct{}

func (inProcessOnly) Check(c server.ClientAuthentication) bool {
	addr := c.RemoteAddress()
	return addr != nil && addr.Network() == "pipe"
}

func listenAddress(text string) (netip.AddrPort, error) {
	addr, err := net.ResolveTCPAddr("tcp", text)
	if err != nil {
		return netip.AddrPort{}, fmt.Errorf("--peer-listen %q: want HOST:PORT or :PORT: %w", text, err)
	}
	listen := addr.AddrPort()
	if !listen.Addr().IsValid() {
		return netip.AddrPortFrom(netip.IPv4Unspecified(), listen.Port()), nil
	}
	return netip.AddrPortFrom(listen.Addr().Unmap(), listen.Port()), nil
}

// run starts the server, calls client, and stops the server when that returns.
// The client's context also ends if the server fails.
func (m *mesh) run(ctx context.Context, client func(context.Context)) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)

	var err error
	if m.server, err = server.NewServer(m.options.Clone()); err != nil {
		return fmt.Errorf("--peer-listen: %w", err)
	}
	m.server.SetLogger(serverLog{m.trouble, fail}, false, false)
	m.server.Start()
	defer m.server.Shutdown()
	for m.server.ClusterAddr() == nil && ctx.Err() == nil {
		sleep(ctx, time.Millisecond)
	}

	if ctx.Err() == nil {
		m.log.Info("listening for peers", "address", m.server.ClusterAddr().String())
		var loops sync.WaitGroup
		loops.Go(func() { m.join(ctx) })
		loops.Go(func() { m.watch(ctx) })
		client(ctx)
		loops.Wait()
	}
	if fatal, ok := errors.AsType[fatalError](context.Cause(ctx)); ok {
		return fmt.Errorf("--peer-listen %s: %w", m.book.listen, fatal)
	}
	return nil
}

// join keeps a route configured to every address that --join stands for.
func (m *mesh) join(ctx context.Context) {
	var configured []netip.AddrPort
	configure := func() {
		others := m.book.others()
		m.expected.Store(int64(len(others)))
		routes := m.book.routes(time.Now(), others)
		if slices.Equal(routes, configured) {
			return
		}
		if err := m.setRoutes(routes); err != nil {
			m.trouble.warn("cannot configure routes to peers", "error", err)
			return
		}
		configured = routes
	}
	configure() // IP addresses need not wait for DNS
	for {
		if err := m.book.resolve(ctx); err != nil && ctx.Err() == nil {
			m.trouble.warn("cannot resolve --join; retrying", "error", err)
		}
		configure()
		if !sleep(ctx, resolveInterval) {
			return
		}
		if m.routes.Load() == 0 && m.expected.Load() > 0 {
			m.trouble.warn("no peer in --join is connected; retrying", "addresses", fmt.Sprint(m.book.others()))
		}
	}
}

func (m *mesh) setRoutes(addrs []netip.AddrPort) error {
	options := m.options.Clone()
	for _, addr := range addrs {
		options.Routes = append(options.Routes, &url.URL{Scheme: "nats-route", Host: addr.String()})
	}
	return m.server.ReloadOptions(options)
}

// watch mirrors the number of routes, for which the server has no callback.
func (m *mesh) watch(ctx context.Context) {
	defer m.routes.Store(0)
	for sleep(ctx, watchInterval) {
		now, before := int64(m.server.NumRemotes()), m.routes.Load()
		if now == before {
			continue
		}
		if before == 0 {
			m.contacts.Add(1)
		}
		m.routes.Store(now)
		m.log.Info("routes to peers changed", "routes", now)
	}
}

// flush waits until every connected peer has read all that nc sent. A ping
// would prove only that this node's own server has it.
func (m *mesh) flush(ctx context.Context, nc *nats.Conn, subject string) error {
	var confirmed atomic.Int64
	inbox := nc.NewInbox()
	if _, err := nc.Subscribe(inbox, func(*nats.Msg) { confirmed.Add(1) }); err != nil {
		return err
	}
	if err := nc.PublishRequest(subject, inbox, nil); err != nil {
		return err
	}
	for confirmed.Load() < int64(m.server.NumRemotes()) {
		if !sleep(ctx, time.Millisecond) {
			return fmt.Errorf("%d of %d peers confirmed them within %v", confirmed.Load(), m.server.NumRemotes(), flushTimeout)
		}
	}
	return nil
}

// confirmFlush answers a peer's flush. If it cannot, the peer's wait runs out.
func confirmFlush(m *nats.Msg) { _ = m.Respond(nil) }
