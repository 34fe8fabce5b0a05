package rls

import (
	"errors"
	"io"
	"sync/atomic"
	"time"

	als "github.com/envoyproxy/go-control-plane/envoy/service/accesslog/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"

	"extauthz/internal/adaptive"
)

// sampleSink takes the samples of one stream.
type sampleSink interface {
	Batch(now time.Time, samples []adaptive.Sample)
	Close()
}

type discard struct{}

func (discard) Batch(time.Time, []adaptive.Sample) {}
func (discard) Close()                             {}

// logDoor takes Envoy's access-log streams.
type logDoor struct {
	open    func() sampleSink
	closing <-chan struct{}

	streams            atomic.Int64
	entries, malformed atomic.Uint64
}

func sinksOf(governor *adaptive.Governor) func() sampleSink {
	if governor == nil {
		return func() sampleSink { return discard{} }
	}
	return func() sampleSink { return governor.OpenLog() }
}

// logService is the generated service with another handler.
func (s *Server) logService() *grpc.ServiceDesc {
	service := als.AccessLogService_ServiceDesc
	stream := service.Streams[0]
	stream.Handler = s.serveLog
	service.Streams = []grpc.StreamDesc{stream}
	return &service
}

// serveLog reads on another goroutine, because only its own return interrupts a read.
func (s *Server) serveLog(_ any, stream grpc.ServerStream) error {
	ended := make(chan error, 1)
	go func() {
		var err error
		defer func() { ended <- err }()
		defer s.survive(&err)
		err = s.logs.read(stream)
	}()
	select {
	case <-s.logs.closing:
		return status.Error(codes.Unavailable, "the node is shutting down")
	case err := <-ended:
		if errors.Is(err, io.EOF) {
			return stream.SendMsg(&als.StreamAccessLogsResponse{})
		}
		return err
	}
}

func (d *logDoor) read(stream grpc.ServerStream) error {
	d.streams.Add(1)
	defer d.streams.Add(-1)
	sink := d.open()
	defer sink.Close()
	batch := logBatch{routes: routeClusters{}}
	for {
		if err := stream.RecvMsg(&batch); err != nil {
			return err
		}
		sink.Batch(time.Now(), batch.samples)
		d.malformed.Add(batch.malformed)
		d.entries.Add(batch.entries)
		if cap(batch.message) > maxPooled {
			batch.message, batch.samples = nil, nil
		}
	}
}

// logBatch is a StreamAccessLogsMessage. Its samples share the message's memory.
type logBatch struct {
	message            []byte
	samples            []adaptive.Sample
	entries, malformed uint64
	routes             routeClusters
}

const (
	messageHTTPLogs = 2<<3 | delimited
	httpLogsEntry   = 1<<3 | delimited
)

func (b *logBatch) receive(data mem.BufferSlice) {
	*b = logBatch{message: b.message[:0], samples: b.samples[:0], routes: b.routes}
	for _, buffer := range data {
		b.message = append(b.message, buffer.ReadOnlyData()...)
	}
	message := fieldsOf(b.message)
	for message.Next() {
		if message.tag() != messageHTTPLogs {
			continue
		}
		logs := message.enter()
		for logs.Next() {
			if logs.tag() == httpLogsEntry {
				b.add(logs.Bytes)
			}
		}
		message.leave(logs)
	}
	// Whatever follows a break in the framing counts as one entry.
	if message.malformed() {
		b.entries++
		b.malformed++
	}
}

func (b *logBatch) add(encoded []byte) {
	b.entries++
	var entry logEntry
	if !entry.decode(encoded) {
		b.malformed++
	} else if sample, ok := entry.sample(); ok {
		if sample.Cluster = b.routes.resolve(entry.route, entry.cluster); sample.Cluster != nil {
			b.samples = append(b.samples, sample)
		}
	}
}
