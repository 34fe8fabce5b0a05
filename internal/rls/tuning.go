package rls

import (
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"
)

const (
	// streamWorkers keep their grown stacks from call to call. They take calls in turn,
	// so more of them would only push each other out of the cache. When all are busy
	// grpc-go starts a goroutine, so calls that wait never hold up others. Streams
	// are not capped, for the same reason. An access-log stream keeps the worker that
	// it lands on, since grpc-go has no way to give one back.
	streamWorkers = 128

	// Static windows spare each connection the pings that would size them.
	streamWindow     = 1 << 20
	connectionWindow = 16 << 20
	socketBuffer     = 64 << 10

	// maxReceived is where grpc-go stops reading and sends an error, which Envoy
	// lets through. It is far past limiter.MaxCallBytes, so that we refuse first:
	// it holds Envoy's default 60 KiB of headers in each of 1,024 descriptors.
	maxReceived = 64 << 20
)

// Tuning returns the server's transport options. The benchmark's floor uses
// them too.
func Tuning() []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.NumStreamWorkers(streamWorkers),
		grpc.StaticStreamWindowSize(streamWindow),
		grpc.StaticConnWindowSize(connectionWindow),
		grpc.ReadBufferSize(socketBuffer),
		grpc.WriteBufferSize(socketBuffer),
		grpc.MaxRecvMsgSize(maxReceived),
		grpc.KeepaliveParams(keepalive.ServerParameters{
			// Behind one virtual address, only a new connection finds a new node.
			MaxConnectionAge:      30 * time.Minute,
			MaxConnectionAgeGrace: 5 * time.Minute,
			Time:                  time.Minute,
		}),
		// Hanging up on frequent pings would fail the calls in flight. A MinTime of
		// zero means five minutes.
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: time.Nanosecond, PermitWithoutStream: true}),
	}
}
