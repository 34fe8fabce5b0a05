package chaos

import (
	"context"
	"fmt"
	"slices"
	"time"

	"extauthz/tools/load"
	"extauthz/tools/rig"
)

const (
	outageLimit = 100       // of "hourly" and "secondly", which are overloaded
	ledgerLimit = 1_000_000 // never reached, so that what remains shows every call
	// recoverWithin is the mark for agreeing after a heal, and for taking over a lost node's share.
	recoverWithin = 3 * time.Second
)

func (t *Trial) outageRules() (string, error) {
	return t.Rules(fmt.Sprintf(`
- {key: hourly, rate_limit: {unit: hour, requests_per_unit: %[1]d}}
- {key: secondly, rate_limit: {unit: second, requests_per_unit: %[1]d}}
- {key: ledger, rate_limit: {unit: hour, requests_per_unit: %[2]d}}`, outageLimit, ledgerLimit))
}

// A stage is a running cluster, and a fault that is ready to strike it.
type stage struct {
	*rig.Cluster
	// down is how many of the last nodes the fault takes out of service.
	down   int
	strike func() error
	heal   func() error // nil if the nodes must heal it themselves
}

type stager func(ctx context.Context, t *Trial, rules string) (stage, error)

// A sign is a metric whose sum over the nodes proves that a fault took effect.
type sign struct {
	metric  string
	labels  []string
	atLeast int
}

var late = sign{"extauthz_late_decisions_total", nil, 1}

func silent(peers int) sign { return sign{"extauthz_peers", []string{`state="silent"`}, peers} }

func (s sign) await(ctx context.Context, nodes []*rig.Node) error {
	if s.metric == "" {
		return nil
	}
	return rig.Poll(ctx, func(ctx context.Context) error {
		sum, err := (&rig.Cluster{Nodes: nodes}).Metric(ctx, s.metric, s.labels...)
		if err == nil && int(sum) < s.atLeast {
			err = fmt.Errorf("%s%v adds up to %v, want %d", s.metric, s.labels, sum, s.atLeast)
		}
		return err
	})
}

// An outage keeps a cluster under even overload while a fault strikes, lasts and heals.
type outage struct {
	stage stager
	lasts time.Duration
	shows sign
	// least and most bound what is admitted of a limit of outageLimit.
	least, most int
}

func (o outage) run(ctx context.Context, t *Trial) error {
	rules, err := t.outageRules()
	if err != nil {
		return err
	}
	s, err := o.stage(ctx, t, rules)
	if err != nil {
		return err
	}
	conns, err := t.Dial(s.Nodes...)
	if err != nil {
		return err
	}
	up := len(conns) - s.down
	// One ledger closes at the heal, so that agreement can be timed under load.
	untilHeal, throughout := Always(Hit("ledger", "until-heal")), Always(Hit("ledger", "throughout"))
	hourly := Always(Hit("hourly", "v"))
	began := time.Now()
	stopSecondly := t.Load(ctx, conns[:up], 3*outageLimit, Always(Hit("secondly", "v")))
	stopThroughout := t.Load(ctx, conns[:up], 100, throughout)
	ledger := Send(ctx, conns, 30, 100, untilHeal)
	if err := awaitLedger(ctx, conns, "until-heal", ledger); err != nil {
		return err
	}

	stopLedger := t.Load(ctx, conns[:up], 100, untilHeal)
	struck := time.Now()
	if err := s.strike(); err != nil {
		return err
	}
	stopHourly := t.Load(ctx, conns[:up], 4*outageLimit, hourly)
	if err := rig.Sleep(ctx, o.lasts); err != nil {
		return err
	}
	if err := o.shows.await(ctx, s.Nodes[:up]); err != nil {
		return err
	}
	during := stopHourly()
	ledger = append(ledger, stopLedger()...)

	healed := struck
	if s.heal != nil {
		healed = time.Now()
		if err := s.heal(); err != nil {
			return err
		}
	}
	if conns, err = t.Dial(s.Nodes...); err != nil {
		return err
	}
	stopHourly = t.Load(ctx, conns, 4*outageLimit, hourly)
	if err := t.agree(ctx, s.Cluster, conns, "until-heal", ledger, healed); err != nil {
		return err
	}
	// Another window shows what the heal itself lets through.
	if err := rig.Sleep(ctx, time.Second); err != nil {
		return err
	}
	after, secondly, whole := stopHourly(), stopSecondly(), stopThroughout()

	o.judge(t, span{began, time.Now()}, during, after, secondly)
	if s.down > 0 {
		t.wholeLimit(struck, during)
	}
	t.NoneFailed(slices.Concat(ledger, whole, during, after, secondly))
	if err := awaitLedger(ctx, conns, "until-heal", ledger); err != nil {
		return err
	}
	return awaitLedger(ctx, conns, "throughout", whole)
}

func (o outage) judge(t *Trial, run span, during, after, secondly Calls) {
	hourly, peak := during.Admitted()+after.Admitted(), secondly.mostWithin(time.Second)
	t.Notef("admitted %d + %d an hour and %d a second (mark %d)", during.Admitted(), after.Admitted(), peak, o.most)
	switch most := max(hourly, peak); {
	case most <= o.most:
	case o.most == outageLimit: // exactness holds only while peers answer in time
		t.MissUnlessStalledf(run.from, run.to, Stall, "admitted %d, want %d", most, o.most)
	default:
		t.Missf("admitted %d, want at most %d", most, o.most)
	}
	if least := min(during.Admitted(), peak); least < o.least {
		t.MissUnlessStalledf(run.from, run.to, Stall, "admitted only %d, want at least %d", least, o.least)
	}
}

// wholeLimit times the call that used up the limit.
func (t *Trial) wholeLimit(struck time.Time, calls Calls) {
	if admitted := calls.where(admitted); len(admitted) >= outageLimit {
		t.within("whole limit allowed", span{struck, admitted[outageLimit-1].Received}, recoverWithin)
	}
}

// agree times how long the nodes take to hear each other and show the same, true count.
func (t *Trial) agree(ctx context.Context, c *rig.Cluster, conns []*load.Conn, value string, ledger Calls, since time.Time) error {
	if err := c.AwaitMesh(ctx); err != nil {
		return err
	}
	if err := awaitLedger(ctx, conns, value, ledger); err != nil {
		return err
	}
	t.InTime("exact on every node", since, recoverWithin)
	return nil
}

// awaitLedger waits until every node has counted each admitted call once. A call
// that got an error, which is a miss already, may or may not have been counted.
func awaitLedger(ctx context.Context, conns []*load.Conn, value string, calls Calls) error {
	most := ledgerLimit - calls.Admitted()
	unknown := len(calls.where(func(r load.Reply) bool { return r.Err != nil }))
	return awaitBetween(ctx, conns, "ledger", value, most-unknown, most)
}

// mostWithin counts only the calls that were sent and admitted within one window,
// so that no delay can make two windows look like one.
func (calls Calls) mostWithin(window time.Duration) int {
	ok, most := calls.where(admitted), 0
	for _, first := range ok {
		inside := 0
		for _, r := range ok {
			if !r.Sent.Before(first.Sent) && r.Received.Sub(first.Sent) < window {
				inside++
			}
		}
		most = max(most, inside)
	}
	return most
}
