package admin

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"extauthz/internal/bus"
	"extauthz/internal/counter"
	"extauthz/internal/limiter"
	"extauthz/internal/rls"
)

// Register adds a node's metrics to a registry that does not have them yet.
func Register(registry prometheus.Registerer, sources Sources) {
	registry.MustRegister(
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		nodeMetrics(sources),
		ruleMetrics(sources.Decisions),
		doorMetrics(sources.Doors),
		tableMetrics(sources.Table),
		leaseMetrics(sources.Leases),
		clusterMetrics(sources.Cluster),
		loadMetrics(sources.Governor),
	)
	if sources.TLS != nil {
		registry.MustRegister(tlsMetrics(sources.TLS, sources.Doors))
	}
	if sources.State != nil {
		registry.MustRegister(stateMetrics(sources.State))
	}
	if sources.Bus != nil {
		registry.MustRegister(busMetrics(sources.Bus, sources.Reachable))
	}
}

func nodeMetrics(sources Sources) prometheus.Collector {
	c := &collector[Sources]{snapshot: func() Sources { return sources }}
	c.family(gauge, "build_info", "Always 1; the labels name the build.", []string{"version", "commit"},
		func(s Sources, emit emit) { emit(1, s.Version, s.Commit) })
	c.gauge("ready", "1 while the node is ready for calls.", func(s Sources) float64 { return oneIf(s.Ready()) })
	c.family(gauge, "rules_info", "Always 1; the label is the version of the rules in force.", []string{"version"},
		func(s Sources, emit emit) { emit(1, s.Rules().Version()) })
	c.family(count, "rules_loads_total", "Attempts to load the rules.", []string{"result"}, func(s Sources, emit emit) {
		emit(float64(s.Loads.succeeded.Load()), "success")
		emit(float64(s.Loads.failed.Load()), "failure")
	})
	c.gauge("rules_last_load_successful", "0 while the files have errors and earlier rules are in force.",
		func(s Sources) float64 { return oneIf(!s.Loads.failing.Load()) })
	return c
}

func doorMetrics(snapshot func() rls.Stats) prometheus.Collector {
	c := &collector[rls.Stats]{snapshot: snapshot}
	c.family(count, "calls_total", "Calls answered.", []string{"door", "result"}, func(s rls.Stats, emit emit) {
		for _, door := range s.Doors {
			emit(float64(door.Allowed), door.Door, "allowed")
			emit(float64(door.Refused), door.Door, "refused")
			emit(float64(door.Failed), door.Door, "failed")
		}
	})
	c.family(count, "call_faults_total", "Calls that got no verdict from the limiter.", []string{"fault"}, func(s rls.Stats, emit emit) {
		for fault, n := range s.Faults {
			emit(float64(n), fault)
		}
	})
	c.gauge("access_log_streams", "Envoy's access-log streams that are open.", func(s rls.Stats) float64 { return float64(s.LogStreams) })
	c.counter("access_log_entries_total", "HTTP entries received on them.", func(s rls.Stats) uint64 { return s.LogEntries })
	c.counter("access_log_malformed_entries_total", "Entries that could not be read.", func(s rls.Stats) uint64 { return s.LogMalformed })
	latency := c.describe("call_duration_seconds", "Time from a decoded call to its encoded reply, less any time in a queue.", []string{"door"})
	c.readers = append(c.readers, func(s rls.Stats, out chan<- prometheus.Metric) {
		for _, door := range s.Doors {
			buckets := make(map[float64]uint64, len(door.Latency.Buckets))
			for _, bucket := range door.Latency.Buckets {
				buckets[bucket.UpTo.Seconds()] = bucket.Count
			}
			out <- prometheus.MustNewConstHistogram(latency, door.Latency.Count, door.Latency.Sum.Seconds(), buckets, door.Door)
		}
	})
	return c
}

func tlsMetrics(snapshot func() TLS, doors func() rls.Stats) prometheus.Collector {
	c := &collector[TLS]{snapshot: snapshot}
	c.gauge("tls_certificate_expiry_timestamp_seconds", "When the gRPC port's certificate expires.",
		func(s TLS) float64 { return float64(s.Expiry.Unix()) })
	c.gauge("tls_last_load_successful", "0 while the TLS files cannot be used and earlier ones are in force.",
		func(s TLS) float64 { return oneIf(!s.Failing) })
	c.counter("tls_failed_handshakes_total", "Connections that TLS turned away.", func(TLS) uint64 { return doors().FailedHandshakes })
	return c
}

