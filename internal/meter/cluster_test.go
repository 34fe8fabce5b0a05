package meter

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestMergingIsOrderFreeAndCountsOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		// Nothing drains or expires in the few seconds that this takes.
		limit := per(1000, Year, rapid.SampledFrom(rates).Draw(t, "algorithm"))
		nodes, now, spent := cluster(3, limit), start, uint64(0)
		var copies []*Count
		for range 30 {
			now = now.Add(drawGap(t, time.Second))
			n, cost := nodes[rapid.IntRange(0, 2).Draw(t, "node")], drawCost(t, 30)
			n.admit(now, cost)
			spent, copies = spent+cost, append(copies, n.snapshot())
			for _, peer := range nodes {
				peer.hear(now, copies[rapid.IntRange(0, len(copies)-1).Draw(t, "stale")])
				// Windows survive any loss. Buckets need each cell within the horizon.
				if limit.Algorithm.Drains() {
					peer.hear(now, n.snapshot())
				}
				if used := peer.used(now); used > spent {
					t.Fatalf("used %d of %d spent", used, spent)
				}
			}
		}
		for _, n := range nodes {
			copies = append(copies, n.snapshot(), n.snapshot())
		}
		joiner := alone(limit)
		joiner.view.Self = 9
		for _, n := range append(nodes, joiner) {
			for _, c := range rapid.Permutation(copies).Draw(t, "order") {
				n.hear(now, c)
			}
			if used := n.used(now); used != spent {
				t.Fatalf("node %d used %d, want %d", n.view.Self, used, spent)
			}
		}
	})
}

func TestBucketCellThatArrivesLateStillCounts(t *testing.T) {
	nodes := cluster(2, per(100, Hour, TokenBucket))
	a, b := nodes[0], nodes[1]
	b.admit(start, 30)
	a.admit(start.Add(time.Second), 5)
	a.admit(start.Add(2*time.Second), 5)
	now := start.Add(3 * time.Second)
	for range 2 {
		a.hear(now, b.snapshot())
		b.hear(now, a.snapshot())
		if x, y := a.used(now), b.used(now); x != y || x < 30 || x > 40 {
			t.Errorf("used %d and %d, want them equal, from 30 to 40", x, y)
		}
	}
}

func TestMarkOnItsWayUndoesNoRefund(t *testing.T) {
	n := alone(per(100, Hour, TokenBucket))
	n.admit(start, 50)
	refunded := start.Add(time.Second)
	n.Refund(refunded, &n.view, 20)
	n.used(refunded)
	stale := &Count{Limit: n.Limit, Mark: n.Mark}
	now := refunded.Add(horizon + time.Millisecond)
	if n.hear(now, stale); stale.Empty() || n.used(now) != 30 {
		t.Errorf("used %d after %+v, want 30", n.used(now), stale.Mark)
	}
}

// round makes all spending known and confirmed everywhere.
func round(now Time, nodes []*node) {
	for _, n := range nodes {
		nodes[0].hear(now, n.snapshot())
	}
	outcome := nodes[0].snapshot()
	for _, n := range nodes {
		n.hear(now, outcome)
		n.Confirm(&n.view, outcome.Cells)
	}
}

