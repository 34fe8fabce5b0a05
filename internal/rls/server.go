// Package rls holds the doors that Envoy calls: protobuf in, plain values to the
// limiter, protobuf out.
//
// Envoy lets a request through when its call fails. So whatever a client could
// provoke, be it an oversized call, invalid UTF-8 or a panic, gets a verdict and
// not an error. The price is a codec of our own, which tests hold to the
// generated one.
package rls

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"

	"extauthz/internal/adaptive"
	"extauthz/internal/limiter"
	"extauthz/internal/rules"
)

// Decider fills in a call's verdict. The call is reused, and the request's
// strings change once Decide has returned.
type Decider interface {
	Decide(ctx context.Context, now time.Time, call *limiter.Call)
}

// Options configure a Server. The zero value is valid.
type Options struct {
	Headers HeaderStyle
	// Metadata adds the request, and its passed rules' metadata, to each reply as
	// dynamic metadata.
	Metadata bool
	// Rules returns the rules in force, from which ext_authz learns what to read.
	Rules func() *rules.Set
	// AuthzDomain is for ext_authz calls that name no domain. If it is empty they
	// get the one domain that has sources.
	AuthzDomain string
	// TLS is nil for plaintext.
	TLS *tls.Config
	// Settled returns a channel that closes when the round that the node is part of
	// ends, or nil if it has none. It is not set on a node that runs alone.
	Settled func() <-chan struct{}
	// Governor takes the samples of Envoy's access log. If it is nil they are dropped.
	Governor *adaptive.Governor
	// Log is nil to log nothing.
	Log *slog.Logger
}

// Server serves the rate-limit, ext_authz and access-log services, gRPC health and reflection.
type Server struct {
	decider Decider
	options Options
	health  *health.Server
	// grpc is built on first use, because that starts its workers.
	grpc func() *grpc.Server

	exchanges sync.Pool
	replies   replyPool

	rateLimitDoor, jsonDoor, authzDoor door
	faults                             [faultKinds]atomic.Uint64

	authzPlans   atomic.Pointer[authzPlans]
	warnOfDomain rate.Sometimes

	failedHandshakes atomic.Uint64
	warnOfHandshake  rate.Sometimes

	logs    logDoor
	endLogs func()
}

// New returns a server that answers calls, but reports that it is not ready.
func New(decider Decider, options Options) *Server {
	options.Log = cmp.Or(options.Log, slog.New(slog.DiscardHandler))
	s := &Server{decider: decider, options: options, health: health.NewServer()}
	s.grpc = sync.OnceValue(s.newGRPC)
	s.warnOfDomain.Interval, s.warnOfHandshake.Interval = 10*time.Second, 10*time.Second
	closing := make(chan struct{})
	s.logs.open, s.logs.closing = sinksOf(options.Governor), closing
	s.endLogs = sync.OnceFunc(func() { close(closing) })
	s.SetReady(false)
	return s
}

func (s *Server) newGRPC() *grpc.Server {
	options := append(Tuning(), grpc.ForceServerCodecV2(newCodec()), grpc.UnaryInterceptor(s.surviveUnary))
	if s.options.TLS != nil {
		options = append(options, grpc.Creds(watchedTLS{credentials.NewTLS(s.options.TLS), s}))
	}
	server := sturdy{grpc.NewServer(options...), s}
	server.RegisterService(s.rateLimitService(), nil)
	server.RegisterService(s.authzService(), nil)
	server.RegisterService(s.logService(), nil)
	healthpb.RegisterHealthServer(server, s.health)
	reflection.Register(server)
	return server.Server
}

// Serve answers calls on listener, and closes it. It returns nil after Shutdown.
func (s *Server) Serve(listener net.Listener) error {
	if listener = Direct(listener); s.options.Settled != nil {
		var err error
		if listener, err = newIntake(listener, s.options.Settled); err != nil {
			return err
		}
	}
	if err := s.grpc().Serve(listener); !errors.Is(err, grpc.ErrServerStopped) {
		return err
	}
	return nil
}

// SetReady sets the health of the server, and of the service "ratelimit".
func (s *Server) SetReady(ready bool) {
	state := healthpb.HealthCheckResponse_NOT_SERVING
	if ready {
		state = healthpb.HealthCheckResponse_SERVING
	}
	s.health.SetServingStatus("", state)
	s.health.SetServingStatus("ratelimit", state)
}

// Shutdown turns unready for good, ends the access-log streams, sends GOAWAY and
// waits for the calls in flight. When ctx ends, it cancels those that are left.
func (s *Server) Shutdown(ctx context.Context) {
	s.health.Shutdown()
	s.endLogs()
	defer context.AfterFunc(ctx, s.grpc().Stop)()
	s.grpc().GracefulStop()
}