func tableMetrics(snapshot func() counter.Stats) prometheus.Collector {
	type table = counter.Stats
	c := &collector[table]{snapshot: snapshot}
	c.gauge("table_keys", "Counts in the table.", func(s table) float64 { return float64(s.Keys) })
	c.gauge("table_bytes", "Memory that the table uses.", func(s table) float64 { return float64(s.Bytes) })
	c.gauge("table_max_bytes", "Bound on the table's memory.", func(s table) float64 { return float64(s.MaxBytes) })
	c.counter("table_evictions_total", "Live counts dropped to make room.", func(s table) uint64 { return s.Evicted })
	c.counter("table_overflows_total", "Times that a new key had to use a shared counter.", func(s table) uint64 { return s.Overflowed })
	c.counter("table_unmerged_records_total", "Peers' records that found no room.", func(s table) uint64 { return s.Unmerged })
	return c
}

func leaseMetrics(snapshot func() limiter.LeaseStats) prometheus.Collector {
	type leases = limiter.LeaseStats
	c := &collector[leases]{snapshot: snapshot}
	c.counter("leases_granted_total", "Leases that the node granted.", func(s leases) uint64 { return s.Granted })
	c.counter("leases_released_total", "Leases that Envoy released at this node.", func(s leases) uint64 { return s.Released })
	c.gauge("leases_unreleased", "1 while slots are only ever freed by expiry.", func(s leases) float64 { return oneIf(s.Unreleased) })
	return c
}

func clusterMetrics(snapshot func() Cluster) prometheus.Collector {
	c := &collector[Cluster]{snapshot: snapshot}
	c.family(gauge, "peers", "Other nodes of the cluster.", []string{"state"}, func(s Cluster, emit emit) {
		emit(float64(s.Live), "live")
		emit(float64(s.Silent), "silent")
	})
	c.gauge("minority", "1 while the node keeps to its side's part of each limit.", func(s Cluster) float64 { return oneIf(s.Minority) })
	c.gauge("catching_up", "1 while the node fetches counts that it may lack.", func(s Cluster) float64 { return oneIf(s.CatchingUp) })
	c.counter("waits_total", "Calls that the node could not settle alone.", func(s Cluster) uint64 { return s.Waits })
	c.counter("late_decisions_total", "Calls settled without the peers' answers.", func(s Cluster) uint64 { return s.Late })
	c.counter("rounds_total", "Times that the node asked its peers for their counts.", func(s Cluster) uint64 { return s.Rounds })
	c.counter("dropped_rounds_total", "Rounds never answered in full.", func(s Cluster) uint64 { return s.DroppedRounds })
	c.counter("fetches_total", "Times that the node began to copy a peer's table.", func(s Cluster) uint64 { return s.Fetches })
	c.counter("malformed_messages_total", "Peers' messages that could not be read.", func(s Cluster) uint64 { return s.Malformed })
	return c
}

func busMetrics(snapshot func() bus.Stats, reachable func() bool) prometheus.Collector {
	type link = bus.Stats
	c := &collector[link]{snapshot: snapshot}
	c.gauge("bus_reachable", "1 while connected to NATS, or to another node's embedded server.", func(link) float64 { return oneIf(reachable()) })
	c.gauge("bus_routes", "Other embedded servers connected.", func(s link) float64 { return float64(s.Routes) })
	c.gauge("bus_backlog_bytes", "Bulk messages waiting to leave.", func(s link) float64 { return float64(s.Backlog) })
	c.family(count, "bus_messages_total", "Messages from and to peers.", []string{"direction"}, func(s link, emit emit) {
		emit(float64(s.MessagesIn), "in")
		emit(float64(s.MessagesOut), "out")
	})
	c.family(count, "bus_bytes_total", "Bytes from and to peers.", []string{"direction"}, func(s link, emit emit) {
		emit(float64(s.BytesIn), "in")
		emit(float64(s.BytesOut), "out")
	})
	c.counter("bus_dropped_messages_total", "Messages that could not be sent or taken in time.", func(s link) uint64 { return s.Dropped })
	c.counter("bus_reconnects_total", "Times that the bus became reachable again.", func(s link) uint64 { return s.Reconnects })
	return c
}
