package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"

	"extauthz/internal/adaptive"
	"extauthz/internal/admin"
	"extauthz/internal/bus"
	"extauthz/internal/counter"
	"extauthz/internal/gc"
	"extauthz/internal/limiter"
	"extauthz/internal/meter"
	"extauthz/internal/rls"
	"extauthz/internal/rulefiles"
	"extauthz/internal/rules"
	"extauthz/internal/state"
	"extauthz/internal/stats"
	"extauthz/internal/sync"
)

// shutdownGrace bounds the wait for calls in flight and for open streams, besides
// their turns in a queue.
const shutdownGrace = 3 * time.Second

// A server is the parts of one node.
type server struct {
	log         *slog.Logger
	limiter     *limiter.Limiter
	governor    *adaptive.Governor
	node        *sync.Node
	bus         *bus.Bus     // nil for a node alone
	store       *state.Store // nil with --state none
	recorder    *stats.Recorder
	doors       *rls.Server
	http, admin *http.Server
	loads       admin.Loads
	tls         *certificates // nil for plaintext
	// longestDelay is over all rules so far, since a queued call outlives a reload.
	longestDelay    atomic.Int64
	ready, stopping atomic.Bool
}

// Run serves until the process is asked to stop.
func (c *serveCmd) Run(env *environment) error {
	// Unheard, SIGHUP would end a node that is still reading its rules.
	hangups, interrupts := make(chan os.Signal, 1), make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)
	signal.Notify(interrupts, os.Interrupt)
	defer signal.Stop(interrupts)

	set, problems := rulefiles.Load(c.Rules)
	if set == nil {
		fmt.Fprint(env.stderr, checkReport{Problems: problems})
		return errReported
	}
	s, err := c.assemble(set, c.logger(env.stderr))
	if err != nil {
		return err
	}
	ports, err := c.listen()
	if err != nil {
		return err
	}
	defer ports.close()
	s.loaded(set, problems)
	s.log.Info("listening", "grpc", ports.grpc.Addr().String(), "http", ports.http.Addr().String(),
		"admin", ports.admin.Addr().String(), "node", nodeName(s.node.Stats(time.Now()).Self), "version", version,
		"max_memory", humanize.IBytes(uint64(s.limiter.Table().Stats().MaxBytes)))

	// A part that fails stops the node as a signal would.
	parts, running := errgroup.WithContext(env.ctx)
	stopSaving := s.keepState(parts)
	stopBus := func() {}
	if s.bus != nil {
		stopBus = start(parts, s.bus.Run)
	}
	stopNode := start(parts, infallible(s.node.Run))
	stopGoverning := start(parts, infallible(s.govern))
	stopFollowing := start(parts, infallible(s.follow))
	if s.tls != nil {
		parts.Go(func() error { s.tls.follow(running); return nil })
	}
	parts.Go(func() error {
		gc.Run(running, func() int { return len(s.limiter.Rules().Rules()) })
		return nil
	})
	parts.Go(func() error { s.runQueries(running); return nil })
	parts.Go(func() error { s.watchRules(running, c.Rules, hangups); return nil })
	parts.Go(func() error { return s.doors.Serve(ports.grpc) })
	parts.Go(func() error { return serveHTTP(s.http, ports.http) })
	parts.Go(func() error { return serveHTTP(s.admin, ports.admin) })

	<-running.Done()
	signal.Stop(interrupts) // From here on, Ctrl-C ends the process at once.
	delay := c.drainDelay()
	if len(interrupts) > 0 || env.ctx.Err() == nil {
		delay = 0
	}
	stopFollowing()
	s.drain(delay)
	stopGoverning()
	stopNode() // Its goodbye needs the bus.
	stopBus()
	stopSaving()
	return parts.Wait()
}

