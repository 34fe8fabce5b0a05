package main

import (
	"context"
	"log/slog"
	"os"
	"sync"

	"extauthz/internal/rulefiles"
	"extauthz/internal/rules"
)

// watchRules reloads the rules when they change and on each hangup, until ctx ends.
func (s *server) watchRules(ctx context.Context, paths []string, hangups <-chan os.Signal) {
	reload := make(chan struct{}, 1)
	var watcher sync.WaitGroup
	defer watcher.Wait()
	watcher.Go(func() { rulefiles.Watch(ctx, paths, s.limiter.Rules(), reload, s.log, s.loaded) })
	for {
		select {
		case <-ctx.Done():
			return
		case <-hangups:
			select {
			case reload <- struct{}{}:
			default: // One is pending.
			}
		}
	}
}

// loaded puts a set of rules in force. A nil set leaves those that are.
func (s *server) loaded(set *rules.Set, problems rules.Problems) {
	for _, problem := range problems {
		level := slog.LevelError
		if problem.Warning {
			level = slog.LevelWarn
		}
		s.log.Log(context.Background(), level, "problem in the rules", "problem", problem.String())
	}
	defer s.loads.Note(set != nil)
	if set == nil {
		s.log.Error("reload failed; the rules in force stay", "version", s.limiter.Rules().Version())
		return
	}
	s.longestDelay.Store(max(s.longestDelay.Load(), int64(set.LongestDelay())))
	s.recorder.SetRules(set)
	s.limiter.SetRules(set)
	s.log.Info("rules loaded", "version", set.Version(), "domains", len(set.Domains()), "rules", len(set.Rules()))
}
