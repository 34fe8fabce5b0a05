package load

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// alarm sleeps on a timerfd. An idle Go process rounds its own timers up to a
// millisecond, which would swamp the latencies being measured.
type alarm struct {
	fd   int
	file *os.File
}

func newAlarm() (alarm, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return alarm{}, os.NewSyscallError("timerfd_create", err)
	}
	return alarm{fd, os.NewFile(uintptr(fd), "timerfd")}, nil
}

func (a alarm) sleep(d time.Duration) error {
	spec := unix.ItimerSpec{Value: unix.NsecToTimespec(d.Nanoseconds())}
	if err := unix.TimerfdSettime(a.fd, 0, &spec, nil); err != nil {
		return os.NewSyscallError("timerfd_settime", err)
	}
	var expirations [8]byte
	_, err := a.file.Read(expirations[:])
	return err
}

func (a alarm) close() { _ = a.file.Close() }
