package e2e

import (
	"context"
	"fmt"
	"os"
	"syscall"
	"testing"
	"time"

	commonv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc/connectivity"

	"extauthz/tools/rig"
)

// TestHealthFollowsTheDrain covers the first step, turning unready.
func TestSIGTERMAnswersTheQueueAndSaysGoodbye(t *testing.T) {
	r, ctx := begin(t), t.Context()
	const turn = 5 * time.Second // longer than the grace of other calls
	rules := writeRules(t, r, perHour(100)+
		"  - {key: job, rate_limit: {unit: second, unit_multiplier: 5, requests_per_unit: 1, algorithm: leaky_bucket, max_delay: 20s}}\n")
	c, err := r.Cluster(ctx, rig.External, 2, rig.NodeConfig{Rules: rules})
	must(t, err)
	leaving, staying := c.Nodes[0], c.Nodes[1]

	conn := dial(t, leaving)
	call := callOf(1, 1, "ada")
	call.Descriptors = append(call.Descriptors, &commonv3.RateLimitDescriptor{Entries: []*commonv3.RateLimitDescriptor_Entry{{Key: "job", Value: "a"}}})
	began := time.Now()
	admit := func() error {
		reply, err := rlsv3.NewRateLimitServiceClient(conn).ShouldRateLimit(ctx, call)
		if err == nil && reply.GetOverallCode() != rlsv3.RateLimitResponse_OK {
			err = fmt.Errorf("refused: %v", reply)
		}
		return err
	}
	must(t, admit())
	queued := make(chan error, 1)
	go func() { queued <- admit() }()
	must(t, awaitBalance(t, c.Nodes[:1], "user", "ada", 98, 100))

	// The call keeps its turn even when the rules in force have no queue.
	must(t, os.Rename(writeRules(t, r, perHour(100)), rules))
	must(t, leaving.Signal(syscall.SIGHUP))
	awaitLogged(t, leaving, "rules loaded.* rules=1")
	ask(t, leaving, "user", "grace", 1)
	must(t, leaving.Signal(syscall.SIGTERM))

	// With the call still open, only GOAWAY changes the connection's state.
	patient, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	if !conn.WaitForStateChange(patient, connectivity.Ready) {
		t.Error("no GOAWAY came")
	}
	must(t, <-queued)
	if waited := time.Since(began); waited < turn-turn/10 {
		t.Errorf("the queued call left after %v, before its turn at %v", waited, turn)
	}
	must(t, leaving.Wait(ctx))
	awaitLogged(t, staying, "peers left")
	must(t, staying.AwaitMetric(ctx, 0, "extauthz_peers"))
	must(t, balance(t, staying, "user", "ada", 98, 100))
	must(t, balance(t, staying, "user", "grace", 99, 100))
}
