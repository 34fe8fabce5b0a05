package rig

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
)

// Command describes a child process.
type Command struct {
	Path string
	Args []string
	Env  []string // added to this process's, less its EXTAUTHZ_ and NATS_ variables
	CPUs []int    // cores to pin it to; none means no pinning
}

// Process is a child, running or ended.
type Process struct {
	name string
	cmd  *exec.Cmd
	log  string
	done chan struct{}
	err  error // set before done closes

	dismissed atomic.Bool // Stop or Kill was called, so its end is no accident
}

// Start runs a child and captures its output.
func (r *Rig) Start(c Command) (*Process, error) {
	log, err := os.CreateTemp(r.dir, "log-")
	if err != nil {
		return nil, err
	}
	defer log.Close()

	cmd := exec.Command(c.Path, c.Args...)
	cmd.Env = append(slices.DeleteFunc(os.Environ(), isSetting), c.Env...)
	cmd.Stdout, cmd.Stderr = log, log
	p := &Process{name: filepath.Base(c.Path), cmd: cmd, log: log.Name(), done: make(chan struct{})}

	started := make(chan error)
	go func() {
		// The child takes its cores from the thread that forks it, and is killed
		// when that thread ends. So it gets a thread of its own, for life.
		runtime.LockOSThread()
		err := startChild(cmd, c.CPUs)
		started <- err
		if err == nil {
			p.err = cmd.Wait()
			close(p.done)
		}
	}()
	if err := <-started; err != nil {
		return nil, fmt.Errorf("start %s: %w", p.name, err)
	}

	r.mu.Lock()
	r.processes = append(r.processes, p)
	r.mu.Unlock()
	r.onClose(p.Kill)
	return p, nil
}

// isSetting reports whether a variable could point a child at a real installation.
func isSetting(variable string) bool {
	return strings.HasPrefix(variable, "EXTAUTHZ_") || strings.HasPrefix(variable, "NATS_")
}

// PID returns the process ID.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Running reports whether the process has yet to end.
func (p *Process) Running() bool {
	select {
	case <-p.done:
		return false
	default:
		return true
	}
}

// Signal sends sig.
func (p *Process) Signal(sig os.Signal) error { return p.cmd.Process.Signal(sig) }

// Freeze suspends the process. Its sockets stay open, as in a hang.
func (p *Process) Freeze() error { return p.Signal(syscall.SIGSTOP) }

// Thaw resumes a frozen process.
func (p *Process) Thaw() error { return p.Signal(syscall.SIGCONT) }

// Wait waits for the process to end, for 30 seconds at most. An exit status
// other than 0 is an [exec.ExitError].
func (p *Process) Wait(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	select {
	case <-p.done:
		return p.err
	case <-ctx.Done():
		return fmt.Errorf("%s is still running: %w", p.name, ctx.Err())
	}
}

// Stop sends SIGTERM and waits for the process to end.
func (p *Process) Stop(ctx context.Context) error {
	p.dismissed.Store(true)
	if err := p.Signal(syscall.SIGTERM); err != nil {
		return err
	}
	return p.Wait(ctx)
}

// Kill ends the process as a crash would. It does nothing to one that has ended.
func (p *Process) Kill() error {
	p.dismissed.Store(true)
	if err := p.cmd.Process.Kill(); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	<-p.done
	return nil
}

// CPUTime returns the user and system time that the process has used.
func (p *Process) CPUTime() (time.Duration, error) {
	if p.Running() {
		return CPUTime(p.PID())
	}
	return p.cmd.ProcessState.UserTime() + p.cmd.ProcessState.SystemTime(), nil
}

// Logs returns all that the process has written to stdout and stderr.
func (p *Process) Logs() string {
	text, err := os.ReadFile(p.log)
	if err != nil {
		return err.Error()
	}
	return string(text)
}

func (p *Process) tail() string {
	lines := strings.SplitAfter(p.Logs(), "\n")
	return strings.Join(lines[max(0, len(lines)-30):], "")
}

// Await is [Poll], but gives up as soon as the process ends, and adds its last
// words to the error.
func (p *Process) Await(ctx context.Context, check func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		select {
		case <-p.done:
			cancel(fmt.Errorf("ended with %s", p.cmd.ProcessState))
		case <-ctx.Done():
		}
	}()
	if err := Poll(ctx, check); err != nil {
		return fmt.Errorf("%s: %w\n%s", p.name, err, p.tail())
	}
	return nil
}

// AwaitListening waits until addr accepts connections.
func (p *Process) AwaitListening(ctx context.Context, addr netip.AddrPort) error {
	return p.Await(ctx, func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr.String())
		if err != nil {
			return err
		}
		return conn.Close()
	})
}
