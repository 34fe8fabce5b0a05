package adaptive

import "math"

// steerErrors admits what the upstream has been answering well, and a little more.
func (l *loop) steerErrors(m *moment, target float64) {
	// Enough calls for a few errors at the target.
	results, covered := m.recentResults(m.horizon, max(enoughSamples, 4/target))
	if m.end-m.sampled >= 2*m.horizon || results.Calls == 0 {
		if l.Health != Missing && m.total()-m.admittedBy(m.sampled) >= fewestSamples {
			l.fade(m, Stale)
		}
		return
	}
	errors := results.Errors / results.Calls
	if results.Calls >= enoughSamples && errors < l.Base/4 {
		l.Base = 0
	}
	allowed := l.Base + target*(1-l.Base)
	chance := 3*math.Sqrt(allowed*(1-allowed)/results.Calls) + 1/results.Calls
	admitted := m.admitRate(m.end-m.flush, covered)
	if !l.active() && errors > allowed+chance && m.offered > 0 {
		l.budget = level(max(admitted, m.leastRate()))
	}
	switch {
	case !l.active():
	case errors <= allowed:
		l.Trial = trial{}
	// Under overload, the share of good answers rises as admissions fall.
	case l.Trial.futile(m, 1.01-errors, admitted, 2*m.horizon, 0.5):
		l.Base = min(errors+chance/2, 1)
		l.release()
	}
	if l.active() {
		aimed := l.Base + aim*target*(1-l.Base)
		want := admitted * max(deepestCut, (1-errors)/max(1-aimed, 0.01))
		if growth := l.probe(m, errors < (l.Base+aimed)/2, min(target/4, 0.025)); errors < aimed {
			want = max(want, l.Rate*growth)
		}
		l.budget = level(max(want, m.leastRate()))
	}
	l.judge(errors, target, l.Base > 0)
}
