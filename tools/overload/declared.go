package overload

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"extauthz/tools/load"
	"extauthz/tools/rig"
)

// Declared is a load that names only its capacity. Four heavy clients of low
// priority offer three times that, straight to the nodes' gRPC ports.
type Declared struct {
	Nodes    int
	Capacity float64 // calls a second
	// Vital is the share of the capacity that one more client offers, at high priority.
	Vital float64
}

var (
	declaredWhole   = Span{0, 7 * time.Second}
	declaredSettled = declaredWhole.after(3 * time.Second)
)

const mostStraying = 0.10

func (d Declared) rules() string {
	return fmt.Sprintf(`domain: example
load:
  backend: {requests_per_second: %.0f}
descriptors:
  - key: %s
    rate_limit: {unit: minute, requests_per_unit: %.0f, adaptive: {load: backend, priority: low}}
  - key: %s
    rate_limit: {unit: minute, requests_per_unit: %.0f, adaptive: {load: backend, priority: high}}
`, d.Capacity, Heavy, 60*d.Capacity, Vital, 60*d.Capacity)
}

func (d Declared) schedule() []Call {
	crowds := []crowd{{Heavy, 4, 3 * d.Capacity / 4, declaredWhole}}
	if d.Vital > 0 {
		crowds = append(crowds, crowd{Vital, 1, d.Vital * d.Capacity, declaredWhole})
	}
	return schedule(crowds...)
}

// DeclaredResult is what a Declared load gave.
type DeclaredResult struct {
	Declared
	Calls []Call
	Late  int // decisions made without hearing from every peer
	Noise
}

// Run starts the nodes and sends the calls to each in turn.
func (d Declared) Run(ctx context.Context, r *rig.Rig) (DeclaredResult, error) {
	result := DeclaredResult{Declared: d, Calls: d.schedule()}
	cluster, err := startCluster(ctx, r, d.Nodes, d.rules())
	if err != nil {
		return result, err
	}
	conns := make([]*load.Conn, d.Nodes)
	for i, n := range cluster.Nodes {
		if conns[i], err = load.Dial(n.GRPC.String()); err != nil {
			return result, err
		}
		defer conns[i].Close()
	}
	result.Lag, err = offer(ctx, time.Now(), result.Calls, func(i int, c *Call) {
		replies := make(chan load.Reply, 1)
		request := load.Request("example", []load.Descriptor{{{Key: string(c.Class), Value: c.name()}}}, 1)
		conns[i%len(conns)].Send(load.Method, request, load.DefaultTimeout, func(r load.Reply) { replies <- r })
		switch reply := <-replies; {
		case reply.Err != nil:
			c.Err = reply.Err
		case reply.Over():
			c.Status = http.StatusTooManyRequests
		default:
			c.Status = http.StatusOK
		}
	})
	if err == nil {
		result.Late, err = cluster.LateDecisions(ctx)
	}
	return result, err
}

// Judge returns every mark that the run missed, from 3 s on. Admissions are
// taken over any second. With a vital client they are taken over the whole
// stretch, since its calls come at random and none may be paced.
func (r DeclaredResult) Judge() error {
	var v verdict
	v.requireReplies(r.Calls)
	width := time.Second
	if r.Vital > 0 {
		width = declaredSettled.To - declaredSettled.From
	}
	straying := pick(r.Calls, sent, Call.admitted).straying(declaredSettled, width, r.Capacity)
	v.require(straying <= mostStraying, "admissions strayed %.1f%% from the capacity, want %.0f%% at most", 100*straying, 100*mostStraying)
	lost := pick(r.Calls, sent, Vital.made, Call.refused).count(declaredSettled)
	v.require(lost == 0, "%d high-priority calls were refused", lost)
	return errors.Join(v...)
}

// String lists each second's figures.
func (r DeclaredResult) String() string {
	admitted, lost := pick(r.Calls, sent, Call.admitted), pick(r.Calls, sent, Vital.made, Call.refused)
	var admissions, losses []int
	for w := range declaredWhole.windows(time.Second, time.Second) {
		admissions, losses = append(admissions, admitted.count(w)), append(losses, lost.count(w))
	}
	low, high := admitted.extremes(declaredSettled, time.Second)
	return fmt.Sprintf("admitted each second %v, and %.0f to %.0f in any second once settled; high-priority refusals %v; %d late decisions; %v",
		admissions, low, high, losses, r.Late, r.Noise)
}
