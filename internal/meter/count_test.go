package meter

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestCountFollowsItsModel(t *testing.T) {
	for _, algorithm := range rates {
		t.Run(algorithm.String(), rapid.MakeCheck(func(t *rapid.T) {
			limit := drawLimit(t, algorithm)
			n, m, now := alone(limit), model{limit: limit}, start
			for range 100 {
				now = now.Add(drawGap(t, limit.Period.Duration()))
				exact, most := m.used(now)
				if used := float64(n.used(now)); used < exact-rounding || used > most {
					t.Fatalf("used %v, want %v to %v", used, exact, most)
				}
				if backlog := n.Backlog(now, &n.view).Seconds() * float64(limit.Amount) / limit.Period.Duration().Seconds(); algorithm.Drains() && (backlog < exact-rounding || backlog > most) {
					t.Fatalf("a backlog of %v calls, want %v to %v", backlog, exact, most)
				}
				if cost := drawCost(t, limit.Capacity()); n.admit(now, cost) {
					m.hits = append(m.hits, hit{now, cost})
				}
			}
		}))
	}
}

func TestEvenPaceIsNeverRefused(t *testing.T) {
	for _, algorithm := range rates {
		for _, unit := range []Unit{Second, Minute} {
			for _, amount := range []uint64{1, 2, 5, 19, 20, 21, 64, 68, 100, 257, 600, 3000} {
				n := alone(per(amount, unit, algorithm))
				gap := n.Limit.Period.Duration() * 100 / 95 / time.Duration(amount)
				for i := range 3*amount + 3 {
					if !n.admit(start.Add(time.Duration(i)*gap), 1) {
						t.Fatalf("%+v: call %d refused", n.Limit, i)
					}
				}
			}
		}
	}
}

func TestWaitingGivesRoom(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		limit := drawLimit(t, rates...)
		n, now, most := alone(limit), start, limit.Capacity()
		if rapid.Bool().Draw(t, "minority") {
			n.view.Members, n.view.Cut, most = 3, start.Add(time.Second), (most+2)/3
		}
		for range 50 {
			now = now.Add(drawGap(t, limit.Period.Duration()))
			cost := drawCost(t, most)
			fits := n.room(now).Total >= cost
			wait, ok := n.Wait(now, &n.view, limit.Capacity(), cost)
			if !ok || fits != (wait == 0) {
				t.Fatalf("fits %v, but Wait = %v, %v", fits, wait, ok)
			}
			if now = now.Add(wait); !n.admit(now, cost) {
				t.Fatalf("refused after waiting %v", wait)
			}
		}
	})
}

func TestTimelines(t *testing.T) {
	type story func(n *node, want func(what string, got, want uint64))
	stories := map[string]story{
		"refunds stop at zero": func(n *node, want func(string, uint64, uint64)) {
			n.admit(start, 4)
			n.Refund(start, &n.view, 1)
			want("after a part", n.used(start), 3)
			n.Refund(start, &n.view, math.MaxUint64)
			want("after too much", n.exhaust(start), 10)
		},
		"a changed amount keeps the count": func(n *node, want func(string, uint64, uint64)) {
			n.admit(start, 8)
			now := start.Add(time.Second)
			for _, amount := range []uint64{20, 5, 0, 10} {
				n.Apply(now, &n.view, per(amount, Minute, n.Limit.Algorithm))
				want("room", n.room(now).Total, less(amount, 8))
			}
		},
		"the clock steps back": func(n *node, want func(string, uint64, uint64)) {
			n.admit(start, 6)
			back := n.exhaust(start.Add(-time.Second))
			want("in all", back+n.exhaust(start), 4)
			want("an hour back", n.exhaust(start.Add(-time.Hour)), 0)
			want("later", n.exhaust(start.Add(2*time.Minute)), 10)
		},
		"costs saturate": func(n *node, want func(string, uint64, uint64)) {
			now := start
			for _, cost := range []uint64{math.MaxUint64, math.MaxUint64, 11} {
				now = now.Add(2 * time.Second)
				n.Advance(now, &n.view)
				n.Spend(now, &n.view, cost)
				want("room", n.room(now).Total, 0)
			}
			wait, _ := n.Wait(now, &n.view, 10, 10)
			want("after waiting", n.room(now.Add(wait)).Total, 10)
		},
		"spending counts after a saturated refund": func(n *node, want func(string, uint64, uint64)) {
			n.Spend(start, &n.view, math.MaxUint64)
			n.Refund(start, &n.view, math.MaxUint64)
			n.admit(start, 7)
			n.Recount()
			want("used", n.used(start), 7)
		},
		"an amount of zero admits nothing": func(n *node, want func(string, uint64, uint64)) {
			n.Limit.Amount, n.Limit.Burst = 0, 5
			want("admitted", n.exhaust(start), 0)
		},
		"the longest period": func(n *node, want func(string, uint64, uint64)) {
			n.Limit.Period = Period{Count: 100, Unit: Year}
			want("at first", n.exhaust(start), 10)
			want("a year on", n.exhaust(start.Add(365*day)), 0)
			want("a period on", n.exhaust(start.Add(MaxPeriod)), 10)
		},
		"a copy of another period is ignored": func(n *node, want func(string, uint64, uint64)) {
			n.admit(start, 4)
			n.hear(start, &Count{Limit: per(9, Second, n.Limit.Algorithm), Cells: []Cell{{Born: start, Last: start, Node: 7, Spent: 1}}})
			want("room", n.room(start.Add(2*time.Second)).Total, 6)
		},
	}
	for name, tell := range stories {
		for _, algorithm := range rates {
			t.Run(name+"/"+algorithm.String(), func(t *testing.T) {
				tell(alone(per(10, Minute, algorithm)), func(what string, got, want uint64) {
					t.Helper()
					if got != want {
						t.Errorf("%s: got %d, want %d", what, got, want)
					}
				})
			})
		}
	}
}

