package replay

import (
	"container/heap"
	"slices"
	"strings"

	"extauthz/internal/counter"
	"extauthz/internal/limiter"
	"extauthz/internal/meter"
	"extauthz/internal/rules"
	"extauthz/internal/source"
)

// tableBytes bounds the counts, as a node does by default.
const tableBytes = 1 << 30

// A player stands in for Envoy before one node that runs alone.
type player struct {
	tally
	// layout has the slots of the batch in hand.
	layout  layout
	limiter *limiter.Limiter
	call    limiter.Call
	now     meter.Time

	ends ends
	// inFlight is the bytes in ends.
	inFlight int
	// charges is set if some limit takes its cost from the response.
	charges    bool
	untilSweep int64

	// These belong to the request in hand.
	cells   []cell
	entries []rules.Entry
	list    []byte
	listed  string
	// beneath has the slots of the keys beneath each rule, by its Index plus one.
	beneath [][]int
}

func newPlayer(set *rules.Set, domain *rules.Domain, l layout, options Options) *player {
	p := &player{
		tally: newTally(set, domain, options, len(l.slots)), layout: l, cells: make([]cell, len(l.slots)),
		limiter: limiter.New(counter.New(counter.Options{MaxBytes: tableBytes}), set, limiter.Options{}),
		charges: slices.ContainsFunc(domain.Costs(), func(o rules.Origin) bool { return o.Part == rules.FromResponseHeader }),
	}
	p.call.Request.Domain = domain.Name
	if len(domain.Sources()) == 0 {
		p.beneath = make([][]int, len(set.Rules())+1)
	}
	return p
}

func (p *player) play(b batch) {
	p.layout.slots = b.slots
	for i := range b.requests {
		p.decide(&b.requests[i])
	}
}

func (p *player) decide(r *request) {
	if r.start < p.now {
		// To count it now would pile up calls that were apart, and refuse them falsely.
		p.totals.OutOfOrder++
		return
	}
	p.finishUntil(r.start)
	p.now = r.start
	p.describe(r, false)
	v := p.settle()
	p.record(r, v)
	p.noteMissing(r, v.Missing, false)
	if !v.Refused && (len(v.Lease) > 0 || p.charges) {
		if len(v.Lease) > 0 && r.duration < 0 {
			p.lack(durationSlot, r)
		}
		e := end{at: r.start.Add(v.Delay + max(r.duration, 0)), request: *r, lease: string(v.Lease)}
		p.inFlight += e.size()
		p.ends.push(e)
	}
	if p.untilSweep--; p.untilSweep < 0 {
		// A sweep visits a hundredth of the keys, so this is at most one visit for two requests.
		for more := true; more; {
			more = p.limiter.Table().Sweep(p.now)
		}
		p.untilSweep = 256 + p.limiter.Table().Stats().Keys/50
	}
}

// finishUntil ends the requests that are over by then, and more if too many are in flight.
func (p *player) finishUntil(then meter.Time) {
	for len(p.ends) > 0 && (p.ends[0].at <= then || p.inFlight > maxHeld) {
		e := p.ends.pop()
		p.inFlight -= e.size()
		p.now = min(e.at, then)
		p.finish(&e)
	}
}

// finish does what Envoy does when a stream ends.
func (p *player) finish(e *end) {
	sent := &p.call.Request.Descriptors
	if *sent, p.entries = (*sent)[:0], p.entries[:0]; p.charges {
		p.describe(&e.request, true)
	}
	if e.lease != "" {
		p.send(rules.Entry{Key: source.ReleaseKey, Value: e.lease})
	}
	p.noteMissing(&e.request, p.settle().Missing, true)
}

func (p *player) settle() *limiter.Verdict {
	p.limiter.Prepare(p.now, &p.call)
	p.limiter.Release(p.now, &p.call)
	p.limiter.Try(p.now, &p.call, limiter.Basis{Due: true, Late: true})
	return &p.call.Verdict
}

