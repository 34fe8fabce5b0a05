package adaptive

import (
	"math"
	"slices"
)

const (
	// A fit takes at least enoughSamples if there are so many, and needs fewestSamples.
	enoughSamples = 50
	fewestSamples = 12
	// longestHang outlasts Envoy's default timeout, which ends any real hang in samples.
	longestHang = 20.0
)

// queueing is what the latency loop has learnt of its upstream.
type queueing struct {
	// Shape is mean latency ÷ p95.
	Shape float64
	// Over is how long p95 has been over target without a queue to blame.
	Over float64 `json:",omitempty"`
	collapse
}

// queue is an upstream as its recent samples show it.
type queue struct {
	mean, p95 float64
	// latest is the median latency of the newest samples.
	latest float64
	// throughput is in calls of this load, whatever else the upstream serves.
	throughput float64
	// wait is how long a call admitted now would take.
	wait float64
	// answered is the share of calls that were waited for.
	answered float64
}

// measureQueue numbers the admitted calls, and fits the numbers of the samples
// against their finish times. The line says which call is finishing now, however
// many samples were late or lost, and the calls after it are the queue.
func measureQueue(m *moment) (q queue, ok bool) {
	samples := m.recentSamples(m.horizon, enoughSamples)
	if len(samples) < fewestSamples {
		return q, false
	}
	var fit line
	latencies := make([]float64, len(samples))
	for i, s := range samples {
		fit.add(s.finished, m.admittedBy(s.finished-s.latency))
		latencies[i] = s.latency
		q.mean += s.latency / float64(len(samples))
	}
	q.latest = quantile(latencies[len(latencies)-fewestSamples:], 0.5)
	q.p95 = quantile(latencies, 0.95)

	results, covered := m.recentResults(m.horizon, enoughSamples)
	q.answered = 1 - results.Lost/max(results.Calls, 1)
	// Calls that finish out of order can flatten the line.
	least := min(results.Calls/covered, m.admitRate(m.end, covered+q.mean)) / 2
	q.throughput = max(fit.slope(), least, m.leastRate()/4)
	q.wait = (m.total()-fit.y)/q.throughput - (m.end - fit.x)
	return q, true
}

// quantile sorts values.
func quantile(values []float64, share float64) float64 {
	slices.Sort(values)
	return values[int(math.Ceil(share*float64(len(values))))-1]
}

// steerLatency keeps a queue that is long enough to keep the upstream busy and
// short enough for the target. Steering the queue, and not the latency that it
// causes later, is what lets one law serve calls of milliseconds and of seconds.
func (l *loop) steerLatency(m *moment, target float64) {
	if l.silent(m) {
		return
	}
	q, ok := measureQueue(m)
	if !ok {
		return
	}
	if l.Queue.Shape == 0 {
		// A node may well start under overload.
		l.Base, l.Queue.Shape = target/2, 1
	}
	l.Base = min(l.Base, q.mean)
	l.Queue.Shape += (q.mean/max(q.p95, q.mean, 1e-9) - l.Queue.Shape) * tick / (2 * m.horizon)
	want := max(aim*target*l.Queue.Shape, l.Base+max(target, l.Base)/4)

	if !l.active() && q.wait > 1.25*want && q.latest > want && m.offered > 0 {
		l.budget = level(q.throughput)
	}
	switch {
	case !l.active():
	case q.mean <= want || q.answered < 0.5:
		l.Trial = trial{}
	case l.Trial.futile(m, q.mean, q.throughput, 2*m.horizon, 0.6):
		l.Base, l.Queue = q.mean, queueing{Shape: l.Queue.Shape, Over: memory}
		l.release()
	}
	if l.active() {
		l.steerQueue(m, q, want)
	}
	if l.Queue.Over += tick; q.p95 <= target || l.active() {
		l.Queue.Over = 0
	}
	l.judge(q.p95, target, l.Queue.Over > spans*m.horizon)
}

func (l *loop) steerQueue(m *moment, q queue, want float64) {
	busy := q.mean > (l.Base+want)/2
	if growth := l.probe(m, !busy); busy {
		// Until the trial is over, a fall in throughput may be our own doing.
		l.Steady = max(q.throughput*max(q.answered, deepestCut), 0.6*l.Trial.Rate)
	} else {
		l.Steady = max(l.Steady*growth, q.throughput)
	}
	l.Rate, l.Spare = l.Steady*max(deepestCut, 1+(want-max(q.wait, 0))/m.horizon), l.Steady
	if q.wait > 2*want {
		l.Spare *= aim
	}
	l.avoidCollapse(m, q, want)
}

// silent reports whether calls are being admitted that do not show in the log,
// and acts on it. A stream that is open yet says nothing of them means a hang. It
// must then show our own refusals, or it is the stream that hangs.
func (l *loop) silent(m *moment) bool {
	quiet := m.end - m.sampled
	if quiet < 2*m.horizon {
		return false
	}
	overdue := m.admittedBy(m.end-m.horizon)-m.admittedBy(m.sampled) >= fewestSamples
	switch {
	case l.Health == Missing:
	case overdue && l.Health != Stale && m.streams > 0 && m.end-m.logged < spans*m.horizon && quiet < max(longestHang, spans*m.horizon):
		if !l.active() {
			l.Steady = min(m.offered, m.admitRate(m.sampled, 2*m.horizon))
		}
		l.Rate, l.Spare = deepestCut*max(l.Steady, m.leastRate()), 0
		l.Health, l.Value, l.Calm = Over, quiet, 0
	case overdue:
		l.fade(m, Stale)
	case quiet > spans*m.horizon && l.Health != Stale:
		l.Health, l.Value = Under, 0
	}
	return true
}
