package counter

import (
	"math"

	"extauthz/internal/meter"
)

// Forgive refunds all the spending that this node knows of on a key, and reports
// whether there was any. Peers hear of it as they would of any refund.
func (t *Table) Forgive(now meter.Time, key Key) bool {
	s := t.shard(&key)
	s.mu.Lock()
	limit, found := meter.Limit{}, false
	if e := s.find(&key); e != nil {
		limit, found = s.load(e, &s.scratch).Limit, true
	}
	s.unlock()
	if !found {
		return false
	}
	var x Txn
	x.Add(key, limit)
	t.Open(now, &x)
	defer t.Close(&x)
	// A key that has just expired may have fallen on an overflow counter, which is others' too.
	ref := &x.Refs[0]
	if ref.Changed = ref.Key == key && ref.Count.Used(now, x.View) > 0; ref.Changed {
		ref.Count.Refund(now, x.View, math.MaxUint64)
	}
	return ref.Changed
}
