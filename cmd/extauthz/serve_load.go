package main

import (
	"context"
	"log/slog"
	"slices"
	"strconv"
	"time"

	"extauthz/internal/adaptive"
	"extauthz/internal/meter"
	"extauthz/internal/poll"
	"extauthz/internal/rules"
)

// newGovernor returns a governor that hears its peers, if the node has a bus.
func (s *server) newGovernor(view func() *meter.View) *adaptive.Governor {
	options := adaptive.Options{
		View:    view,
		Changed: func(before, after adaptive.Status) { logLoadChange(s.log, before, after) },
	}
	if s.bus == nil {
		return adaptive.New(options)
	}
	options.Publish = func(data []byte) { s.bus.Publish(adaptive.Subject, data, true) }
	governor := adaptive.New(options)
	s.bus.Subscribe(adaptive.Subject, func(data []byte) { governor.Receive(time.Now(), data) })
	return governor
}

// govern ticks the governor when it asks, until ctx ends.
func (s *server) govern(ctx context.Context) {
	for due := time.NewTimer(0); ; {
		select {
		case <-ctx.Done():
			return
		case <-due.C:
			due.Reset(s.governor.Tick(time.Now()))
		}
	}
}

// runQueries gives the governor Prometheus's answers, until ctx ends.
func (s *server) runQueries(ctx context.Context) {
	poll.Run(ctx, func() []*rules.Load { return s.limiter.Rules().Loads() }, s.governor, s.log)
}

// logLoadChange writes one line, however much changed.
func logLoadChange(log *slog.Logger, before, after adaptive.Status) {
	message, level := "signal changed", slog.LevelInfo
	line := []slog.Attr{slog.String("load", after.Load), slog.String("state", string(after.State))}

	if after.State != before.State || after.Cause != before.Cause {
		message = "limits changed"
		if after.State == adaptive.Reducing || after.State == adaptive.Floored {
			level = slog.LevelWarn
		}
		if cause := signalNamed(after, after.Cause); cause.Name != "" {
			line = append(line, slog.String("cause", cause.Name), figure("value", cause.Value), figure("target", cause.Target))
		}
		var factors []slog.Attr
		for priority, factor := range after.Factors {
			factors = append(factors, figure(rules.Priority(priority).String(), factor))
		}
		line = append(line, slog.GroupAttrs("factor", factors...))
		if !after.PinnedUntil.IsZero() {
			line = append(line, slog.Time("until", after.PinnedUntil))
		}
	}

	var changed []slog.Attr
	for _, signal := range after.Signals {
		if signal.Health == signalNamed(before, signal.Name).Health {
			continue
		}
		changed = append(changed, slog.GroupAttrs(signal.Name,
			slog.String("health", string(signal.Health)), figure("value", signal.Value), figure("target", signal.Target)))
		if !slices.Contains([]adaptive.Health{adaptive.Missing, adaptive.Under, adaptive.Over}, signal.Health) {
			level = slog.LevelWarn
		}
	}
	log.LogAttrs(context.Background(), level, message, append(line, slog.GroupAttrs("signal", changed...))...)
}

// signalNamed returns the zero Signal if the load has none of that name.
func signalNamed(status adaptive.Status, name string) adaptive.Signal {
	for _, signal := range status.Signals {
		if signal.Name == name {
			return signal
		}
	}
	return adaptive.Signal{}
}

// figure keeps the digits that a reader can use.
func figure(key string, value float64) slog.Attr {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', 4, 64), 64) // It reads all that it writes.
	return slog.Float64(key, rounded)
}
