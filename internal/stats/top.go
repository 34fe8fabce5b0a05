package stats

import (
	"math/rand/v2"
	"sync"
	"time"
)

// Recent is how far back a summary looks. Its oldest minute drops out whole.
const Recent = recentMinutes * time.Minute

const (
	recentMinutes = 5
	topSets       = 128
	setSlots      = 8
	// stripes is how many sets one item spreads over, so that even it has no single lock.
	stripes = 4
	// resampleAfter spares a busy item the copying of its example.
	resampleAfter = time.Second
)

// A top finds the most frequent items in fixed memory, by the Space-Saving
// algorithm on small sets. A newcomer takes the lightest slot of its set and
// inherits that weight, so a flood of rare items displaces only its like. An
// item's count starts when it gets a slot, so it may be low and is never high.
type top struct{ sets [topSets]topSet }

type topSet struct {
	mu     sync.Mutex
	minute int64
	slots  [setSlots]slot
}

type slot struct {
	hash             uint64
	inherited, count uint64
	minutes          [recentMinutes]uint64 // count by minute, latest first
	last, sampled    time.Time
	example          example
}

// add counts an item. It calls fill, under a lock, when the item needs an example.
func (t *top) add(now time.Time, hash uint64, fill func(*example)) {
	set := &t.sets[(hash+rand.Uint64N(stripes))%topSets]
	set.mu.Lock()
	defer set.mu.Unlock()
	set.age(now)
	s := set.claim(hash)
	if s.count == 0 || now.Sub(s.sampled).Abs() >= resampleAfter {
		s.sampled = now
		fill(&s.example)
	}
	s.count++
	s.minutes[0]++
	s.last = now
}

func (set *topSet) claim(hash uint64) *slot {
	lightest := &set.slots[0]
	for i := range set.slots {
		s := &set.slots[i]
		if s.hash == hash {
			return s
		}
		if s.weight() < lightest.weight() {
			lightest = s
		}
	}
	*lightest = slot{hash: hash, inherited: lightest.weight(), example: lightest.example}
	return lightest
}

func (s *slot) weight() uint64 { return s.inherited + s.count }

func (set *topSet) age(now time.Time) {
	minute := now.Unix() / 60
	passed := minute - set.minute
	// Calls are recorded a little out of order. A longer way back is a step of the clock.
	if passed == 0 || passed == -1 {
		return
	}
	set.minute = minute
	for range min(passed, recentMinutes) {
		for i := range set.slots {
			s := &set.slots[i]
			s.count -= s.minutes[recentMinutes-1]
			copy(s.minutes[1:], s.minutes[:])
			s.minutes[0], s.inherited = 0, 0
		}
	}
}

// each calls visit, under a lock, with every slot in use. An item may have several.
func (t *top) each(now time.Time, visit func(*slot)) {
	for i := range t.sets {
		set := &t.sets[i]
		set.mu.Lock()
		set.age(now)
		for j := range set.slots {
			if s := &set.slots[j]; s.count > 0 {
				visit(s)
			}
		}
		set.mu.Unlock()
	}
}
