package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"runtime"
	"runtime/debug"
	"time"

	"extauthz/tools/load"
)

const limitHeader = "x-ratelimit-limit"

// spell is the generator's order: InFlight calls at a time, or else Rate a second.
type spell struct {
	Width    string
	Addrs    []netip.AddrPort
	Length   time.Duration
	Calls    int // ends the spell sooner, if set
	InFlight int
	Rate     float64
	// First is the number of the first call, for a width that repeats none.
	First  int
	Kind   kind
	WarmUp bool
}

// report is the generator's answer.
type report struct {
	Calls        int
	Elapsed      time.Duration
	P99, Longest time.Duration
}

// generate runs a spell, given in JSON, and writes its report.
func generate(ctx context.Context, order string, out io.Writer) error {
	var s spell
	if err := json.Unmarshal([]byte(order), &s); err != nil {
		return fmt.Errorf("spell: %w", err)
	}
	w := widthNamed(s.Width)
	if w.id == "" {
		return fmt.Errorf("no width is named %q", s.Width)
	}
	if !w.fresh {
		s.First = 0
	} else if s.Calls == 0 {
		s.Calls = w.keys
	}
	requests := make([][]byte, min(w.keys, cmp.Or(s.Calls, w.keys)))
	for key := range requests {
		requests[key] = w.request(s.First + key)
	}
	var last load.Reply
	job := load.Job{
		Method: w.method, Duration: s.Length, Calls: s.Calls,
		Message: func(i int) []byte { return requests[i%len(requests)] },
		Each:    func(_ int, r load.Reply) { last = r },
	}
	for _, addr := range s.Addrs {
		if w.door != grpcDoor {
			client := &load.HTTP{Addr: addr.String()}
			defer client.Close()
			job.HTTP = append(job.HTTP, client)
			continue
		}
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
	case !s.WarmUp && (result.Refused > 0) != w.refusals:
		return fmt.Errorf("%d calls were refused and %d allowed, which is not this width", result.Refused, result.Allowed)
	// A call that matches no rule is allowed too, and costs less. A rival may not say which it was.
	case s.Kind == rivalKind && w.door == grpcDoor && w.rivals > 0 && !refusesTooMuch(job.Conns[0], w.rivals),
		s.Kind == nodeKind && !bytes.Contains(last.Body, []byte(limitHeader)) && last.Header.Get(limitHeader) == "":
		return errors.New("the calls met no limit")
	}
	return json.NewEncoder(out).Encode(report{Calls: result.Allowed + result.Refused, Elapsed: result.Elapsed, P99: result.Quantile(0.99), Longest: result.Quantile(1)})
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

func refusesTooMuch(conn *load.Conn, limit int) bool {
	tooMuch := load.Request("bench", []load.Descriptor{entry("client", "probe")}, uint32(limit+1))
	conn.Call(tooMuch, load.DefaultTimeout) // A service that caches counts may admit the first.
	return conn.Call(tooMuch, load.DefaultTimeout).Over()
}
