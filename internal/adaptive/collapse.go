package adaptive

type collapse struct{}

func (l *loop) avoidCollapse(m *moment, q queue, want float64) {}
