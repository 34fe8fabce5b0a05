package bus

import (
	"context"
	"net"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	// A link that stays silent is given up after about three seconds. NATS's
	// defaults take minutes.
	pingInterval = time.Second
	maxPingsOut  = 2
	ioTimeout    = 2 * time.Second

	retryWait = 200 * time.Millisecond
)

// stayConnected runs one nats.Conn after another until ctx ends. Each
// reconnects by itself, but closes for good on some errors from the server.
func (b *Bus) stayConnected(ctx context.Context) {
	// Sockets outlive ctx by the time that flushing may take.
	grace, cut := context.WithCancel(context.WithoutCancel(ctx))
	defer cut()
	defer context.AfterFunc(ctx, func() {
		if b.link.Load() != 0 {
			sleep(grace, flushTimeout)
		}
		cut()
	})()

	for ctx.Err() == nil {
		if err := b.connect(ctx, grace); err != nil && ctx.Err() == nil {
			b.trouble.warn("the NATS connection closed; making a new one", "error", err)
		}
		sleep(ctx, retryWait)
	}
}

// connect runs one nats.Conn until it closes or ctx ends, and in that case
// flushes it until grace ends.
func (b *Bus) connect(ctx, grace context.Context) error {
	subscribed, closed := make(chan struct{}), make(chan struct{})
	nc, err := nats.Connect(b.urls, b.clientOptions(grace, subscribed, closed)...)
	if err != nil {
		return err
	}
	var handlers gate
	defer func() {
		nc.Close()
		<-closed
		handlers.shut()
	}()
	err = b.subscribe(nc, &handlers)
	close(subscribed)
	if err != nil {
		return err
	}

	sending, stop := context.WithCancel(ctx)
	defer stop()
	var senders sync.WaitGroup
	senders.Go(func() { b.sendUrgent(sending, nc) })
	senders.Go(func() { b.sendBulk(sending, nc) })
	defer senders.Wait()

	select {
	case <-closed:
		stop()
		return nc.LastError()
	case <-ctx.Done():
	}
	defer context.AfterFunc(grace, nc.Close)()
	senders.Wait()
	if b.link.Load() == 0 {
		return nil
	}
	if err := b.flush(grace, nc); err != nil {
		b.log.Warn("the last messages may not have reached every peer", "error", err)
	}
	return nil
}

// flush waits until NATS, or with embedded servers every peer, has all that
// was sent.
func (b *Bus) flush(ctx context.Context, nc *nats.Conn) error {
	if b.mesh != nil {
		return b.mesh.flush(ctx, nc, b.prefix+flushSubject)
	}
	return nc.FlushTimeout(flushTimeout)
}

// clientOptions configures one nats.Conn. Its callbacks run in order on one
// goroutine and mirror the state, since asking the connection can block. It
// counts as up only once subscribed is closed, so that no answer is missed.
func (b *Bus) clientOptions(grace context.Context, subscribed <-chan struct{}, closed chan<- struct{}) []nats.Option {
	up := func(nc *nats.Conn) {
		<-subscribed
		b.link.Store(b.links.Add(1))
		if b.mesh == nil {
			b.log.Info("connected to NATS", "server", nc.ConnectedAddr())
		}
	}
	opts := []nats.Option{
		nats.Name("extauthz"),
		nats.NoEcho(),
		nats.RetryOnFailedConnect(true),
		nats.MaxReconnects(-1),
		nats.IgnoreAuthErrorAbort(),
		nats.ReconnectWait(retryWait),
		nats.ReconnectJitter(retryWait, retryWait),
		nats.ReconnectBufSize(-1),
		nats.ReconnectOnFlusherError(),
		nats.Timeout(ioTimeout),
		nats.FlusherTimeout(ioTimeout),
		nats.PingInterval(pingInterval),
		nats.MaxPingsOutstanding(maxPingsOut),
		nats.ConnectHandler(up),
		nats.ReconnectHandler(up),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) {
			if b.link.Swap(0) != 0 && err != nil {
				b.log.Warn("lost NATS; reconnecting", "error", err)
			}
		}),
		nats.ClosedHandler(func(*nats.Conn) {
			b.link.Store(0)
			close(closed)
		}),
		nats.ReconnectErrHandler(func(_ *nats.Conn, err error) {
			if grace.Err() == nil {
				b.trouble.warn("cannot connect to NATS; retrying", "error", err)
			}
		}),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			b.trouble.warn("NATS reported an error", "error", err)
		}),
	}
	if b.mesh != nil {
		return append(opts, nats.InProcessServer(b.mesh.server))
	}
	opts = append(opts, nats.SkipHostLookup(), nats.SetCustomDialer(&dialer{ctx: grace}))
	return append(opts, b.access...)
}

// A dialer makes sockets that close when its context ends. nats.Conn holds its
// lock through lookups, dials and writes, so nothing else can stop it in time.
// It has one socket at a time.
type dialer struct {
	ctx    context.Context
	forget func() bool // stops watching the last socket
}

func (d *dialer) Dial(network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: ioTimeout}).DialContext(d.ctx, network, address)
	if err != nil {
		return nil, err
	}
	if d.forget != nil {
		d.forget()
	}
	d.forget = context.AfterFunc(d.ctx, func() { _ = conn.Close() })
	return conn, nil
}

// sleep waits for d and reports whether ctx lasted that long.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
