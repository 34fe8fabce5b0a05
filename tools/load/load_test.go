package load_test

import (
	"context"
	"errors"
	"net"
	"strings"
	"testing"
	"time"

	pb "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"extauthz/tools/load"
)

// service does what a request's domain says, and echoes its first value.
type service struct{ hanging chan struct{} }

func (s service) ShouldRateLimit(ctx context.Context, r *pb.RateLimitRequest) (*pb.RateLimitResponse, error) {
	reply := &pb.RateLimitResponse{
		OverallCode: pb.RateLimitResponse_OK,
		RawBody:     []byte(r.GetDescriptors()[0].GetEntries()[0].GetValue()),
	}
	switch r.GetDomain() {
	case "fail":
		return nil, errors.New("broken")
	case "hang":
		s.hanging <- struct{}{}
		<-ctx.Done()
	case "deadline":
		deadline, _ := ctx.Deadline()
		reply.RawBody = []byte(time.Until(deadline).Round(time.Hour).String())
	}
	if r.GetHitsAddend() > 1 {
		reply.OverallCode = pb.RateLimitResponse_OVER_LIMIT
	}
	return reply, nil
}

func connect(t *testing.T) (*load.Conn, service) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server, s := grpc.NewServer(grpc.MaxConcurrentStreams(4)), service{make(chan struct{}, 1)}
	pb.RegisterRateLimitServiceServer(server, s)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	conn, err := load.Dial(listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return conn, s
}

func request(domain, value string, hits uint32) []byte {
	return load.Request(domain, []load.Descriptor{{{Key: "k", Value: value}}}, hits)
}

func send(conn *load.Conn, message []byte, timeout time.Duration) <-chan load.Reply {
	replies := make(chan load.Reply, 1)
	conn.Send(load.Method, message, timeout, func(r load.Reply) { replies <- r })
	return replies
}

func echo(t *testing.T, r load.Reply) string {
	t.Helper()
	var reply pb.RateLimitResponse
	if err := errors.Join(r.Err, proto.Unmarshal(r.Body, &reply)); err != nil {
		t.Fatal(err)
	}
	return string(reply.GetRawBody())
}

func TestMessagesLargerThanTheWindows(t *testing.T) {
	conn, _ := connect(t)
	value := strings.Repeat("0123456789", 100_000)
	first, second := send(conn, request("d", value, 0), 0), send(conn, request("d", "small", 0), 0)
	if echo(t, <-first) != value || echo(t, <-second) != "small" {
		t.Error("a value changed on its way")
	}
}

func TestEachCallCarriesItsTimeout(t *testing.T) {
	conn, _ := connect(t)
	for _, hours := range []int{1, 1, 1, 2, 1, 2, 2, 1} {
		timeout := time.Duration(hours) * time.Hour
		if got := echo(t, <-send(conn, request("deadline", "", 0), timeout)); got != timeout.String() {
			t.Errorf("server saw %s, want %s", got, timeout)
		}
	}
}

func TestFailures(t *testing.T) {
	conn, s := connect(t)
	if r := <-send(conn, request("fail", "", 0), 0); r.Err == nil || !strings.Contains(r.Err.Error(), "broken") {
		t.Errorf("error = %v, want the server's", r.Err)
	}
	hung := send(conn, request("hang", "", 0), 0)
	<-s.hanging
	if err := conn.Close(); err != nil {
		t.Fatal(err)
	}
	for _, r := range []load.Reply{<-hung, <-send(conn, request("d", "", 0), 0)} {
		if !errors.Is(r.Err, load.ErrClosed) {
			t.Errorf("error = %v, want ErrClosed", r.Err)
		}
	}
}

func TestDrivers(t *testing.T) {
	conn, _ := connect(t)
	job := load.Job{
		Conns: []*load.Conn{conn}, Timeout: time.Minute,
		Message: func(i int) []byte { return request("d", "v", uint32(i%4)) },
	}
	byCalls, byTime := job, job
	byCalls.Calls, byCalls.Duration, byTime.Duration = 200, time.Minute, 100*time.Millisecond
	for name, r := range map[string]load.Result{
		"closed": load.Closed(t.Context(), byCalls, 16),
		"paced":  load.Paced(t.Context(), byTime, 1999),
	} {
		if r.Err != nil || r.Allowed != 100 || r.Refused != 100 || len(r.Latencies) != 200 {
			t.Errorf("%s: %d allowed, %d refused, error %v; want 100 of each", name, r.Allowed, r.Refused, r.Err)
		}
	}
	if r := load.Closed(t.Context(), job, 1); r.Err == nil {
		t.Error("a job without a duration ran")
	}
}

func TestQuantile(t *testing.T) {
	r := load.Result{Latencies: []time.Duration{1, 2, 3, 4}}
	for q, want := range map[float64]time.Duration{0: 1, 0.5: 2, 0.99: 4, 1: 4} {
		if got := r.Quantile(q); got != want {
			t.Errorf("Quantile(%v) = %d, want %d", q, got, want)
		}
	}
}
