// Package rules turns rule files into an immutable matcher, or into problems
// with their positions. It does no I/O.
//
// Matching goes level by level and never backtracks, so its cost depends on
// the descriptor and hardly on the number of rules. The price is that a
// branch, once chosen, hides the limits beneath its siblings.
package rules

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/structpb"

	"extauthz/internal/meter"
)

// Entry is one level of a descriptor. Both fields may hold any bytes.
type Entry struct{ Key, Value string }

// Set holds the rules of every domain. Neither it nor anything reached from it
// may be changed, which makes it safe for concurrent use.
type Set struct {
	byName  map[string]*Domain
	domains []*Domain
	rules   []*Rule
	loads   []*Load
	version string
	input   Checksum
}

// Domain returns the named domain, or nil.
func (s *Set) Domain(name string) *Domain { return s.byName[name] }

// Domains lists the domains in the order that the files first name them.
func (s *Set) Domains() []*Domain { return s.domains }

// Rules lists every rule, with or without a limit, parents first.
func (s *Set) Rules() []*Rule { return s.rules }

// Version is a short digest of the files' content. Their names play no part,
// so nodes that mount the same rules in different places agree on it.
func (s *Set) Version() string { return s.version }

// Input is the checksum of the files that s was parsed from.
func (s *Set) Input() Checksum { return s.input }

// Domain is a tree of rules.
type Domain struct {
	Name string

	top         level
	secrets     secrets
	sources     []*Source
	sourceByKey map[string]*Source
	costs       []Origin
	groups      map[Entry]string // by member
	groupList   []*group
}

// Rule is one node of a domain's tree.
type Rule struct {
	Domain *Domain
	Parent *Rule // nil at the top level
	Index  int   // position in Set.Rules

	Key string
	// At most one of these is set. With none, the rule is for any value.
	Value  string // may hold wildcards
	Absent bool
	CIDR   netip.Prefix
	Regex  string

	Shared         bool // all values that match here count as one
	ValueToMetric  bool // metrics show the caller's value at this level
	DetailedMetric bool // metrics show the caller's value at every level
	Shadow         bool // the limits count and report, but refuse nothing
	Quota          bool // a call is refused only when all of its quota rules are exceeded
	Unlimited      bool

	Limits []Limit // all must allow a call
	// Names and Replaces are set only on an unlimited rule, which has no Limits
	// to carry them.
	Names, Replaces []string
	Metadata        *structpb.Struct // nil when there is none

	File string
	Line int

	column   int
	pattern  string
	children level
}

// Limit is one limit of a rule. For concurrent, Amount is the slots and Period the lease.
type Limit struct {
	meter.Limit
	Name         string
	Replaces     []string  // names of the limits that this one cancels within a call
	ChargeBefore bool      // a descriptor's own hits_addend is a price, not work already done
	Adaptive     *Adaptive // nil for a limit that never shrinks

	PerMember   bool // members of a group are counted apart
	CountDenied bool // refused calls are charged too
	Forbids     bool // a refusal is 403, not 429
	// MaxDelay is the longest that a leaky bucket makes a call wait.
	MaxDelay time.Duration
	// Cost is where a request's cost comes from. Its Part is zero if it is the call's hits.
	Cost Origin

	overrides *overrides // nil when there are none
}

// Pattern stands for all the values that a Shared rule matches. Siblings never share one.
func (r *Rule) Pattern() string { return r.pattern }

// Path names the rule for people, as in "client > endpoint=/v3/*". Rules of
// one domain never share a path.
func (r *Rule) Path() string {
	var levels []string
	for ; r != nil; r = r.Parent {
		levels = append(levels, r.label())
	}
	slices.Reverse(levels)
	return strings.Join(levels, " > ")
}

func (r *Rule) label() string {
	key := quoteIfNeeded(r.Key, "=>~(")
	switch {
	case r.Value != "":
		return key + "=" + quoteIfNeeded(r.Value, ">")
	case r.Regex != "":
		return key + "~" + quoteIfNeeded(r.Regex, ">")
	case r.CIDR.IsValid():
		return key + " (" + r.CIDR.String() + ")"
	case r.Absent:
		return key + " (absent)"
	}
	return key
}

// quoteIfNeeded quotes text that is unprintable or holds a separator.
func quoteIfNeeded(text, separators string) string {
	quoted := strconv.Quote(text)
	if len(quoted) != len(text)+len(`""`) || strings.ContainsAny(text, separators) {
		return quoted
	}
	return text
}

// LongestDelay is the most that any of the limits makes a call wait in a queue.
func (s *Set) LongestDelay() (longest time.Duration) {
	for _, rule := range s.rules {
		for i := range rule.Limits {
			longest = max(longest, rule.Limits[i].MaxDelay)
		}
	}
	return longest
}
