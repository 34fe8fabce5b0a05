package chaos

import (
	"context"
	"fmt"
	"strings"

	"extauthz/tools/load"
)

func (t *Trial) perMinute(limit int) (string, error) {
	return t.Rules(fmt.Sprintf("- {key: k, rate_limit: {unit: minute, requests_per_unit: %d}}", limit))
}

// inTurn sends each call when the one before is answered.
func inTurn(conn *load.Conn, count int) Calls {
	calls := make(Calls, count)
	for i := range calls {
		calls[i] = conn.Call(Hit("k", "v"), Deadline)
	}
	return calls
}

func (calls Calls) verdicts() string {
	var words []string
	for _, r := range calls {
		switch {
		case r.Err != nil:
			words = append(words, "error")
		case r.Over():
			words = append(words, "OVER")
		default:
			words = append(words, "OK")
		}
	}
	return strings.Join(words, ", ")
}

// struck returns connections to a cluster on which the fault has just begun.
func (t *Trial) struck(ctx context.Context, setUp stager, perMinute int) ([]*load.Conn, error) {
	rules, err := t.perMinute(perMinute)
	if err != nil {
		return nil, err
	}
	s, err := setUp(ctx, t, rules)
	if err != nil {
		return nil, err
	}
	conns, err := t.Dial(s.Nodes...)
	if err != nil {
		return nil, err
	}
	return conns, s.strike()
}

func frozenOneNode(ctx context.Context, t *Trial) error {
	conns, err := t.struck(ctx, natsFrozen, 100)
	if err != nil {
		return err
	}
	calls := Send(ctx, conns[:1], 200, 1000, Always(Hit("k", "v")))
	if t.Notef("%d OK", calls.Admitted()); calls.Admitted() > 100 || calls.Admitted() < 100/3 {
		t.Missf("want from a node's share to 100 OK")
	}
	t.NoneFailed(calls)
	return nil
}

func slowOneNode(ctx context.Context, t *Trial) error {
	conns, err := t.struck(ctx, natsSlow, 5)
	if err != nil {
		return err
	}
	calls := inTurn(conns[0], 6)
	if t.Notef("%s", calls.verdicts()); calls[0].Over() || admitted(calls[5]) {
		t.Missf("want the first admitted and the sixth refused")
	}
	t.NoneFailed(calls)
	return nil
}
