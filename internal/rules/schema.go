package rules

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// A schema is the table of every key of a rule file. To add a key, write a
// reader and list it in its section.
type schema struct {
	document section[documentDraft]
	rule     section[ruleDraft]
	limit    section[limitDraft]
	replaces section[replacesDraft]
	adaptive section[Adaptive]
	source   section[sourceDraft]
	cost     section[Origin]
	override section[overrideDraft]
	load     section[loadDraft]
	envoy    section[envoyDraft]
	query    section[queryDraft]

	homes map[string][]string // where each key belongs
}

// A section is one kind of map, read into a draft of type T.
type section[T any] struct {
	place string
	// fields are read in this order, whatever the file's, so a reader may rely
	// on those before it.
	fields []field[T]
}

// A field's reader is not called for a key that is absent or, but for neverNull, null.
type field[T any] struct {
	key  string
	read func(*parser, *T, pair)
}

func newSchema() *schema {
	s := &schema{
		document: section[documentDraft]{"at the top of the file", []field[documentDraft]{
			{"domain", readDomain},
			{"algorithm", readDefaultAlgorithm},
			{"secret_keys", readSecretKeys},
			{"sources", readSources},
			{"groups", readGroups},
			{"load", readLoads},
			{"descriptors", readTopRules},
		}},
		rule: section[ruleDraft]{"in a descriptor", []field[ruleDraft]{
			{"key", readKey},
			{"value", readValue},
			{"absent", readAbsent},
			{"cidr", matcher(readCIDR)},
			{"regex", matcher(readRegex)},
			{"share_threshold", readShareThreshold},
			{"shadow_mode", flag(func(r *Rule) *bool { return &r.Shadow })},
			{"quota_mode", flag(func(r *Rule) *bool { return &r.Quota })},
			{"detailed_metric", flag(func(r *Rule) *bool { return &r.DetailedMetric })},
			{"value_to_metric", flag(func(r *Rule) *bool { return &r.ValueToMetric })},
			{"metadata", readMetadata},
			{"rate_limit", readLimits},
			{"descriptors", readChildren},
		}},
		limit: section[limitDraft]{"in a rate_limit", []field[limitDraft]{
			{"unlimited", readUnlimited},
			{"concurrent", counted(readConcurrent)},
			{"lease", counted(readLease)},
			{"unit", rated(readUnit)},
			{"unit_multiplier", counted(rated(readUnitMultiplier))},
			{"requests_per_unit", counted(rated(readAmount))},
			{"algorithm", counted(rated(readAlgorithm))},
			{"burst", counted(rated(readBurst))},
			{"max_delay", counted(rated(readMaxDelay))},
			{"adaptive", counted(rated(readAdaptive))},
			{"charge", counted(rated(readCharge))},
			{"cost", counted(rated(readCost))},
			{"count_denied", counted(rated(readCountDenied))},
			{"per_member", counted(readPerMember)},
			{"overrides", counted(readOverrides)},
			{"status", counted(readStatus)},
			{"name", readName},
			{"replaces", readReplaces},
		}},
		replaces: section[replacesDraft]{"in an entry of replaces", []field[replacesDraft]{
			{"name", readReplacedName},
		}},
		adaptive: section[Adaptive]{"in adaptive", []field[Adaptive]{
			{"load", readAdaptiveLoad},
			{"floor", readFloor},
			{"priority", readPriority},
		}},
		source: section[sourceDraft]{"in a source", []field[sourceDraft]{
			{"from", readFrom},
			{"lowercase", readLowercase},
			{"templates", readTemplates},
			{"trusted_hops", readTrustedHops},
		}},
		cost: section[Origin]{"in a cost", []field[Origin]{
			{"from", readCostFrom},
		}},
		override: section[overrideDraft]{"in an override", []field[overrideDraft]{
			{"key", readOverrideKey},
			{"value", readOverrideTarget},
			{"group", readOverrideTarget},
			{"requests_per_unit", readOverrideAmount},
			{"concurrent", readOverrideAmount},
			{"until", readUntil},
		}},
		load: section[loadDraft]{"in a load", []field[loadDraft]{
			{CapacitySignal, readCapacity},
			{"envoy", readEnvoy},
			{"prometheus", readQueries},
			{"push", readPushed},
		}},
		envoy: section[envoyDraft]{"in a load's envoy", []field[envoyDraft]{
			{"cluster", readCluster},
			{LatencySignal, readLatencyTarget},
			{ErrorSignal, readErrorTarget},
		}},
		query: section[queryDraft]{"in an entry of prometheus", []field[queryDraft]{
			{"name", readQueryName},
			{"url", readURL},
			{"query", queryText(func(q *Query) *string { return &q.Text })},
			{"target", readQueryTarget},
			{"interval", readInterval},
			{"bearer_token_file", queryText(func(q *Query) *string { return &q.TokenFile })},
			{"ca_file", queryText(func(q *Query) *string { return &q.CAFile })},
			{"cert_file", queryText(func(q *Query) *string { return &q.CertFile })},
			{"key_file", queryText(func(q *Query) *string { return &q.KeyFile })},
		}},
		homes: map[string][]string{},
	}
	s.document.register(s.homes)
	s.rule.register(s.homes)
	s.limit.register(s.homes)
	s.replaces.register(s.homes)
	s.adaptive.register(s.homes)
	s.source.register(s.homes)
	s.cost.register(s.homes)
	s.override.register(s.homes)
	s.load.register(s.homes)
	s.envoy.register(s.homes)
	s.query.register(s.homes)
	return s
}

