// Package rig starts real processes on loopback for tests, benchmarks and the
// demo: extauthz nodes, nats-server, Envoy, or any other program.
//
// A Rig owns all that it starts, and Close ends it. On Linux the kernel also
// kills the children if their parent dies first. CPU time and core pinning
// need Linux.
package rig

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// patience bounds every wait. It is generous because machines are busy.
const patience = 30 * time.Second

// Rig is a set of processes, ports and files that end together. It is safe for
// concurrent use.
type Rig struct {
	dir string

	mu        sync.Mutex
	processes []*Process
	releases  []func() error
}

// New returns an empty rig. The caller must Close it.
func New() (*Rig, error) {
	dir, err := os.MkdirTemp("", "extauthz-rig-")
	if err != nil {
		return nil, err
	}
	return &Rig{dir: dir}, nil
}

// ForTest returns a rig that closes when the test ends, and shows its
// processes' logs if the test failed.
func ForTest(tb testing.TB) *Rig {
	tb.Helper()
	r, err := New()
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		if tb.Failed() {
			tb.Log(r.Logs())
		}
		if err := r.Close(); err != nil {
			tb.Error(err)
		}
	})
	return r
}

// Close kills the processes, frees the ports and removes the files.
func (r *Rig) Close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	var errs []error
	for _, release := range slices.Backward(r.releases) {
		errs = append(errs, release())
	}
	r.releases = nil
	return errors.Join(append(errs, os.RemoveAll(r.dir))...)
}

func (r *Rig) onClose(release func() error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.releases = append(r.releases, release)
}

// Logs returns the last lines that each process wrote.
func (r *Rig) Logs() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	var b strings.Builder
	for _, p := range r.processes {
		fmt.Fprintf(&b, "\n--- %s (pid %d)\n%s", p.name, p.PID(), p.tail())
	}
	return b.String()
}

// TempDir returns a new, empty directory.
func (r *Rig) TempDir() (string, error) {
	return os.MkdirTemp(r.dir, "")
}

// WriteFile writes a file in a directory of its own and returns its path.
func (r *Rig) WriteFile(name, content string) (string, error) {
	dir, err := r.TempDir()
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, name)
	return path, os.WriteFile(path, []byte(content), 0o600)
}

// Poll calls check until it returns nil. After 30 seconds, or when ctx ends,
// it gives up and reports the last error.
func Poll(ctx context.Context, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		err := check(ctx)
		if err == nil {
			return nil
		}
		if stop := Sleep(ctx, 25*time.Millisecond); stop != nil {
			return fmt.Errorf("%w: %w", stop, err)
		}
	}
}

// Sleep waits for d. If ctx ends first, it returns the cause.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