func TestSharesTogetherFit(t *testing.T) {
	for _, algorithm := range rates {
		t.Run(algorithm.String(), rapid.MakeCheck(func(t *rapid.T) {
			limit := drawLimit(t, algorithm)
			nodes, m, now := cluster(rapid.IntRange(2, 5).Draw(t, "nodes"), limit), model{limit: limit}, start
			pick := rapid.IntRange(0, len(nodes)-1)
			told := now
			for range 60 {
				gap := drawGap(t, limit.Period.Duration()/4)
				// Buckets rely on announcements, which confirm nothing, within the horizon.
				if algorithm.Drains() && now.Add(gap).Sub(told) >= horizon-bucketCell {
					for i := range len(nodes) * len(nodes) {
						nodes[i/len(nodes)].hear(now, nodes[i%len(nodes)].snapshot())
					}
					told = now.Add(gap)
				}
				now = now.Add(gap)
				n := nodes[pick.Draw(t, "node")]
				room := n.room(now).Share
				switch rapid.IntRange(0, 5).Draw(t, "step") {
				case 4:
					n.hear(now, nodes[pick.Draw(t, "from")].snapshot())
					room = 0
				case 5:
					round(now, nodes)
					room = n.room(now).Total
				}
				if room > 0 {
					asked, cost := room > n.room(now).Share, room+1-drawCost(t, room)
					n.Spend(now, &n.view, cost)
					if m.hits = append(m.hits, hit{now, cost}); asked {
						round(now, nodes)
					}
				}
				total, _ := m.used(now)
				for _, n := range nodes {
					r := n.room(now)
					if total += float64(r.Share); r.Share > r.Late || r.Late > r.Total {
						t.Fatalf("%+v is out of order", r)
					}
				}
				if total > float64(limit.Capacity())+rounding {
					t.Fatalf("spending and shares come to %v of %d", total, limit.Capacity())
				}
			}
		}))
	}
}

func TestLateIsTheShareRoundedUp(t *testing.T) {
	for _, algorithm := range rates {
		n, admitted := cluster(3, per(100, Hour, algorithm))[0], 0
		for ; admitted < 100 && n.room(start).Late > 0; admitted++ {
			n.Spend(start, &n.view, 1)
		}
		if admitted != 34 {
			t.Errorf("%v: admitted %d, want 34", algorithm, admitted)
		}
	}
}

func TestIsolatedNodesSplitWhatIsLeft(t *testing.T) {
	for _, algorithm := range rates {
		for _, before := range []uint64{0, 600} {
			nodes := cluster(3, per(1000, Month, algorithm))
			if before > 0 {
				nodes[0].admit(start, before)
			}
			round(start, nodes)
			cut, total := start.Add(time.Minute), before
			for _, n := range nodes {
				// The first calls come before the node notices.
				n.admit(cut+1, 10)
				n.view.Nodes, n.view.Cut = 1, cut
				total += 10 + n.exhaust(cut.Add(time.Second)) + n.exhaust(cut.Add(time.Minute))
			}
			if total < 1000 || total > 1003 {
				t.Errorf("%v, %d spent before: admitted %d, want 1000 to 1003", algorithm, before, total)
			}
		}
	}
}

func TestLeasesFollowTheirModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		nodes, now := cluster(3, per(100, Minute, Concurrent)), start
		var granted, open []Lease
		for range 60 {
			now = now.Add(drawGap(t, time.Minute))
			open = slices.DeleteFunc(open, func(l Lease) bool { return now.Sub(l.Granted) >= time.Minute })
			n := nodes[rapid.IntRange(0, 2).Draw(t, "node")]
			n.Advance(now, &n.view)
			if len(granted) == 0 || rapid.Bool().Draw(t, "take") {
				lease := n.Take(now, &n.view)
				granted, open = append(granted, lease), append(open, lease)
			} else {
				// It may be a repeat, have lapsed, or be ahead of the news of its grant.
				lease := rapid.SampledFrom(granted).Draw(t, "release")
				n.Release(now, lease)
				open = slices.DeleteFunc(open, func(l Lease) bool { return l == lease })
			}
			if rapid.Bool().Draw(t, "gossip") {
				round(now, nodes)
				if used := n.used(now); used != uint64(len(open)) {
					t.Fatalf("%d slots taken, want %d", used, len(open))
				}
			}
		}
	})
}

func TestLeasesReuseTheirCells(t *testing.T) {
	n := alone(per(4, Minute, Concurrent))
	for i := range Time(1000) {
		lease := n.Take(start+i, &n.view)
		if !n.Release(start+i, lease) || n.Release(start+i, lease) || len(n.Cells) != 1 {
			t.Fatalf("turn %d: want one release and one cell, have %+v", i, n.Cells)
		}
	}
}