// neverNull are the keys whose rule would take every value if a template left them empty.
var neverNull = []string{"cidr", "regex"}

// toleratedAnywhere are the keys that envoyproxy/ratelimit ignores in the wrong
// place. Its files must load, so for these that is only a warning.
var toleratedAnywhere = []string{
	"domain", "descriptors", "key", "value", "share_threshold", "shadow_mode", "quota_mode", "detailed_metric",
	"value_to_metric", "metadata", "rate_limit", "unlimited", "unit", "requests_per_unit", "name", "replaces",
}

func (s *section[T]) register(homes map[string][]string) {
	for _, key := range s.keys() {
		homes[key] = append(homes[key], s.place)
	}
}

func (s *section[T]) keys() []string {
	keys := make([]string, len(s.fields))
	for i, f := range s.fields {
		keys[i] = f.key
	}
	return keys
}

// read fills a draft from a map. It reports whether it knew every key: if not,
// one that seems to be missing is likely misspelt, and was reported already.
func (s *section[T]) read(p *parser, draft *T, mapping *yaml.Node) (understood bool) {
	pairs := p.pairs(mapping, overlay)
	understood = true
	for _, kv := range pairs {
		if !slices.Contains(p.schema.homes[kv.key.Value], s.place) && !p.tolerateStray(kv.key, s.place, s.keys()) {
			understood = false
		}
	}
	for _, f := range s.fields {
		for _, kv := range pairs {
			if kv.key.Value == f.key && (!isNull(kv.value) || slices.Contains(neverNull, f.key)) {
				f.read(p, draft, kv)
			}
		}
	}
	return understood
}

// tolerateStray reports a key that is not among those allowed in its place, and
// says whether the file may load all the same.
func (p *parser) tolerateStray(key *yaml.Node, place string, allowed []string) bool {
	homes := strings.Join(p.schema.homes[key.Value], " or ")
	switch {
	case homes == "":
		p.errorf(key, "unknown key %s %s: %s", quote(key.Value), place, suggest(key.Value, allowed))
	// No such file has an override, where ignoring a unit would change its meaning.
	case slices.Contains(toleratedAnywhere, key.Value) && place != p.schema.override.place:
		p.warnf(key, "%q has no effect %s: it belongs %s", key.Value, place, homes)
		return true
	default:
		p.errorf(key, "%q is not allowed %s: it belongs %s", key.Value, place, homes)
	}
	return false
}
