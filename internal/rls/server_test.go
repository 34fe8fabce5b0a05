package rls

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"log/slog"
	"net"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	pb "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/mem"
	reflectionpb "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/protobuf/proto"

	"extauthz/internal/limiter"
	"extauthz/internal/meter"
	"extauthz/tools/load"
)

// script does what a call's domain says. Each status has the call's hits as its
// amount, and the length of the first value as what remains.
type script struct{ waiting, resume chan struct{} }

func newScript() script { return script{make(chan struct{}), make(chan struct{})} }

func (s script) Decide(ctx context.Context, _ time.Time, call *limiter.Call) {
	r := &call.Request
	switch r.Domain {
	case "panic":
		panic("broken invariant")
	case "wait":
		s.waiting <- struct{}{}
		select {
		case <-s.resume:
		case <-ctx.Done():
		}
	}
	status := limiter.Status{
		Kind: limiter.Limited, Over: r.Domain == "refuse", Name: "plan", Amount: r.Hits,
		Period: meter.Period{Count: 1, Unit: meter.Minute}, Reset: time.Second,
		Remaining: uint64(len(r.Descriptors[0].Entries[0].Value)),
	}
	v := &call.Verdict
	*v = limiter.Verdict{Refused: status.Over, Statuses: v.Statuses[:0], Tightest: status, RetryAfter: time.Second}
	for range r.Descriptors {
		v.Statuses = append(v.Statuses, status)
	}
}

func listen(t *testing.T, s *Server) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	served := make(chan error, 1)
	go func() { served <- s.Serve(listener) }()
	t.Cleanup(func() {
		s.Shutdown(t.Context())
		if err := <-served; err != nil {
			t.Errorf("Serve: %v", err)
		}
	})
	return listener.Addr().String()
}

func connect(t *testing.T, s *Server) *load.Conn {
	t.Helper()
	conn, err := load.Dial(listen(t, s))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return conn
}

func stockClient(t *testing.T, s *Server, creds credentials.TransportCredentials) *grpc.ClientConn {
	t.Helper()
	conn, err := grpc.NewClient(listen(t, s), grpc.WithTransportCredentials(creds), grpc.WithNoProxy())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return conn
}

func send(conn *load.Conn, message []byte) <-chan load.Reply {
	replies := make(chan load.Reply, 1)
	conn.Send(load.Method, message, time.Minute, func(r load.Reply) { replies <- r })
	return replies
}

func request(domain, value string) []byte {
	return load.Request(domain, []load.Descriptor{{{Key: "k", Value: value}}}, 0)
}

func wide(descriptors, entries int) []byte {
	return load.Request("api", slices.Repeat([]load.Descriptor{make(load.Descriptor, entries)}, descriptors), 0)
}

func sized(size int) []byte {
	overhead := len(request("api", strings.Repeat("v", size))) - size
	return request("api", strings.Repeat("v", size-overhead))
}

func TestCallsUpToTheLimitsAreDecided(t *testing.T) {
	conn := connect(t, New(newScript(), Options{Metadata: true}))
	for name, message := range map[string][]byte{
		"invalid UTF-8": request("api\xff", "\xff\xfe"),
		"largest":       sized(limiter.MaxCallBytes),
		"widest":        wide(limiter.MaxDescriptors, limiter.MaxEntries),
	} {
		r := <-send(conn, message)
		if r.Err != nil || r.Over() || parse(t, r.Body).GetDynamicMetadata() == nil {
			t.Errorf("%s: over %v, error %v; want OK with metadata", name, r.Over(), r.Err)
		}
	}
}

func TestFaultsAreRefusedAndCounted(t *testing.T) {
	for _, c := range []struct {
		kind, body string
		message    []byte
	}{
		{"too_large", "4 MiB", sized(limiter.MaxCallBytes + 1)},
		{"too_large", "4 MiB", sized(4 * limiter.MaxCallBytes)},
		{"too_many_descriptors", "1024 descriptors", wide(limiter.MaxDescriptors+1, 1)},
		{"too_many_entries", "64 entries", wide(1, limiter.MaxEntries+1)},
		{"undecodable", "not valid protobuf", []byte("\x0a\x7f")},
		{"panic", "failed to decide", request("panic", "")},
	} {
		t.Run(c.kind, func(t *testing.T) {
			s := New(newScript(), Options{})
			conn := connect(t, s)
			r := <-send(conn, c.message)
			if body := string(parse(t, r.Body).GetRawBody()); !r.Over() || !strings.Contains(body, c.body) {
				t.Errorf("over %v, body %q, error %v; want a refusal with %q", r.Over(), body, r.Err, c.body)
			}
			if r = <-send(conn, request("api", "")); r.Err != nil || r.Over() {
				t.Errorf("next call: over %v, error %v", r.Over(), r.Err)
			}
			if stats := s.Stats(); stats.Faults[c.kind] != 1 || stats.Doors[0].Refused != 1 || stats.Doors[0].Allowed != 1 {
				t.Errorf("stats = %+v", stats)
			}
		})
	}
}

