package sync_test

import (
	"fmt"
	"strconv"
	"testing"
	"time"
)

// BenchmarkScale gives what gossip costs each node in a simulated second, when every
// node takes 1,000 calls a second on 20,000 keys that are far from their limits.
// The CPU includes the calls and the simulation, but neither gRPC nor NATS.
func BenchmarkScale(b *testing.B) {
	const rate, keys = 1000, 20_000
	for _, nodes := range []int{3, 10, 30, 100} {
		b.Run(fmt.Sprint(nodes, "nodes"), func(b *testing.B) {
			w := newWorld(b, 1, nodes, limitOf(100_000_000, "minute"))
			second := func() {
				for i := range rate * nodes {
					w.nodes[i%nodes].send(w.upTo(time.Second), request(1, "k="+strconv.Itoa(w.rand.IntN(keys))))
				}
				w.run(time.Second)
				w.decided = nil
			}
			second()
			w.messages, w.bytes = 0, 0
			for b.Loop() {
				second()
			}
			each := float64(b.N * nodes)
			b.ReportMetric(float64(w.messages)/each, "messages-in")
			b.ReportMetric(float64(w.bytes)/each/1e3, "kB-in")
			b.ReportMetric(100*b.Elapsed().Seconds()/each, "%core")
		})
	}
}
