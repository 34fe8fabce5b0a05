package admin

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"extauthz/internal/adaptive"
	"extauthz/internal/rules"
)

// loadMetrics takes every label from the rules or from a fixed list. States have
// a series each, of 0 or 1, so that no series comes or goes with the load.
func loadMetrics(governor Governor) prometheus.Collector {
	c := &collector[[]adaptive.Status]{snapshot: governor.Status}
	perLoad := func(name, help string, more []string, read func(adaptive.Status, emit)) {
		c.family(gauge, "load_"+name, help, slices.Concat([]string{"load"}, more), func(loads []adaptive.Status, emit emit) {
			for _, load := range loads {
				read(load, emit.under(load.Load))
			}
		})
	}
	perLoad("state", "1 for the state that the load is in.", []string{"state"}, func(s adaptive.Status, emit emit) {
		for _, state := range adaptive.States() {
			emit(oneIf(state == s.State), string(state))
		}
	})
	perLoad("cause", "1 for the signal that limits are reduced for.", []string{"signal"}, func(s adaptive.Status, emit emit) {
		for _, signal := range s.Signals {
			emit(oneIf(signal.Name == s.Cause), signal.Name)
		}
	})
	perLoad("factor", "The share of each limit that is in force, before floors.", []string{"priority"}, func(s adaptive.Status, emit emit) {
		for priority, factor := range s.Factors {
			emit(factor, rules.Priority(priority).String())
		}
	})
	perLoad("offered_calls_per_second", "Calls that full limits would admit, over the cluster.", nil,
		func(s adaptive.Status, emit emit) { emit(s.Offered) })
	perLoad("admitted_calls_per_second", "Calls admitted, over the cluster.", nil,
		func(s adaptive.Status, emit emit) { emit(s.Admitted) })
	perLoad("leader", "1 if this node computes the load's factors.", nil,
		func(s adaptive.Status, emit emit) { emit(oneIf(governor.Leads(s.Load))) })

	perSignal := func(name, help string, more []string, read func(adaptive.Signal, emit)) {
		perLoad("signal_"+name, help, slices.Concat([]string{"signal"}, more), func(s adaptive.Status, emit emit) {
			for _, signal := range s.Signals {
				read(signal, emit.under(signal.Name))
			}
		})
	}
	perSignal("value", "The signal's last usable value, or 0.", nil, func(s adaptive.Signal, emit emit) { emit(s.Value) })
	perSignal("target", "The signal's target.", nil, func(s adaptive.Signal, emit emit) { emit(s.Target) })
	perSignal("health", "1 for the health that the signal is in.", []string{"health"}, func(s adaptive.Signal, emit emit) {
		for _, health := range adaptive.Healths() {
			emit(oneIf(health == s.Health), string(health))
		}
	})
	return c
}