func TestIncompleteCallsAreErrors(t *testing.T) {
	s := New(newScript(), Options{})
	conn := connect(t, s)
	for want, message := range map[string][]byte{"no domain": request("", "v"), "no descriptors": wide(0, 0)} {
		if r := <-send(conn, message); r.Err == nil || !strings.Contains(r.Err.Error(), want) {
			t.Errorf("error = %v, want %q", r.Err, want)
		}
	}
	if got := s.Stats().Doors[0].Failed; got != 2 {
		t.Errorf("%d calls counted as failed, want 2", got)
	}
}

func TestACallIsItsFirstMessage(t *testing.T) {
	conn := stockClient(t, New(newScript(), Options{}), insecure.NewCredentials())
	open := func() grpc.ClientStream {
		stream, err := conn.NewStream(t.Context(), &grpc.StreamDesc{ClientStreams: true}, load.Method)
		if err != nil {
			t.Fatal(err)
		}
		return stream
	}
	var sent pb.RateLimitRequest
	var got pb.RateLimitResponse
	unended, empty := open(), open()
	err := errors.Join(proto.Unmarshal(request("refuse", "v"), &sent), unended.SendMsg(&sent), unended.RecvMsg(&got))
	if err != nil || got.GetOverallCode() != pb.RateLimitResponse_OVER_LIMIT {
		t.Errorf("a client that has yet to end its side got %v, %v", &got, err)
	}
	if err := errors.Join(empty.CloseSend(), empty.RecvMsg(&got)); err == nil || !strings.Contains(err.Error(), "no request message") {
		t.Errorf("a call without a message got %v", err)
	}
}

func TestRepeatedPanicsAreLoggedSparingly(t *testing.T) {
	var log bytes.Buffer
	s := New(newScript(), Options{Log: slog.New(slog.NewTextHandler(&log, nil))})
	for range 100 {
		post(s, `{"domain": "panic", "descriptors": [{}]}`)
	}
	if got := strings.Count(log.String(), "broken invariant"); got != 7 {
		t.Errorf("100 panics were logged %d times, want 7", got)
	}
}

func TestConcurrentCallsKeepTheirOwnBuffers(t *testing.T) {
	const calls = 3000
	s := New(newScript(), Options{})
	conn := connect(t, s)
	replies := make([]load.Reply, calls)
	result := load.Closed(t.Context(), load.Job{
		Conns: []*load.Conn{conn}, Calls: calls, Duration: time.Minute, Timeout: time.Minute,
		Message: func(i int) []byte {
			return load.Request("api", slices.Repeat([]load.Descriptor{{{Key: "k"}}}, 1+i%100), uint32(i))
		},
		Each: func(i int, r load.Reply) { replies[i] = r },
	}, 64)
	if result.Allowed != calls {
		t.Fatalf("%d allowed, error %v", result.Allowed, result.Err)
	}
	for i, r := range replies {
		got := parse(t, r.Body)
		if len(got.GetStatuses()) != 1+i%100 || got.GetResponseHeadersToAdd()[0].GetValue() != strconv.Itoa(i) {
			t.Fatalf("call %d got %v", i, got)
		}
	}
}

func TestWaitingCallsDoNotUseUpTheWorkers(t *testing.T) {
	decider := newScript()
	conn := connect(t, New(decider, Options{}))
	for range 2 * streamWorkers {
		send(conn, request("wait", ""))
		<-decider.waiting
	}
	if r := <-send(conn, request("api", "")); r.Err != nil {
		t.Error(r.Err)
	}
}

func TestShutdownFinishesCallsInFlight(t *testing.T) {
	decider := newScript()
	s := New(decider, Options{})
	conn := connect(t, s)
	inFlight := send(conn, request("wait", ""))
	<-decider.waiting

	var stopping sync.WaitGroup
	stopping.Go(func() { s.Shutdown(t.Context()) })
	var err error
	for err == nil {
		err = (<-send(conn, request("api", ""))).Err
	}
	if !errors.Is(err, load.ErrGoneAway) {
		t.Errorf("a new call got %v, want GOAWAY", err)
	}
	close(decider.resume)
	if r := <-inFlight; r.Err != nil {
		t.Errorf("the call in flight got %v", r.Err)
	}
	stopping.Wait()
}

