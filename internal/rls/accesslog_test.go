package rls

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	als "github.com/envoyproxy/go-control-plane/envoy/service/accesslog/v3"
	pb "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"extauthz/internal/adaptive"
	"extauthz/internal/wire"
	"extauthz/tools/load"
	"extauthz/tools/rig"
)

// recorder stands in for the governor.
type recorder struct {
	samples                 chan adaptive.Sample
	opened, batches, closed atomic.Int64
}

func recorded(decider Decider) (*Server, *recorder) {
	s, r := New(decider, Options{}), &recorder{samples: make(chan adaptive.Sample, 1024)}
	s.logs.open = func() sampleSink {
		r.opened.Add(1)
		return r
	}
	return s, r
}

func (r *recorder) Close() { r.closed.Add(1) }

func (r *recorder) Batch(_ time.Time, samples []adaptive.Sample) {
	r.batches.Add(1)
	for _, s := range samples {
		s.Cluster = bytes.Clone(s.Cluster)
		r.samples <- s
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func receive[T any](t *testing.T, from <-chan T) (v T) {
	t.Helper()
	select {
	case v = <-from:
	case <-time.After(30 * time.Second):
		t.Fatalf("no %T arrived", v)
	}
	return v
}

func awaitStats(t *testing.T, s *Server, done func(Stats) bool) {
	t.Helper()
	check(t, rig.Poll(t.Context(), func(context.Context) error {
		if stats := s.Stats(); !done(stats) {
			return fmt.Errorf("%d streams, %d entries", stats.LogStreams, stats.LogEntries)
		}
		return nil
	}))
}

func batchOf(entries ...[]byte) []byte {
	b, start := wire.Begin(nil, 2)
	for _, entry := range entries {
		b = wire.AppendBytes(b, 1, entry)
	}
	return wire.End(b, start)
}

// rawMessage goes on the wire as it is.
func rawMessage(b []byte) *als.StreamAccessLogsMessage {
	m := &als.StreamAccessLogsMessage{}
	m.ProtoReflect().SetUnknown(b)
	return m
}

func TestBadEntriesLoseNothingElse(t *testing.T) {
	s, sink := recorded(newScript())
	stream, err := als.NewAccessLogServiceClient(stockClient(t, s, insecure.NewCredentials())).StreamAccessLogs(t.Context())
	check(t, err)
	good := encodedEntry(t, answeredEntry)
	notText := wire.AppendBytes(slices.Clone(good), 3, wire.AppendBytes(nil, 8, "\xff\xfe"))
	for _, message := range [][]byte{
		batchOf(good, good[:len(good)-1], notText, nil, good),
		append(batchOf(good), 0xff),
		nil,
		batchOf(slices.Repeat([][]byte{wire.AppendBytes(slices.Clone(good), 3, make([]byte, 1<<20))}, 5)...),
	} {
		check(t, stream.Send(rawMessage(message)))
	}
	_, err = stream.CloseAndRecv()
	check(t, err)
	stats := s.Stats()
	got := []int{len(sink.samples), int(sink.batches.Load()), int(sink.closed.Load()),
		int(stats.LogEntries), int(stats.LogMalformed), int(stats.LogStreams)}
	if want := []int{9, 4, 1, 12, 3, 0}; !slices.Equal(got, want) {
		t.Errorf("samples, batches, closes, entries, malformed and streams are %v, want %v", got, want)
	}
}

func TestLogStreamsHoldUpNeitherCallsNorShutdown(t *testing.T) {
	s := New(newScript(), Options{})
	conn := stockClient(t, s, insecure.NewCredentials())
	streams := make([]als.AccessLogService_StreamAccessLogsClient, 2*streamWorkers)
	for i := range streams {
		var err error
		streams[i], err = als.NewAccessLogServiceClient(conn).StreamAccessLogs(t.Context())
		check(t, err)
		check(t, streams[i].Send(rawMessage(batchOf(encodedEntry(t, answeredEntry)))))
	}
	awaitStats(t, s, func(s Stats) bool { return s.LogStreams == 2*streamWorkers && s.LogEntries == s.LogStreams })

	var call pb.RateLimitRequest
	check(t, proto.Unmarshal(load.Request("allow", []load.Descriptor{{{Key: "k", Value: "v"}}}, 1), &call))
	_, err := pb.NewRateLimitServiceClient(conn).ShouldRateLimit(t.Context(), &call)
	check(t, err)

	stopped := make(chan struct{})
	go func() {
		s.Shutdown(t.Context())
		close(stopped)
	}()
	receive(t, stopped)
	for _, stream := range streams {
		if err := stream.RecvMsg(&als.StreamAccessLogsResponse{}); status.Code(err) != codes.Unavailable {
			t.Fatalf("a stream ended with %v, want Unavailable", err)
		}
	}
	awaitStats(t, s, func(s Stats) bool { return s.LogStreams == 0 })
}

func TestACallWithoutAClusterTakesItsRoutes(t *testing.T) {
	routes := routeClusters{}
	for i, step := range []struct{ route, logged, want string }{
		{"a", "", ""}, {"a", "x", "x"}, {"a", "", "x"}, {"", "", ""},
		{"", "x", "x"}, {"", "", "x"}, {"", "y", "y"}, {"", "", ""}, {"", "y", "y"}, {"", "", ""}, {"a", "", "x"},
	} {
		if got := routes.resolve([]byte(step.route), []byte(step.logged)); string(got) != step.want {
			t.Errorf("step %d, %+v: got %q", i, step, got)
		}
	}
}

func TestABatchAllocatesNothing(t *testing.T) {
	data := mem.BufferSlice{mem.SliceBuffer(batchOf(slices.Repeat([][]byte{encodedEntry(t, answeredEntry)}, 50)...))}
	batch := logBatch{routes: routeClusters{}}
	if allocs := testing.AllocsPerRun(10, func() { batch.receive(data) }); allocs > 0 || len(batch.samples) != 50 {
		t.Errorf("%v allocations for %d samples", allocs, len(batch.samples))
	}
}
