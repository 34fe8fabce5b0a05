package chaos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"extauthz/tools/rig"
)

// Result is what one try of a case measured.
type Result struct {
	Figures []string
	Misses  []string
	// Stalled says that a stall of the machine accounts for every miss.
	Stalled bool
	Logs    string // the processes' last lines, after a miss
	Tries   int
}

func (r Result) String() string {
	text := strings.Join(r.Figures, "; ")
	if len(r.Misses) > 0 {
		text += "\nMISS: " + strings.Join(r.Misses, "\nMISS: ")
	}
	return text
}

// Trial is one try of a case, with a rig of its own. It is safe for concurrent use.
type Trial struct {
	*rig.Rig
	control *control

	mu      sync.Mutex
	result  Result
	excused int
	closers []func()
}

// Notef adds a measured figure.
func (t *Trial) Notef(format string, args ...any) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.result.Figures = append(t.result.Figures, fmt.Sprintf(format, args...))
}

// Missf records a miss that nothing excuses.
func (t *Trial) Missf(format string, args ...any) { t.miss(false, fmt.Sprintf(format, args...)) }

// MissUnlessStalledf records a miss that would follow if the machine had stood
// still for the given time between from and to. If it did, the case is tried again.
func (t *Trial) MissUnlessStalledf(from, to time.Time, stall time.Duration, format string, args ...any) {
	held := t.control.heldUp(from, to)
	t.miss(held >= stall, fmt.Sprintf(format, args...)+fmt.Sprintf(" (the control was held up for %s)", Millis(held)))
}

func (t *Trial) miss(excused bool, text string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.result.Misses = append(t.result.Misses, text)
	if excused {
		t.excused++
	}
}

// atEnd runs release when the try ends, before its processes are killed.
func (t *Trial) atEnd(release func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.closers = append(t.closers, release)
}

// Play runs the case on fresh processes until a try has no miss, or one that no
// stall accounts for, or tries run out. It reports each try that it sets aside.
func (c Case) Play(ctx context.Context, tries int, setAside func(Result)) Result {
	for try := 1; ; try++ {
		result := c.try(ctx, try > 1)
		result.Tries = try
		if !result.Stalled || try >= tries || ctx.Err() != nil {
			return result
		}
		setAside(result)
	}
}

func (c Case) try(ctx context.Context, again bool) Result {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(c.Within, time.Minute))
	defer cancel()
	r, err := rig.New()
	if err != nil {
		return Result{Misses: []string{err.Error()}}
	}
	t := &Trial{Rig: r}
	if t.control, err = startControl(ctx, t); err == nil {
		if again {
			t.control.awaitCalm(ctx)
		}
		err = c.Run(ctx, t)
	}
	cancel()
	for _, release := range t.closers {
		release()
	}
	if err != nil || len(t.result.Misses) > 0 {
		t.result.Logs = r.Logs()
	}
	if err = errors.Join(err, r.Close()); err != nil {
		t.Missf("%v", err)
	}
	t.result.Stalled = t.excused > 0 && t.excused == len(t.result.Misses)
	return t.result
}

// Millis formats a duration for the table.
func Millis(d time.Duration) string { return fmt.Sprintf("%.1f ms", 1000*d.Seconds()) }

// Seconds formats a duration for the table.
func Seconds(d time.Duration) string { return fmt.Sprintf("%.1f s", d.Seconds()) }