func TestShutdownEndsWithItsContext(t *testing.T) {
	decider := newScript()
	s := New(decider, Options{})
	stuck := send(connect(t, s), request("wait", ""))
	<-decider.waiting
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	s.Shutdown(ctx)
	if r := <-stuck; !errors.Is(r.Err, load.ErrClosed) && !errors.Is(r.Err, load.ErrGoneAway) {
		t.Errorf("the stuck call got %v, want to be cut off", r.Err)
	}
}

func TestHealth(t *testing.T) {
	s := New(newScript(), Options{})
	client := healthpb.NewHealthClient(stockClient(t, s, insecure.NewCredentials()))
	for _, ready := range []bool{false, true, false} {
		if ready {
			s.SetReady(true)
		}
		for _, service := range []string{"", "ratelimit"} {
			r, err := client.Check(t.Context(), &healthpb.HealthCheckRequest{Service: service})
			if err != nil || (r.GetStatus() == healthpb.HealthCheckResponse_SERVING) != ready {
				t.Errorf("service %q is %v (error %v), want ready %v", service, r.GetStatus(), err, ready)
			}
		}
		s.SetReady(false)
	}
}

func TestReflection(t *testing.T) {
	conn := stockClient(t, New(newScript(), Options{}), insecure.NewCredentials())
	stream, err := reflectionpb.NewServerReflectionClient(conn).ServerReflectionInfo(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	sendErr := stream.Send(&reflectionpb.ServerReflectionRequest{
		MessageRequest: &reflectionpb.ServerReflectionRequest_FileContainingSymbol{
			FileContainingSymbol: pb.RateLimitService_ServiceDesc.ServiceName,
		},
	})
	r, err := stream.Recv()
	if len(r.GetFileDescriptorResponse().GetFileDescriptorProto()) == 0 {
		t.Errorf("reply %v, errors %v and %v; want the service's file", r, sendErr, err)
	}
}

func TestStockClientOverTLS(t *testing.T) {
	issuer := httptest.NewTLSServer(nil) // for its loopback certificate
	issuer.Close()
	roots := x509.NewCertPool()
	roots.AddCert(issuer.Certificate())
	s := New(newScript(), Options{Headers: NoHeaders, TLS: &tls.Config{Certificates: issuer.TLS.Certificates}})

	client := pb.NewRateLimitServiceClient(stockClient(t, s, credentials.NewClientTLSFromCert(roots, "")))
	got, err := client.ShouldRateLimit(t.Context(), fromJSON(t, jsonCall("api"), &pb.RateLimitRequest{}))
	if err != nil {
		t.Fatal(err)
	}
	wantProto(t, got, fromJSON(t, `{"overallCode": "OK", "statuses": [{
		"code": "OK", "currentLimit": {"name": "plan", "requestsPerUnit": 9, "unit": "MINUTE"},
		"limitRemaining": 3, "durationUntilReset": "1s"
	}]}`, &pb.RateLimitResponse{}))
}

// hotPath returns one call's work on memory that is already out of the pools,
// which drop things at random under the race detector.
func hotPath(ctx context.Context) func() {
	s, x, c := New(newScript(), Options{}), new(exchange), newCodec()
	data, b := mem.BufferSlice{mem.SliceBuffer(request("refuse", "client-12345"))}, []byte(nil)
	return func() {
		if err := c.Unmarshal(data, x); err != nil {
			panic(err)
		}
		b = s.answer(ctx, &s.rateLimitDoor, x, b[:0])
	}
}

func TestHotPathAllocatesNothing(t *testing.T) {
	if got := testing.AllocsPerRun(100, hotPath(t.Context())); got != 0 {
		t.Errorf("%v allocations for a call, want none", got)
	}
	var replies replyPool
	c := newCodec()
	got := testing.AllocsPerRun(1000, func() {
		data, _ := c.Marshal(replies.get())
		data.Free()
	})
	if got != 0 { // the mean is rounded down, which hides the race detector's drops
		t.Errorf("%v allocations for a reply, want none", got)
	}
}

func BenchmarkHotPath(b *testing.B) {
	call := hotPath(b.Context())
	for b.Loop() {
		call()
	}
}

func TestLatencyHistogram(t *testing.T) {
	var d door
	d.record(allowed, 10*us)
	d.record(refused, 10*us+1)
	d.record(failed, time.Hour)
	h := d.snapshot("").Latency
	want := []Bucket{{10 * us, 1}, {25 * us, 2}, {50 * us, 2}}
	if !slices.Equal(h.Buckets[:3], want) || h.Buckets[len(h.Buckets)-1].Count != 2 || h.Count != 3 || h.Sum != time.Hour+20*us+1 {
		t.Errorf("histogram = %+v", h)
	}
}
