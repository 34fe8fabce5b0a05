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
	// doubt is the standard error of the mean.
	doubt float64
	// latest is the median latency of the newest samples.
	latest float64
	// throughput is in calls of this load, whatever else the upstream serves.
	throughput float64
	// finishing is the calls a second that the log shows.
	finishing float64
	// wait is how long a call admitted now would take.
	wait float64
	// answered is the share of calls that were waited for.
	answered float64
}

// measureQueue numbers the admitted calls, and fits the numbers of the samples
// against their finish times. The line says which call is finishing now, however
// many samples were late or lost, and the calls after it are the queue.
// Samples before the first that took longer than queued tell less, and are left out.
func measureQueue(m *moment, queued float64) (q queue, ok bool) {
	samples := m.recentSamples(m.horizon, enoughSamples)
	if len(samples) < fewestSamples {
		return q, false
	}
	if first := slices.IndexFunc(samples, func(s sample) bool { return s.latency > queued }); first > 0 && samples[len(samples)-1].latency > 2*queued {
		samples = samples[min(first, max(len(samples)-2*fewestSamples, 0)):]
	}
	var fit, spread line
	latencies := make([]float64, len(samples))
	for i, s := range samples {
		fit.add(s.finished, m.admittedBy(s.finished-s.latency))
		latencies[i] = s.latency
		spread.add(s.latency, 0)
	}
	q.mean, q.doubt = spread.x, math.Sqrt(spread.xx)/spread.n
	fresh := len(samples) - fewestSamples
	for samples[fresh].finished < samples[len(samples)-1].finished-m.horizon/2 {
		fresh++
	}
	q.latest = quantile(latencies[fresh:], 0.5)
	q.p95 = quantile(latencies, 0.95)

	results, covered := m.recentResults(m.horizon, enoughSamples)
	q.answered = 1 - results.Lost/max(results.Calls, 1)
	lately, span := m.recentResults(min(m.horizon, m.end-samples[0].finished), 0)
	q.finishing = lately.Calls / span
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
	q, ok := measureQueue(m, l.Base+max(target, l.Base)/4)
	if !ok {
		return
	}
	if l.Queue.Shape == 0 {
		// A node may well start under overload.
		l.Base, l.Queue.Shape = target/2, 1
	}
	l.Base = min(l.Base, q.mean+2*q.doubt)
	l.Queue.Shape += (q.mean/max(q.p95, q.mean, 1e-9) - l.Queue.Shape) * tick / (2 * m.horizon)
	want := max(aim*target*l.Queue.Shape, l.Base+max(target, l.Base)/4)

	l.Queue.recount(m, &q, want)
	if !l.active() && q.wait > 1.25*want && q.latest > want && m.offered > 0 {
		l.budget = level(q.throughput)
	}
	switch {
	case !l.active():
	case q.mean <= want || q.answered < 0.5 || l.Queue.Swamped:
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
	busy := min(q.mean, q.latest) > (l.Base+want)/2
	growth, haste := l.probe(m, !busy, min(0.1*want/m.horizon, 0.025)), math.Inf(1)
	if l.Queue.Patience > 0 && l.Steady > 0.7*l.Queue.Safe && l.Queue.Safe > 0 {
		growth, haste = min(growth, math.Pow(1.1, tick/m.horizon)), 1.03
	}
	if busy {
		// Until the trial is over, a fall in throughput may be our own doing.
		l.Steady = max(q.throughput*q.answered, 0.5*l.Trial.Rate, m.leastRate())
	} else {
		l.Steady = max(l.Steady*growth, q.throughput)
	}
	want = l.Queue.watch(m, q, busy, l.Base, want)
	l.Rate, l.Spare = l.Steady*min(max(deepestCut, 1+(want-max(q.wait, 0))/m.horizon), haste), l.Steady
	if q.wait > 2*want {
		l.Spare *= aim
	}
	if ceiling := l.Queue.Ceiling; ceiling > 0 {
		l.Rate, l.Steady = min(l.Rate, ceiling), min(l.Steady, ceiling)
	}
}

// silent reports whether calls are being admitted that do not show in the log,
// and acts on it. A stream that is open yet says nothing of them means a hang. It
// must then show our own refusals, or it is the stream that hangs.
func (l *loop) silent(m *moment) bool {
	quiet := m.end - m.sampled
	if quiet < m.horizon {
		return false
	}
	overdue := m.admittedBy(m.end-m.horizon/2)-m.admittedBy(m.sampled) >= 2*fewestSamples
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
