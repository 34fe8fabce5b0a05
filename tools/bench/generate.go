package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"runtime"
	"runtime/debug"
	"slices"
	"time"

	pb "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/protobuf/proto"

	"extauthz/tools/load"
)

// spell is the generator's order: InFlight calls at a time, or else Rate a second.
type spell struct {
	Width    string
	Addrs    []netip.AddrPort
	Length   time.Duration
	Calls    int // ends the spell sooner, if set
	InFlight int
	Rate     float64
	// Limited demands that replies show a limit, since a call that matches no
	// rule is allowed too, and costs less.
	Limited bool
}

// report is the generator's answer.
type report struct {
	Calls   int
	Elapsed time.Duration
	P99     time.Duration
}

// generate runs a spell, given in JSON, and writes its report. Every call must
// be allowed.
func generate(ctx context.Context, order string, out io.Writer) error {
	var s spell
	if err := json.Unmarshal([]byte(order), &s); err != nil {
		return fmt.Errorf("spell: %w", err)
	}
	requests, err := requestsOf(s.Width)
	if err != nil {
		return err
	}
	var last load.Reply
	job := load.Job{
		Duration: s.Length, Calls: s.Calls,
		Message: func(i int) []byte { return requests[i%len(requests)] },
		Each:    func(_ int, r load.Reply) { last = r },
	}
	for _, addr := range s.Addrs {
		conn, err := load.Dial(addr.String())
		if err != nil {
			return err
		}
		defer conn.Close()
		job.Conns = append(job.Conns, conn)
	}

	result := s.drive(ctx, job)
	switch {
	case result.Err != nil:
		return fmt.Errorf("%d calls failed: %w", result.Failed, result.Err)
	case result.Refused > 0 || result.Allowed == 0:
		return fmt.Errorf("%d calls were refused and %d allowed: want all allowed", result.Refused, result.Allowed)
	case s.Limited && !showsLimit(last):
		return errors.New("the calls met no limit")
	}
	return json.NewEncoder(out).Encode(report{Calls: result.Allowed, Elapsed: result.Elapsed, P99: result.Quantile(0.99)})
}

func (s spell) drive(ctx context.Context, job load.Job) load.Result {
	// The generator's own collections would show as the server's latency.
	const mostMemory = 512 << 20
	runtime.GC()
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(mostMemory))
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	if s.InFlight > 0 {
		return load.Closed(ctx, job, s.InFlight)
	}
	return load.Paced(ctx, job, s.Rate)
}

func requestsOf(name string) ([][]byte, error) {
	all := widths()
	i := slices.IndexFunc(all, func(w width) bool { return w.name == name })
	if i < 0 {
		return nil, fmt.Errorf("no width is named %q", name)
	}
	requests := make([][]byte, all[i].keys)
	for key := range requests {
		requests[key] = all[i].request(key)
	}
	return requests, nil
}

func showsLimit(r load.Reply) bool {
	var response pb.RateLimitResponse
	return proto.Unmarshal(r.Body, &response) == nil &&
		len(response.GetStatuses()) > 0 && response.GetStatuses()[0].GetCurrentLimit() != nil
}
