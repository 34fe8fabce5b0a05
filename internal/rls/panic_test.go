package rls

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	als "github.com/envoyproxy/go-control-plane/envoy/service/accesslog/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"

	"extauthz/internal/limiter"
	"extauthz/tools/load"
)

type brokenDecoder struct{}

func (brokenDecoder) receive(mem.BufferSlice) { panic("broken decoder") }

func TestAPanicInADecoderRefusesTheCall(t *testing.T) {
	s := New(newScript(), Options{})
	s.grpc().RegisterService(&grpc.ServiceDesc{ServiceName: "broken", Streams: []grpc.StreamDesc{{
		StreamName: "call",
		Handler: func(_ any, stream grpc.ServerStream) error {
			return s.serve(stream, &s.rateLimitDoor, s.acquire(), brokenDecoder{})
		},
	}}}, nil)
	replies := make(chan load.Reply, 1)
	connect(t, s).Send("/broken/call", request("api", "v"), time.Minute, func(r load.Reply) { replies <- r })
	if r := receive(t, replies); !r.Over() || s.Stats().Faults["panic"] != 1 {
		t.Errorf("over %v, error %v, faults %v", r.Over(), r.Err, s.Stats().Faults)
	}
}

func TestAPanicEndsOnlyItsOwnStream(t *testing.T) {
	s := New(newScript(), Options{})
	s.logs.open = func() sampleSink { panic("broken sink") }
	s.health = new(health.Server) // Its Watch panics, as Check does on a nil one.
	broken := healthpb.Health_ServiceDesc
	broken.ServiceName = "broken"
	s.grpc().RegisterService(&broken, (*health.Server)(nil))
	conn := stockClient(t, s, insecure.NewCredentials())
	t.Cleanup(func() { s.health = health.NewServer() })

	checkErr := conn.Invoke(t.Context(), "/broken/Check", &healthpb.HealthCheckRequest{}, &healthpb.HealthCheckResponse{})
	watch, err := healthpb.NewHealthClient(conn).Watch(t.Context(), &healthpb.HealthCheckRequest{})
	check(t, err)
	_, watchErr := watch.Recv()
	log, err := als.NewAccessLogServiceClient(conn).StreamAccessLogs(t.Context())
	check(t, err)
	_, logErr := log.CloseAndRecv()
	for name, err := range map[string]error{"check": checkErr, "watch": watchErr, "access log": logErr} {
		if status.Code(err) != codes.Internal {
			t.Errorf("%s: %v, want an internal error", name, err)
		}
	}
	if stats := s.Stats(); stats.Faults["panic"] != 3 || stats.LogStreams != 0 {
		t.Errorf("faults %v, and %d streams open", stats.Faults, stats.LogStreams)
	}
}

// slowScript stands for a queue.
type slowScript struct{ script }

func (s slowScript) Decide(ctx context.Context, now time.Time, call *limiter.Call) {
	time.Sleep(100 * time.Millisecond)
	s.script.Decide(ctx, now, call)
}

func TestJSONOutlastsAPanicAndAQueue(t *testing.T) {
	server := httptest.NewUnstartedServer(New(slowScript{}, Options{}).JSON())
	server.Config.WriteTimeout = 10 * time.Millisecond
	server.Start()
	defer server.Close()
	for domain, want := range map[string]int{"panic": http.StatusTooManyRequests, "api": http.StatusOK} {
		call := `{"domain": "` + domain + `", "descriptors": [{"entries": [{"key": "k"}]}]}`
		resp, err := server.Client().Post(server.URL, "application/json", strings.NewReader(call))
		check(t, err)
		check(t, resp.Body.Close())
		if resp.StatusCode != want {
			t.Errorf("%s: status %d, want %d", domain, resp.StatusCode, want)
		}
	}
}
