package chaos

import (
	"errors"
	"testing"
	"time"

	"extauthz/tools/load"
)

var epoch = time.Unix(1000, 0)

func ms(n int) time.Time { return epoch.Add(time.Duration(n) * time.Millisecond) }

func reply(sent, received int) load.Reply { return load.Reply{Sent: ms(sent), Received: ms(received)} }

// stalledTrial has a control that was held up from 1,000 to 1,030 ms.
func stalledTrial() *Trial {
	return &Trial{control: &control{delays: []span{{ms(1000), ms(1030)}}, answered: ms(60000)}}
}

func TestOnlyAStallExcusesAFailedCall(t *testing.T) {
	broken := reply(1000, 1001)
	broken.Err = errors.New("connection closed")
	for name, c := range map[string]struct {
		calls           Calls
		misses, excused int
	}{
		"in time":                  {Calls{reply(0, 20)}, 0, 0},
		"late":                     {Calls{reply(0, 21)}, 1, 0},
		"late in a stall":          {Calls{reply(1000, 1031)}, 1, 1},
		"late in a stall and out":  {Calls{reply(1000, 1031), reply(2000, 2021)}, 1, 0},
		"a quick error in a stall": {Calls{broken}, 1, 0},
	} {
		trial := stalledTrial()
		trial.NoneFailed(c.calls)
		if len(trial.result.Misses) != c.misses || trial.excused != c.excused {
			t.Errorf("%s: misses %q with %d excused, want %d with %d", name, trial.result.Misses, trial.excused, c.misses, c.excused)
		}
	}
}

func TestAStallExcusesOnlyItsOwnLength(t *testing.T) {
	for took, excused := range map[int]int{3020: 1, 3040: 0} {
		trial := stalledTrial()
		trial.within("agreed", span{ms(0), ms(took)}, recoverWithin)
		if len(trial.result.Misses) != 1 || trial.excused != excused {
			t.Errorf("%d ms: misses %q with %d excused, want 1 with %d", took, trial.result.Misses, trial.excused, excused)
		}
	}
}

func TestMostWithinLeavesOutCallsThatMayBelongToAnotherWindow(t *testing.T) {
	calls := Calls{reply(0, 1), reply(500, 501), reply(900, 901), reply(990, 1600), reply(2000, 2001)}
	if got := calls.mostWithin(time.Second); got != 3 {
		t.Errorf("got %d, want 3", got)
	}
}
