package rls

import (
	"context"
	"errors"
	"io"
	"time"

	pb "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// unary is a generated service whose handler owns its messages. It passes for one whose
// client streams, or grpc-go would read on after the request, to see that none follows.
func unary(service grpc.ServiceDesc, handler grpc.StreamHandler) *grpc.ServiceDesc {
	service.Streams = []grpc.StreamDesc{{StreamName: service.Methods[0].MethodName, Handler: handler, ClientStreams: true}}
	service.Methods = nil
	return &service
}

func (s *Server) rateLimitService() *grpc.ServiceDesc {
	return unary(pb.RateLimitService_ServiceDesc, func(_ any, stream grpc.ServerStream) error {
		x := s.acquire()
		defer s.release(x)
		return s.serve(stream, &s.rateLimitDoor, x, x)
	})
}

// serve answers one call, which into receives for x.
func (s *Server) serve(stream grpc.ServerStream, d *door, x *exchange, into receiver) error {
	if err := s.receive(stream, x, into); err != nil {
		if status.Code(err) == codes.ResourceExhausted { // past maxReceived, and already answered
			s.faults[tooLarge].Add(1)
			d.record(failed, 0)
		} else if errors.Is(err, io.EOF) {
			return status.Error(codes.Internal, "the call has no request message")
		}
		return err
	}
	r := s.replies.get()
	r.bytes = s.answer(stream.Context(), d, x, r.bytes)
	if x.fault.isError() {
		return status.Error(codes.Unknown, x.fault.explain())
	}
	return stream.SendMsg(r)
}

// receive makes a panic in the decoder a fault, so that the call is refused.
func (s *Server) receive(stream grpc.ServerStream, x *exchange, into receiver) error {
	defer func() {
		if cause := recover(); cause != nil {
			x.fault = panicked
			s.logPanic(cause)
		}
	}()
	return stream.RecvMsg(into)
}

func (s *Server) acquire() *exchange {
	if x, ok := s.exchanges.Get().(*exchange); ok {
		return x
	}
	return new(exchange)
}

func (s *Server) release(x *exchange) {
	// A panic may have left the call's scratch in any state.
	if x.fault != panicked && cap(x.message) <= maxPooled {
		s.exchanges.Put(x)
	}
}

// answer decides and counts a received call, and appends the door's response to b.
// The caller sends an error in its place if x.fault is one.
func (s *Server) answer(ctx context.Context, d *door, x *exchange, b []byte) []byte {
	now, authz := time.Now(), d == &s.authzDoor
	if x.fault == noFault {
		b = s.decide(ctx, now, authz, x, b)
	}
	o, latency := x.fault.outcome(), time.Since(now)
	if x.fault == noFault {
		if x.call.Verdict.Refused {
			o = refused
		}
		d.record(o, max(latency-x.call.Verdict.Delay, 0))
		return b
	}
	s.faults[x.fault].Add(1)
	d.record(o, latency)
	if authz {
		return appendCheckFault(b, x.fault)
	}
	return appendFault(b, x.fault)
}

// decide appends the limiter's verdict, or sets x.fault and appends nothing.
func (s *Server) decide(ctx context.Context, now time.Time, authz bool, x *exchange, b []byte) (response []byte) {
	defer func() {
		if cause := recover(); cause != nil {
			x.fault, response = panicked, b
			s.logPanic(cause)
		}
	}()
	switch {
	case authz:
		x.fault = s.readCheck(x)
	case x.call.Request.Domain == "":
		x.fault = noDomain
	case len(x.call.Request.Descriptors) == 0:
		x.fault = noDescriptors
	}
	if x.fault != noFault {
		return b
	}
	s.decider.Decide(ctx, now, &x.call)
	switch v := &x.call.Verdict; {
	case v.Oversized && v.Refused:
		x.fault = tooManyDescriptors
		return b
	case authz:
		return appendCheck(b, &x.call, &s.options)
	default:
		return appendDynamic(appendVerdict(b, v, s.options.Headers), responseMetadata, &x.call, s.options.Metadata)
	}
}