// assemble makes a node's parts, and starts none of them.
func (c *serveCmd) assemble(set *rules.Set, log *slog.Logger) (*server, error) {
	token, err := admin.ReadToken(c.AdminTokenFile)
	if err != nil {
		return nil, fmt.Errorf("--admin-token-file: %w", err)
	}
	s := &server{log: log, recorder: stats.New(set, log)}
	b := thisBuild()
	sources := admin.Sources{Version: b.Version, Commit: b.Commit, ClusterName: c.Cluster.ClusterName, Loads: &s.loads}

	var peers sync.Bus // A nil *bus.Bus in it would not be nil.
	if options := c.Cluster.options(log); options.Enabled() {
		if s.bus, err = bus.New(options); err != nil {
			return nil, err
		}
		peers, sources.Bus, sources.Reachable = s.bus, s.bus.Stats, s.bus.Reachable
	}
	table := counter.New(counter.Options{
		Self:     1 + rand.N[meter.NodeID](math.MaxUint32),
		MaxBytes: c.tableBytes(gc.Limit()),
		Announce: peers != nil,
		Save:     c.keepsState(),
	})
	s.governor = s.newGovernor(table.View)
	s.limiter = limiter.New(table, set, limiter.Options{Shadow: c.Shadow, Quota: c.QuotaMode, Governor: s.governor})
	s.node = sync.NewNode(s.limiter, peers)
	if c.keepsState() {
		s.store = s.newStore(c.stateDir)
		sources.State = s.store.Stats
	}
	doors := rls.Options{
		Headers: c.Headers, Metadata: c.Metadata, Rules: s.limiter.Rules, AuthzDomain: c.AuthzDomain, Governor: s.governor, Log: log,
	}
	if peers != nil {
		doors.Settled = s.node.Settled
	}
	if c.TLS.Cert != "" {
		if s.tls, err = loadCertificates(c.TLS, log); err != nil {
			return nil, err
		}
		doors.TLS, sources.TLS = s.tls.config(), s.tls.snapshot
	}
	s.doors = rls.New(s, doors)

	sources.Rules, sources.Table, sources.Doors, sources.Ready = s.limiter.Rules, table.Stats, s.doors.Stats, s.ready.Load
	sources.Governor, sources.Leases = s.governor, s.leases
	sources.Cluster = func() admin.Cluster { return clusterSnapshot(s.node.Stats(time.Now())) }
	sources.Decisions = func() stats.Snapshot { return s.recorder.Snapshot(time.Now()) }
	sources.Stopping, sources.Samples = s.stopping.Load, s.recorder
	sources.Reset = func(keys []counter.Key) bool { return s.node.Reset(time.Now(), keys) }
	sources.Surveyor = admin.NewSurveyor(sources, peers)
	registry := prometheus.NewRegistry()
	admin.Register(registry, sources)
	s.http = admin.NewServer(admin.Public(sources, registry, c.TLS.guardJSON(s.doors.JSON()), token), log)
	s.admin = admin.NewServer(admin.Private(sources, token, log), log)
	return s, nil
}

// Decide implements rls.Decider.
func (s *server) Decide(ctx context.Context, now time.Time, call *limiter.Call) {
	s.node.Decide(ctx, now, call)
	s.recorder.Record(now, call)
}

func (s *server) setReady(ready bool) {
	s.doors.SetReady(ready)
	s.ready.Store(ready)
}

// drain turns unready, gives proxies the delay to notice, and closes every port.
func (s *server) drain(delay time.Duration) {
	s.stopping.Store(true)
	s.setReady(false)
	s.log.Info("stopping", "drain_delay", delay.String())
	time.Sleep(delay)

	grace := shutdownGrace + time.Duration(s.longestDelay.Load())
	ctx, cancel := context.WithTimeout(context.Background(), grace)
	defer cancel()
	var closing errgroup.Group
	for _, server := range []*http.Server{s.http, s.admin} {
		closing.Go(func() error {
			defer server.Close()
			return server.Shutdown(ctx)
		})
	}
	s.doors.Shutdown(ctx)
	if closing.Wait() != nil {
		s.log.Warn("closed HTTP connections that were still busy", "after", grace.String())
	}
}

// start runs a part on a context of its own. stop ends it, and waits.
func start(parts *errgroup.Group, run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	parts.Go(func() error {
		defer close(done)
		return run(ctx)
	})
	return func() {
		cancel()
		<-done
	}
}

func infallible(run func(context.Context)) func(context.Context) error {
	return func(ctx context.Context) error {
		run(ctx)
		return nil
	}
}

func serveHTTP(server *http.Server, listener net.Listener) error {
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
