package counter

import (
	"time"

	"extauthz/internal/meter"
)

// holdFor is how long a hold lasts when no outcome lifts it. By then whatever
// its round spent has been announced, or its node has fallen silent.
const holdFor = 10 * time.Second

// hold stops this node from spending its share of a key while a peer decides.
type hold struct {
	ticket Ticket
	until  meter.Time
}

func (s *shard) held(now meter.Time, key *Key) bool {
	return len(s.holds) > 0 && s.holds[*key].until > now
}

func (s *shard) lift(key *Key, ticket Ticket) {
	if h, ok := s.holds[*key]; ok && !ticket.Before(h.ticket) {
		delete(s.holds, *key)
	}
}

// Hold holds a key for a peer's round, and in the same step appends the record
// that answers it, with the cells that keep accepts.
func (t *Table) Hold(now meter.Time, key Key, ticket Ticket, keep Filter, records []byte) []byte {
	s := t.shard(&key)
	s.mu.Lock()
	defer s.unlock()
	if s.holds == nil {
		s.holds = make(map[Key]hold)
	}
	if h := s.holds[key]; h.until > now && ticket.Before(h.ticket) {
		ticket = h.ticket
	}
	s.holds[key] = hold{ticket: ticket, until: now.Add(holdFor)}
	if e := s.find(&key); e != nil {
		records = new(chain).appendRecord(records, &key, t.current(now, s, e), keep)
	}
	return records
}

// Conclude ends this node's own round on a key, and appends the record for the
// round's outcome.
func (t *Table) Conclude(now meter.Time, key Key, ticket Ticket, records []byte) []byte {
	s := t.shard(&key)
	s.mu.Lock()
	defer s.unlock()
	s.lift(&key, ticket)
	if e := s.find(&key); e != nil {
		if count := t.current(now, s, e); !count.Empty() {
			count.Confirm(t.View(), count.Cells)
			t.store(s, e, count)
			return new(chain).appendRecord(records, &key, count, Everything)
		}
	}
	return appendBareRecord(records, &key)
}
