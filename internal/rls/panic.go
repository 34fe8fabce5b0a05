package rls

import (
	"context"
	"fmt"
	"math/bits"
	"runtime/debug"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// logPanic reports a panic that is yet to be counted. One on every call must not flood the log.
func (s *Server) logPanic(cause any) {
	if count := s.faults[panicked].Load() + 1; bits.OnesCount64(count) == 1 {
		s.options.Log.Error("refused a call after a panic",
			"panic", fmt.Sprint(cause), "count", count, "stack", string(debug.Stack()))
	}
}

// survive, when deferred, turns a panic into an error. It is for calls that have no verdict.
func (s *Server) survive(err *error) {
	if cause := recover(); cause != nil {
		s.logPanic(cause)
		s.faults[panicked].Add(1)
		*err = status.Error(codes.Internal, "the call failed; see the node's log")
	}
}

func (s *Server) surviveUnary(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (_ any, err error) {
	defer s.survive(&err)
	return handler(ctx, request)
}

// sturdy registers services whose streams survive a panic. An interceptor would
// cost the doors, which are streams too, an allocation for each call.
type sturdy struct {
	*grpc.Server
	owner *Server
}

// RegisterService implements grpc.ServiceRegistrar.
func (s sturdy) RegisterService(service *grpc.ServiceDesc, implementation any) {
	guarded := *service
	guarded.Streams = slices.Clone(service.Streams)
	for i, stream := range service.Streams {
		guarded.Streams[i].Handler = func(implementation any, call grpc.ServerStream) (err error) {
			defer s.owner.survive(&err)
			return stream.Handler(implementation, call)
		}
	}
	s.Server.RegisterService(&guarded, implementation)
}
