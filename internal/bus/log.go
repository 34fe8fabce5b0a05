package bus

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"golang.org/x/time/rate"
)

// A throttledLog reports faults that recur with every retry. It warns of the
// first few and then of one now and again; the rest are for debugging.
type throttledLog struct {
	log  *slog.Logger
	loud *rate.Limiter
}

func newThrottledLog(log *slog.Logger) *throttledLog {
	return &throttledLog{log, rate.NewLimiter(rate.Every(30*time.Second), 4)}
}

func (l *throttledLog) warn(msg string, attrs ...any) {
	level := slog.LevelDebug
	if l.loud.Allow() {
		level = slog.LevelWarn
	}
	l.log.Log(context.Background(), level, msg, attrs...)
}

// serverLog takes the embedded server's log. Its text can quote what strangers
// sent to the peer port, so it goes in an attribute, which handlers escape.
type serverLog struct {
	*throttledLog
	fatal context.CancelCauseFunc
}

const serverLogMessage = "embedded NATS"

func (l serverLog) Noticef(format string, v ...any) {
	l.log.Debug(serverLogMessage, "detail", fmt.Sprintf(format, v...))
}

func (l serverLog) Warnf(format string, v ...any) {
	l.warn(serverLogMessage, "detail", fmt.Sprintf(format, v...))
}

func (l serverLog) Errorf(format string, v ...any) {
	// Peers start and leave in any order. The mesh reports those it misses.
	if strings.HasPrefix(format, "Error trying to connect to route") {
		l.Noticef(format, v...)
		return
	}
	l.Warnf(format, v...)
}

func (l serverLog) Fatalf(format string, v ...any) {
	l.fatal(fatalError(fmt.Sprintf(format, v...)))
}

func (serverLog) Debugf(string, ...any) {}
func (serverLog) Tracef(string, ...any) {}

// A fatalError is why the embedded server cannot run.
type fatalError string

func (e fatalError) Error() string { return string(e) }
