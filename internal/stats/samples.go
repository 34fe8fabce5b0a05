package stats

import (
	"cmp"
	"hash/maphash"
	"maps"
	"slices"
	"time"

	"extauthz/internal/counter"
	"extauthz/internal/limiter"
	"extauthz/internal/rules"
)

// An example keeps this much of one key or value, and of all of them.
const maxExamplePiece, maxExampleText = 256, 1024

// MaxCounts is the most counts that a Sample names.
const MaxCounts = 64

// Sample is a descriptor that came often within the Recent time.
type Sample struct {
	// Labels has the domain, and for a refused client the rule.
	Labels
	// Entries is the latest example, as its caller sent it unless it was long.
	// It must stay on this node.
	Entries []rules.Entry
	// Keys names a refused client's counts.
	Keys  []counter.Key
	Count uint64
	Last  time.Time
}

// An example is a descriptor in memory that is used again for the next.
type example struct {
	labels Labels
	text   []byte
	ends   []uint16 // of each key and each value
	keys   []counter.Key
}

func (e *example) set(labels Labels, entries []rules.Entry) {
	e.labels, e.text, e.ends, e.keys = labels, e.text[:0], e.ends[:0], e.keys[:0]
	for _, entry := range entries {
		e.append(entry.Key)
		e.append(entry.Value)
	}
}

func (e *example) append(text string) {
	room := min(maxExamplePiece, max(maxExampleText-len(e.text), 0))
	if e.text = append(e.text, text[:min(len(text), room)]...); len(text) > room {
		e.text = append(e.text, "..."...)
	}
	e.ends = append(e.ends, uint16(len(e.text)))
}

func (e *example) sample() Sample {
	s := Sample{Labels: e.labels, Keys: slices.Clone(e.keys)}
	text, start := string(e.text), uint16(0)
	for pair := range slices.Chunk(e.ends, 2) {
		s.Entries = append(s.Entries, rules.Entry{Key: text[start:pair[0]], Value: text[pair[0]:pair[1]]})
		start = pair[1]
	}
	return s
}

// recordRefused goes by counts, so a group or a shared threshold is one client.
func (r *Recorder) recordRefused(now time.Time, call *limiter.Call, descriptor int, of *series) {
	var hash uint64
	for key := range call.Counts(descriptor) {
		hash += maphash.Comparable(r.seed, key)
	}
	r.refused.add(now, hash, func(e *example) {
		e.set(of.labels, call.Verdict.Descriptors[descriptor].Entries)
		for key := range call.Counts(descriptor) {
			if len(e.keys) < MaxCounts {
				e.keys = append(e.keys, key)
			}
		}
	})
}

func (r *Recorder) recordUnmatched(now time.Time, domain *rules.Domain, entries []rules.Entry) {
	r.unmatched.Add(1)
	r.strays.add(now, r.overrides.hashKeys(domain, entries), func(e *example) { e.set(Labels{Domain: domain.Name}, entries) })
}

// Refused returns up to n of the most refused clients, the most first.
func (r *Recorder) Refused(now time.Time, n int) []Sample { return r.refused.samples(now, n) }

// Unmatched returns up to n kinds of descriptor that met no limit, by domain and
// keys, the most frequent first. Their Domain is as the rules spell it.
func (r *Recorder) Unmatched(now time.Time, n int) []Sample { return r.strays.samples(now, n) }

// Forget takes the clients that have any of these counts off the Refused list.
func (r *Recorder) Forget(now time.Time, keys []counter.Key) {
	gone := make(map[counter.Key]bool, len(keys))
	for _, key := range keys {
		gone[key] = true
	}
	r.refused.each(now, func(s *slot) {
		if slices.ContainsFunc(s.example.keys, func(key counter.Key) bool { return gone[key] }) {
			*s = slot{}
		}
	})
}

func (t *top) samples(now time.Time, n int) []Sample {
	items := map[uint64]Sample{}
	t.each(now, func(s *slot) {
		item := items[s.hash]
		count := item.Count + s.count
		if s.last.After(item.Last) {
			item = s.example.sample()
			item.Last = s.last
		}
		item.Count = count
		items[s.hash] = item
	})
	all := slices.SortedFunc(maps.Values(items), func(a, b Sample) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), b.Last.Compare(a.Last))
	})
	return all[:min(n, len(all))]
}