func TestNoWaitHelpsACostPastTheCapacity(t *testing.T) {
	n := alone(per(10, Minute, SlidingWindow))
	if wait, ok := n.Wait(start, &n.view, 10, 11); ok {
		t.Errorf("Wait = %v, want never", wait)
	}
}

func TestBurstPastTheLongestDebtStillLimits(t *testing.T) {
	n := alone(Limit{Amount: 1, Period: Period{Count: 1, Unit: Year}, Algorithm: TokenBucket, Burst: 1000})
	if got := n.exhaust(start); got != 100 {
		t.Errorf("admitted %d, want 100", got)
	}
}

func TestFixedWindowsFollowTheCalendar(t *testing.T) {
	now := At(time.Date(2028, time.February, 9, 10, 20, 30, 0, time.UTC))
	for period, date := range map[Period]string{
		{15, Minute}: "2028-02-09 10:30:00", {1, Day}: "2028-02-10 00:00:00", {1, Week}: "2028-02-14 00:00:00",
		{1, Month}: "2028-03-01 00:00:00", {3, Month}: "2028-04-01 00:00:00", {1, Year}: "2029-01-01 00:00:00",
	} {
		end, err := time.Parse(time.DateTime, date)
		if err != nil {
			t.Fatal(err)
		}
		n := alone(Limit{Amount: 3, Period: period, Algorithm: FixedWindow})
		if got := [3]uint64{n.exhaust(now), n.exhaust(At(end) - 1), n.exhaust(At(end))}; got != [3]uint64{3, 0, 3} {
			t.Errorf("%v: admitted %v now, just before %s and then", period, got, date)
		}
	}
}

func TestLoneBucketKeepsFewCellsThroughRefunds(t *testing.T) {
	n := alone(per(10000, Hour, TokenBucket))
	for i := range Time(1000) {
		n.admit(start+i*10, 3)
		n.Refund(start+i*10, &n.view, 1)
	}
	if used := n.used(start + 10000); used != 2000 || len(n.Cells) > loneCells {
		t.Errorf("used %d in %d cells, want 2000 in at most %d", used, len(n.Cells), loneCells)
	}
}

func TestHotKeyKeepsFewCells(t *testing.T) {
	for algorithm, most := range map[Algorithm]int{SlidingWindow: slots + 2, FixedWindow: 1, TokenBucket: bucketSlots, LeakyBucket: int(horizon/queueSlot) + 1} {
		n := cluster(2, per(10000, Second, algorithm))[0]
		for i := range 10000 {
			if n.admit(start.Add(time.Duration(i)*200*time.Microsecond), 1); len(n.Cells) > most {
				t.Fatalf("%v: %d cells, want at most %d", algorithm, len(n.Cells), most)
			}
		}
	}
}

// The short cuts for long lists of cells must find what a look at every cell would.
func TestBusyKeyMatchesAFullScan(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		limit := drawLimit(t, SlidingWindow, FixedWindow, Concurrent)
		nodes, now := cluster(3, limit), start
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		for range 400 {
			now = now.Add(time.Duration(random.IntN(3)) * limit.Period.Duration() / 100)
			n := nodes[random.IntN(3)]
			live := slices.DeleteFunc(slices.Clone(n.Cells), func(cell Cell) bool { return n.expiry(&cell) <= now })
			want := Count{Limit: limit, Cells: live}
			want.Recount()
			if n.Advance(now, &n.view); !slices.Equal(n.Cells, live) || n.net != want.net || n.unconfirmed != want.unconfirmed {
				t.Fatalf("at %d: have %+v, want %+v", now, n.Count, want)
			}
			switch flag := []Flags{Dirty, Unsaved}[random.IntN(2)]; random.IntN(8) {
			case 0:
				n.Refund(now, &n.view, random.Uint64N(20))
			case 1, 2:
				n.hear(now, nodes[random.IntN(3)].snapshot())
			case 3:
				if n.Unflag(flag); slices.ContainsFunc(n.Cells, func(cell Cell) bool { return cell.Flags&flag != 0 }) {
					t.Fatalf("flag %d was missed in %+v", flag, n.Count)
				}
			default:
				n.Spend(now, &n.view, 1+random.Uint64N(3))
			}

		}
	})
}
