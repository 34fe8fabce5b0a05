package rls

import (
	"context"
	"fmt"
	"math/bits"
	"runtime/debug"
	"time"

	pb "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// rateLimitService is the generated service with another handler. A stream that
// streams in neither direction is a unary call, whose handler owns its messages.
func (s *Server) rateLimitService() *grpc.ServiceDesc {
	service := pb.RateLimitService_ServiceDesc
	service.Streams = []grpc.StreamDesc{{StreamName: service.Methods[0].MethodName, Handler: s.shouldRateLimit}}
	service.Methods = nil
	return &service
}

func (s *Server) shouldRateLimit(_ any, stream grpc.ServerStream) error {
	x := s.acquire()
	defer s.release(x)
	if err := stream.RecvMsg(x); err != nil {
		if status.Code(err) == codes.ResourceExhausted { // past maxReceived, and already answered
			s.faults[tooLarge].Add(1)
			s.rateLimitDoor.record(failed, 0)
		}
		return err
	}
	r := s.replies.get()
	r.bytes = s.answer(stream.Context(), &s.rateLimitDoor, x, r.bytes)
	if x.fault.isError() {
		return status.Error(codes.Unknown, x.fault.explain())
	}
	return stream.SendMsg(r)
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

// answer decides and counts a received call, and appends its RateLimitResponse
// to b. The caller sends an error in its place if x.fault is one.
func (s *Server) answer(ctx context.Context, d *door, x *exchange, b []byte) []byte {
	now := time.Now()
	if x.fault == noFault {
		b = s.decide(ctx, now, x, b)
	}
	o := allowed
	if x.fault != noFault || x.call.Verdict.Refused {
		o = refused
	}
	if x.fault != noFault {
		s.faults[x.fault].Add(1)
		b = appendFault(b, x.fault)
	}
	if x.fault.isError() {
		o = failed
	}
	d.record(o, time.Since(now))
	return b
}

// decide appends the limiter's verdict, or sets x.fault and appends nothing.
func (s *Server) decide(ctx context.Context, now time.Time, x *exchange, b []byte) (response []byte) {
	defer func() {
		if cause := recover(); cause != nil {
			x.fault, response = panicked, b
			// A panic on every call must not flood the log.
			if count := s.faults[panicked].Load() + 1; bits.OnesCount64(count) == 1 {
				s.options.Log.Error("refused a call after a panic",
					"panic", fmt.Sprint(cause), "count", count, "stack", string(debug.Stack()))
			}
		}
	}()
	switch {
	case x.call.Request.Domain == "":
		x.fault = noDomain
		return b
	case len(x.call.Request.Descriptors) == 0:
		x.fault = noDescriptors
		return b
	}
	s.decider.Decide(ctx, now, &x.call)
	response = appendVerdict(b, &x.call.Verdict, s.options.Headers)
	if s.options.Metadata {
		response = appendMetadata(response, &x.call)
	}
	return response
}
