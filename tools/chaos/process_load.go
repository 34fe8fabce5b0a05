package chaos

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"extauthz/tools/load"
	"extauthz/tools/rig"
)

const keysPerCall = 100

// pourKeys spends 1 for each of count values of a key, from the number first on,
// as fast as the nodes take them.
func pourKeys(ctx context.Context, conns []*load.Conn, key string, first, count int) error {
	return pour(ctx, conns, count/keysPerCall, func(call int) []byte {
		descriptors := make([]load.Descriptor, keysPerCall)
		for i := range descriptors {
			descriptors[i] = load.Descriptor{{Key: key, Value: strconv.Itoa(first + call*keysPerCall + i)}}
		}
		return load.Request(Domain, descriptors, 1)
	})
}

// pour makes calls, which must all be admitted.
func pour(ctx context.Context, conns []*load.Conn, calls int, message func(i int) []byte) error {
	result := load.Closed(ctx, load.Job{Conns: conns, Message: message, Calls: calls, Duration: untilStopped}, len(conns))
	if result.Allowed != calls {
		return errors.Join(fmt.Errorf("%d of %d calls were admitted, and %d refused", result.Allowed, calls, result.Refused), result.Err)
	}
	return nil
}

const roomyRule = "- {key: client, rate_limit: {unit: hour, requests_per_unit: 1000000}}"

// amongClients spreads calls over that many values.
func amongClients(count int) func(int) []byte {
	return func(i int) []byte { return Hit("client", strconv.Itoa(i%count)) }
}

func joinLarge(ctx context.Context, t *Trial, bus rig.Bus) error {
	const keys, perSecond, readyMark, p99Mark = 1_000_000, 2000, 5 * time.Second, 5 * time.Millisecond
	c, conns, err := t.durableTrio(ctx, bus, roomyRule)
	if err != nil {
		return err
	}
	if err := pourKeys(ctx, conns, "client", 0, keys); err != nil {
		return err
	}
	for _, n := range c.Nodes {
		if err := errors.Join(n.AwaitMetric(ctx, keys, "extauthz_table_keys"), n.AwaitMetric(ctx, 0, "extauthz_catching_up")); err != nil {
			return err
		}
	}

	stop := t.Load(ctx, conns, perSecond, amongClients(keys))
	began := time.Now()
	joiner, err := c.AddDurable()
	if err != nil {
		return err
	}
	if err := joiner.AwaitReady(ctx); err != nil {
		return err
	}
	t.InTime("ready", began, readyMark)
	held, err := joiner.Metric(ctx, "extauthz_table_keys")
	if err != nil {
		return err
	}
	calls := stop()
	p99 := calls.Quantile(0.99)
	t.Notef("with %.0f keys; peers' p99 %s", held, Millis(p99))
	if held != keys {
		t.Missf("ready with %.0f keys, want %d", held, keys)
	}
	if p99 >= p99Mark { // The join itself can hold up the control, so that is no excuse.
		t.Missf("peers' p99 is %s, want under %v", Millis(p99), p99Mark)
	}
	t.NoneFailed(calls)
	return nil
}

func steady(ctx context.Context, t *Trial) error {
	const perSecond, seconds = 5000, 5
	c, conns, err := t.durableTrio(ctx, rig.External, roomyRule)
	if err != nil {
		return err
	}
	calls := Send(ctx, conns, perSecond*seconds, perSecond, amongClients(1000))
	t.NoneFailed(calls)
	t.Notef("p99 %s", Millis(calls.Quantile(0.99)))
	const bound = "0.00025"
	within, err := c.Metric(ctx, "extauthz_call_duration_seconds_bucket", `le="`+bound+`"`)
	if err != nil {
		return err
	}
	t.Notef("the nodes' histogram has %.1f%% within %s s", 100*within/float64(len(calls)), bound)
	if int(within) < len(calls)/2 {
		t.Missf("the histogram does not resolve the median: %.0f of %d calls are within %s s", within, len(calls), bound)
	}
	return nil
}
