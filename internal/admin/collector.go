package admin

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"
)

const (
	gauge = prometheus.GaugeValue
	count = prometheus.CounterValue
)

// A collector reads its metrics off one snapshot for each scrape.
type collector[S any] struct {
	snapshot func() S
	descs    []*prometheus.Desc
	readers  []func(S, chan<- prometheus.Metric)
}

// emit reports one series of a family.
type emit func(value float64, labels ...string)

// under returns an emit that puts first before the labels it is given.
func (e emit) under(first ...string) emit {
	return func(value float64, labels ...string) { e(value, slices.Concat(first, labels)...) }
}

func (c *collector[S]) describe(name, help string, labels []string) *prometheus.Desc {
	desc := prometheus.NewDesc("extauthz_"+name, help, labels, nil)
	c.descs = append(c.descs, desc)
	return desc
}

func (c *collector[S]) family(kind prometheus.ValueType, name, help string, labels []string, read func(S, emit)) {
	desc := c.describe(name, help, labels)
	c.readers = append(c.readers, func(s S, out chan<- prometheus.Metric) {
		read(s, func(value float64, labels ...string) {
			out <- prometheus.MustNewConstMetric(desc, kind, value, labels...)
		})
	})
}

func (c *collector[S]) gauge(name, help string, read func(S) float64) {
	c.family(gauge, name, help, nil, func(s S, emit emit) { emit(read(s)) })
}

func (c *collector[S]) counter(name, help string, read func(S) uint64) {
	c.family(count, name, help, nil, func(s S, emit emit) { emit(float64(read(s))) })
}

// Describe implements prometheus.Collector.
func (c *collector[S]) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range c.descs {
		out <- desc
	}
}

// Collect implements prometheus.Collector.
func (c *collector[S]) Collect(out chan<- prometheus.Metric) {
	s := c.snapshot()
	for _, read := range c.readers {
		read(s, out)
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
