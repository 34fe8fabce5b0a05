package stats

import (
	"hash/maphash"
	"maps"
	"math/bits"
	"sync"
	"time"

	"extauthz/internal/rules"
)

// idleAfter is how long an unchanged series keeps its place in a pool.
const idleAfter = time.Hour

// A pool is a bounded set of series that callers name. It finds them by a hash
// of the callers' text, which it therefore need not copy or keep.
type pool struct {
	size     int
	seed     maphash.Seed
	overflow *series

	mu     sync.RWMutex
	hashed map[uint64]*series
	// named includes the overflow series. Texts that make the same labels share
	// a series, since Prometheus rejects a scrape that has one twice.
	named map[Labels]*series
}

func (p *pool) init(size int, overflow Labels) {
	p.size, p.seed, p.overflow = size, maphash.MakeSeed(), &series{labels: overflow}
	p.hashed, p.named = map[uint64]*series{}, map[Labels]*series{overflow: p.overflow}
}

// hash adds text to the hash h, which starts as zero.
func (p *pool) hash(h uint64, text string) uint64 {
	const golden = 0x9e3779b97f4a7c15
	return bits.RotateLeft64(h*golden, 31) ^ maphash.String(p.seed, text)
}

// hashKeys tells kinds of descriptor apart, whatever their values.
func (p *pool) hashKeys(domain *rules.Domain, entries []rules.Entry) uint64 {
	hash := p.hash(0, domain.Name)
	for _, entry := range entries {
		hash = p.hash(hash, entry.Key)
	}
	return hash
}

// find returns the series of a hash. It calls create only if there is room.
func (p *pool) find(hash uint64, create func() *series) *series {
	p.mu.RLock()
	s, full := p.hashed[hash], len(p.hashed) >= p.size
	p.mu.RUnlock()
	if s != nil {
		return s
	}
	if full {
		return p.overflow
	}

	s = create()
	p.mu.Lock()
	defer p.mu.Unlock()
	if same := p.named[s.labels]; same != nil {
		s = same
	} else if len(p.hashed) >= p.size {
		s = p.overflow
	}
	if len(p.hashed) < p.size {
		p.hashed[hash], p.named[s.labels] = s, s
	}
	return s
}

// retain drops the series that keep refuses. keep runs under the lock.
func (p *pool) retain(keep func(*series) bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	before := len(p.named)
	maps.DeleteFunc(p.named, func(_ Labels, s *series) bool { return !keep(s) && s != p.overflow })
	if len(p.named) < before {
		maps.DeleteFunc(p.hashed, func(_ uint64, s *series) bool { return p.named[s.labels] == nil })
	}
}

func (p *pool) snapshot(now time.Time) []Series {
	all := make([]Series, 0, p.size+1)
	p.retain(func(s *series) bool {
		current := s.snapshot()
		if current.Counts != s.seen || s.seenSince.IsZero() {
			s.seen, s.seenSince = current.Counts, now
		}
		if current.Counts != (Counts{}) {
			all = append(all, current)
		}
		return now.Sub(s.seenSince) < idleAfter
	})
	return all
}
