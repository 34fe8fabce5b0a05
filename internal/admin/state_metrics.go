package admin

import (
	"github.com/prometheus/client_golang/prometheus"

	"extauthz/internal/state"
)

func stateMetrics(snapshot func() state.Stats) prometheus.Collector {
	c := &collector[state.Stats]{snapshot: snapshot}
	c.gauge("state_saving", "1 while counts reach the disk.", func(s state.Stats) float64 { return oneIf(s.Saving) })
	c.gauge("state_file_bytes", "The size of the state file.", func(s state.Stats) float64 { return float64(s.Bytes) })
	c.counter("state_written_bytes_total", "Bytes written to the state folder.", func(s state.Stats) uint64 { return s.Written })
	c.counter("state_rewrites_total", "Snapshots written.", func(s state.Stats) uint64 { return s.Rewrites })
	c.counter("state_failures_total", "Attempts to restore or save that failed.", func(s state.Stats) uint64 { return s.Failures })
	c.counter("state_damaged_files_total", "State files found torn or corrupt.", func(s state.Stats) uint64 { return s.Damaged })
	return c
}
