package rules

import "time"

// Load is a system to protect. Its name is unique over all domains, and any one
// of its signals over target reduces the limits that name it.
type Load struct {
	Name  string
	Index int // position in Set.Loads

	// Capacity is the calls a second to admit over the whole cluster, or zero.
	Capacity uint64
	// Cluster is the Envoy cluster whose access log LatencyP95 and ErrorRate apply
	// to. Each is zero when it has no target.
	Cluster    string
	LatencyP95 time.Duration
	ErrorRate  float64
	// Gauges lists the Prometheus queries, then the pushed values.
	Gauges []Gauge
}

// The names of the signals that a Load has besides its gauges.
const (
	CapacitySignal = "requests_per_second"
	LatencySignal  = "latency_p95"
	ErrorSignal    = "error_rate"
)

// Gauge is a signal that is one number, which rises with load.
type Gauge struct {
	// Name is unique among the load's signals.
	Name   string
	Target float64 // finite, and above zero
	// Query is nil for a value that is pushed.
	Query *Query
}

// Query says how to get a gauge from Prometheus.
type Query struct {
	URL, Text string
	Interval  time.Duration
	// The files are optional.
	TokenFile, CAFile, CertFile, KeyFile string
}

// Adaptive makes a limit shrink while a load is over target.
type Adaptive struct {
	Load *Load
	// Floor is the share of the limit, from 0 to 1, that each key always keeps.
	Floor    float64
	Priority Priority
}

// Priority orders limits for shrinking, lowest first.
type Priority uint8

// The priorities.
const (
	Low Priority = iota
	Normal
	High

	// Priorities is how many there are.
	Priorities = 3
)

// String returns the name that rule files use.
func (p Priority) String() string { return [Priorities]string{"low", "normal", "high"}[p] }

// Loads lists the systems to protect, in the order that the files declare them.
func (s *Set) Loads() []*Load { return s.loads }
