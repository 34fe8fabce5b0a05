package main

import (
	"slices"
	"strings"
	"testing"

	"extauthz/internal/adaptive"
)

func TestEachScenarioMeetsItsMarks(t *testing.T) {
	for _, s := range scenarios() {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			if r := s.play(0); len(r.misses) > 0 || len(r.figures) == 0 {
				t.Errorf("%v missed:\n%s", r.figures, strings.Join(r.misses, "\n"))
			}
		})
	}
}

func TestStaticLimitsMissTheMarks(t *testing.T) {
	static := step("", "", 0.05, 3, 1, func(s *stage) { s.log.loss = 1 })
	if r := static.play(0); len(r.misses) != 2 {
		t.Errorf("missed %q, want both phases never to settle", r.misses)
	}
}

func TestAnOverloadIsTwoLinesOfLog(t *testing.T) {
	s := usual(0)
	s.heavy(3, 5, 25)
	var states []adaptive.State
	for _, status := range s.finish(35).news[1:] {
		states = append(states, status.State)
	}
	if want := []adaptive.State{adaptive.Reducing, adaptive.Normal}; !slices.Equal(states, want) || s.news[1].Cause != "latency_p95" {
		t.Errorf("the news was %+v, want %v after the signal's first value", s.news, want)
	}
}
