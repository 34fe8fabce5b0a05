package main

import (
	"context"
	"net"

	pb "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"

	"extauthz/internal/gc"
	"extauthz/internal/rls"
)

// floor allows every call. Its reply is the bare code, with no status or header.
type floor struct{}

func (floor) ShouldRateLimit(context.Context, *pb.RateLimitRequest) (*pb.RateLimitResponse, error) {
	return &pb.RateLimitResponse{OverallCode: pb.RateLimitResponse_OK}, nil
}

// serveFloor has a node's transport options and collector, and the stock codec.
func serveFloor(ctx context.Context, addr string) error {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	server := grpc.NewServer(rls.Tuning()...)
	pb.RegisterRateLimitServiceServer(server, floor{})
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return server.Serve(rls.Direct(listener)) })
	group.Go(func() error {
		gc.Run(ctx, func() int { return 0 })
		server.Stop()
		return nil
	})
	return group.Wait()
}