func (p *player) noteMissing(r *request, inputs []string, done bool) {
	for _, input := range inputs {
		if done == strings.HasPrefix(input, source.ResponseHeader) {
			p.lack(slices.IndexFunc(p.layout.slots, func(s slot) bool { return s.name == input }), r)
		}
	}
}

// describe sets the call's descriptors to those that a proxy sends for a request.
func (p *player) describe(r *request, done bool) {
	p.layout.unpack(r, p.cells)
	p.call.Request.Descriptors, p.entries = p.call.Request.Descriptors[:0], p.entries[:0]
	if p.beneath != nil {
		var trail [limiter.MaxEntries]rules.Entry
		p.walk(r, nil, trail[:0])
		return
	}
	p.entries, p.list = append(p.entries, rules.Entry{Key: source.RequestKey}), p.list[:0]
	if done {
		p.entries = append(p.entries, rules.Entry{Key: source.DoneKey})
	}
	for i := firstInput; i < len(p.cells); i++ {
		if name := p.layout.slots[i].name; p.cells[i].present {
			p.list = append(append(p.list, name...), ',')
			p.entries = append(p.entries, rules.Entry{Key: name, Value: p.cells[i].value})
		}
	}
	if string(p.list) != p.listed {
		p.listed = string(p.list)
	}
	p.entries[0].Value = p.listed
	p.call.Request.Descriptors = append(p.call.Request.Descriptors, limiter.Descriptor{Entries: p.entries})
}

func (p *player) send(entries ...rules.Entry) {
	first := len(p.entries)
	p.entries = append(p.entries, entries...)
	p.call.Request.Descriptors = append(p.call.Request.Descriptors, limiter.Descriptor{Entries: p.entries[first:]})
}

// walk sends a descriptor for each sequence of a line's fields that leads to a limit,
// in a domain without sources. Like Envoy's actions, it sends none for an empty field,
// unless a rule is for just that.
func (p *player) walk(r *request, parent *rules.Rule, trail []rules.Entry) {
	for _, i := range p.slotsBeneath(parent) {
		if !p.cells[i].present {
			p.lack(i, r)
			continue
		}
		entry := rules.Entry{Key: p.layout.slots[i].name, Value: p.cells[i].value}
		if rule := p.domain.Child(parent, entry); rule != nil && (entry.Value != "" || rule.Absent) {
			next := append(trail, entry)
			if len(rule.Limits) > 0 || rule.Unlimited {
				p.send(next...)
			}
			p.walk(r, rule, next)
		}
	}
}

func (p *player) slotsBeneath(parent *rules.Rule) []int {
	slots := &p.beneath[0]
	if parent != nil {
		slots = &p.beneath[parent.Index+1]
	}
	if *slots == nil {
		*slots = []int{}
		for _, key := range p.domain.KeysBeneath(parent) {
			named := p.layout.targets[fold(key)]
			at := slices.IndexFunc(named, func(t target) bool { return p.layout.slots[t.slot].name == key })
			*slots = append(*slots, named[at].slot)
		}
	}
	return *slots
}

// An end is the moment that an admitted request frees its slots and has its cost.
type end struct {
	at      meter.Time
	request request
	lease   string
}

func (e *end) size() int { return 128 + len(e.request.values) + len(e.lease) }

// ends is a heap with the earliest first. push and pop spare it an allocation for each.
type ends []end

func (h ends) Len() int           { return len(h) }
func (h ends) Less(i, j int) bool { return h[i].at < h[j].at }
func (h ends) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (ends) Push(any)             {}
func (h *ends) Pop() any          { *h = (*h)[:len(*h)-1]; return nil }

func (h *ends) push(e end) {
	*h = append(*h, e)
	heap.Fix(h, len(*h)-1)
}

func (h *ends) pop() end {
	first := (*h)[0]
	heap.Pop(h)
	return first
}
