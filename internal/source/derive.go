package source

import (
	"slices"

	"extauthz/internal/rules"
	"extauthz/internal/spelling"
)

const (
	// maxValues bounds the distinct values of one source.
	maxValues = 1024
	// maxRepeatWork bounds the bytes that a call's repeated values make us match and
	// hash, with stepWork for each step. Combinations multiply even where they lead
	// to no limit, so a bound on descriptors is not enough.
	maxRepeatWork, stepWork = 16 << 20, 128
	// maxKept keeps one large call from pinning its memory.
	maxKept = 64 << 10
)

// Derived is what a raw descriptor yields.
type Derived struct {
	// Descriptors has one for each sequence of keys and values that leads to a rule
	// with a limit, or an unlimited one. An absent source has an empty value.
	Descriptors [][]rules.Entry
	// Missing lists the inputs that were needed and not listed. What lies at or
	// beneath their keys is left out of Descriptors.
	Missing []string
	Done    bool
}

// Deriver holds the memory of one call. Its zero value is ready, and it allocates
// nothing for usual requests once it has been used. What it returns lasts until Reset.
type Deriver struct {
	// These only grow within a call, so what points into them stays valid.
	text        spelling.Arena
	entries     []rules.Entry
	descriptors [][]rules.Entry
	values      []string
	repeatWork  int

	// These belong to the raw descriptor in hand.
	domain   *rules.Domain
	raw      []rules.Entry
	room     int
	readings []reading
	trail    []rules.Entry
	missing  []string
}

// A reading is a source's values in one request. It has none if an input is missing.
type reading struct {
	source *rules.Source
	values []string
}

// Reset begins another call.
func (d *Deriver) Reset() {
	if cap(d.text) > maxKept || cap(d.entries) > maxKept/32 || cap(d.values) > maxKept/16 {
		*d = Deriver{}
	}
	d.text, d.entries, d.descriptors, d.values = d.text[:0], d.entries[:0], d.descriptors[:0], d.values[:0]
	d.repeatWork = 0
}

// Derive expands a raw descriptor into at most limit others.
func (d *Deriver) Derive(domain *rules.Domain, raw []rules.Entry, limit int) (Derived, error) {
	d.domain, d.raw, d.room = domain, raw, limit
	d.readings, d.trail, d.missing = d.readings[:0], d.trail[:0], nil
	first := len(d.descriptors)
	if !d.walk(nil, false) {
		return Derived{}, ErrTooMany
	}
	return Derived{
		Descriptors: slices.Clip(d.descriptors[first:]),
		Missing:     d.missing,
		Done:        IsDone(raw),
	}, nil
}

// walk adds the descriptors beneath parent, and is false if there are too many.
// repeat is set when the trail has any but the first value of a source.
func (d *Deriver) walk(parent *rules.Rule, repeat bool) bool {
	for _, source := range d.domain.SourcesBeneath(parent) {
		values := d.read(source)
		if len(values) > maxValues {
			return false
		}
		for i, value := range values {
			if !d.step(parent, rules.Entry{Key: source.Key, Value: value}, repeat || i > 0) {
				return false
			}
		}
	}
	return true
}

func (d *Deriver) step(parent *rules.Rule, entry rules.Entry, repeat bool) bool {
	if repeat && !d.afford(entry) {
		return false
	}
	rule := d.domain.Child(parent, entry)
	if rule == nil {
		return true
	}
	d.trail = append(d.trail, entry)
	if len(rule.Limits) > 0 || rule.Unlimited {
		if d.room--; d.room < 0 || repeat && !d.afford(d.trail...) {
			return false
		}
		d.descriptors = append(d.descriptors, d.keep(d.trail))
	}
	ok := d.walk(rule, repeat)
	d.trail = d.trail[:len(d.trail)-1]
	return ok
}

func (d *Deriver) afford(entries ...rules.Entry) bool {
	for _, entry := range entries {
		d.repeatWork += stepWork + len(entry.Value)
	}
	return d.repeatWork <= maxRepeatWork
}

func (d *Deriver) keep(entries []rules.Entry) []rules.Entry {
	first := len(d.entries)
	d.entries = append(d.entries, entries...)
	return slices.Clip(d.entries[first:])
}

// read returns a source's values, and works them out only once for a request.
func (d *Deriver) read(source *rules.Source) []string {
	for _, r := range d.readings {
		if r.source == source {
			return r.values
		}
	}
	var values []string
	listed := d.require(inputOf(source.Origin))
	if (source.TrustedHops == 0 || d.require(forwardedFor)) && listed {
		values = d.collect(source)
	}
	d.readings = append(d.readings, reading{source, values})
	return values
}

// require reports whether an input is listed, and notes it if not.
func (d *Deriver) require(in input) bool {
	listed := in.listed(d.raw)
	if !listed && !slices.ContainsFunc(d.missing, in.is) {
		d.missing = append(d.missing, in.String())
	}
	return listed
}

// Normalize returns a descriptor that a proxy built, with the values of the keys
// that have a source in their normal form. It leaves entries as they are.
func (d *Deriver) Normalize(domain *rules.Domain, entries []rules.Entry) []rules.Entry {
	if len(domain.Sources()) == 0 {
		return entries
	}
	normal := d.keep(entries)
	for i, entry := range entries {
		if source := domain.Source(entry.Key); source != nil {
			normal[i].Value = source.Normalize(&d.text, entry.Value)
		}
	}
	return normal
}
