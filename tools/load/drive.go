package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"
)

// DefaultTimeout is a Job's timeout when it gives none.
const DefaultTimeout = 5 * time.Second

// Job says what a driver sends. Call i goes to Conns[i%len(Conns)], so a
// connection listed twice gets twice the calls.
type Job struct {
	Conns []*Conn
	// HTTP takes the place of Conns, for messages that are whole HTTP requests.
	HTTP []*HTTP
	// Method is the gRPC call, by default the rate-limit one.
	Method string
	// Message returns the request for call i. It may be called concurrently.
	Message func(i int) []byte
	// Duration bounds the sending, and is required. Calls in flight then finish.
	Duration time.Duration
	// Calls, if set, ends the job sooner.
	Calls int
	// Timeout is each call's, by default DefaultTimeout.
	Timeout time.Duration
	// Each, if set, sees every reply, one at a time. It must not block.
	Each func(i int, r Reply)
}

// Result counts a job's replies.
type Result struct {
	Allowed, Refused, Failed int
	// Err is the first failure, or the reason why the job could not run.
	Err     error
	Elapsed time.Duration
	// Latencies has one element for each answered call, shortest first.
	Latencies []time.Duration
}

// Quantile returns the latency that the share q of answered calls kept to, or
// zero if there were none.
func (r Result) Quantile(q float64) time.Duration {
	n := len(r.Latencies)
	if n == 0 {
		return 0
	}
	return r.Latencies[min(max(int(math.Ceil(q*float64(n))), 1), n)-1]
}

// Closed keeps inFlight calls going, each sent as another is answered. A call
// that fails is not replaced, so a dead server ends the job.
func Closed(ctx context.Context, job Job, inFlight int) Result {
	r, err := start(job, float64(inFlight))
	if err != nil {
		return Result{Err: err}
	}
	var next func(now time.Time)
	next = func(now time.Time) {
		if i, ok := r.claim(ctx, now); ok {
			r.send(i, now, next)
		}
	}
	for range inFlight {
		next(time.Now())
	}
	return r.wait()
}

// Paced sends perSecond calls a second, evenly, whatever the replies do.
// Latency runs from when a call was due, so that a stall cannot hide the calls
// that it held back.
func Paced(ctx context.Context, job Job, perSecond float64) Result {
	r, err := start(job, perSecond)
	if err != nil {
		return Result{Err: err}
	}
	alarm, err := newAlarm()
	if err != nil {
		return Result{Err: err}
	}
	defer alarm.close()
	for err == nil {
		due := r.began.Add(time.Duration(float64(r.claimed) / perSecond * float64(time.Second)))
		i, ok := r.claim(ctx, due)
		if !ok {
			break
		}
		if err = sleepUntil(ctx, alarm, due); err != nil {
			r.inFlight.Done()
		} else {
			r.send(i, due, nil)
		}
	}
	result := r.wait()
	result.Err = cmp.Or(result.Err, err)
	return result
}

func sleepUntil(ctx context.Context, a alarm, due time.Time) error {
	const longestNap = 50 * time.Millisecond // bounds how late ctx is noticed
	for left := time.Until(due); left > 0; left = time.Until(due) {
		if err := cmp.Or(a.sleep(min(left, longestNap)), ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}

// run is a Job under way.
type run struct {
	Job
	began    time.Time
	inFlight sync.WaitGroup

	mu      sync.Mutex
	claimed int
	result  Result
}

func start(job Job, intensity float64) (*run, error) {
	if len(job.Conns)+len(job.HTTP) == 0 || job.Message == nil || job.Duration <= 0 {
		return nil, errors.New("a job needs Conns, Message and Duration")
	}
	if intensity <= 0 {
		return nil, fmt.Errorf("a load of %v: want more than zero", intensity)
	}
	job.Timeout = cmp.Or(job.Timeout, DefaultTimeout)
	return &run{Job: job, began: time.Now()}, nil
}

// claim numbers a call to be sent at the given time, unless the job is over.
func (r *run) claim(ctx context.Context, at time.Time) (int, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if at.Sub(r.began) >= r.Duration || r.Calls > 0 && r.claimed >= r.Calls {
		return 0, false
	}
	if err := ctx.Err(); err != nil {
		r.result.Err = cmp.Or(r.result.Err, err)
		return 0, false
	}
	r.inFlight.Add(1)
	r.claimed++
	return r.claimed - 1, true
}

func (r *run) send(i int, due time.Time, answered func(time.Time)) {
	done := func(reply Reply) {
		defer r.inFlight.Done()
		r.record(i, due, reply)
		if answered != nil && reply.Err == nil {
			answered(reply.Received)
		}
	}
	if len(r.HTTP) > 0 {
		r.HTTP[i%len(r.HTTP)].Send(r.Message(i), r.Timeout, done)
	} else {
		r.Conns[i%len(r.Conns)].Send(cmp.Or(r.Method, Method), r.Message(i), r.Timeout, done)
	}
}

func (r *run) record(i int, due time.Time, reply Reply) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.Each != nil {
		r.Each(i, reply)
	}
	switch {
	case reply.Err != nil:
		r.result.Failed++
		r.result.Err = cmp.Or(r.result.Err, reply.Err)
		return
	case reply.Over():
		r.result.Refused++
	default:
		r.result.Allowed++
	}
	r.result.Latencies = append(r.result.Latencies, reply.Received.Sub(due))
}

func (r *run) wait() Result {
	r.inFlight.Wait()
	r.result.Elapsed = time.Since(r.began)
	slices.Sort(r.result.Latencies)
	return r.result
}
