package rules

// Part is a part of an HTTP exchange that a value can come from.
type Part uint8

// The parts. Header, Query, Claim and ResponseHeader go with a name.
const (
	FromHeader Part = iota + 1
	FromQuery
	FromClaim
	FromPath
	FromMethod
	FromHost
	FromRemoteAddress
	FromPrincipal
	FromResponseHeader
)

// Origin is where a value comes from. A header's name is in lower case.
type Origin struct {
	Part Part
	Name string
}

// Source says how to get a key's value from an HTTP request.
type Source struct {
	Key string
	Origin
	// Templates applies to a path, in order.
	Templates []string
	// TrustedHops is the number of proxies in front of Envoy, for a remote address.
	TrustedHops int
	Lowercase   bool
}

// Sources lists the domain's sources, in the order that the files declare them.
func (d *Domain) Sources() []*Source { return d.sources }

// Source returns the source of a key, or nil.
func (d *Domain) Source(key string) *Source { return d.sourceByKey[key] }

// Costs lists, each once, the origins of the costs of the domain's limits.
func (d *Domain) Costs() []Origin { return d.costs }
