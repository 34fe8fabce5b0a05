package state

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"extauthz/internal/counter"
)

const (
	fileName    = "counts"
	nextName    = "counts.new"
	damagedName = "counts.damaged"
	lockName    = "lock"
)

var errLocked = errors.New("another process is using the folder: give each node its own --state")

// A loader takes a file's records into the table.
type loader func(f io.ReaderAt, size int64) (contents, error)

func (s *Store) path(name string) string { return filepath.Join(s.dir, name) }

// openPrivate follows no link and waits for no pipe, in case others can write to the folder.
func (s *Store) openPrivate(name string, flags int) (*os.File, error) {
	return os.OpenFile(s.path(name), flags|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0o600)
}

func inPlace(f *os.File, path string) bool {
	held, err := f.Stat()
	named, err2 := os.Lstat(path)
	return err == nil && err2 == nil && os.SameFile(held, named)
}

// open takes the folder and loads its file, if it has one.
func (s *Store) open(load loader) (err error) {
	defer func() {
		if err != nil {
			s.close()
		}
	}()
	if s.dir, err = s.options.Dir(); err != nil {
		return err
	}
	if err = s.takeLock(); err == nil {
		err = s.openFile()
	}
	switch {
	case err == nil && s.file != nil:
		return s.load(s.file, load)
	case err != nil && !errors.Is(err, errLocked) && s.failures.Load() == 0:
		// What cannot be written may still be read, once.
		if f, unread := s.openPrivate(fileName, os.O_RDONLY); unread == nil {
			defer f.Close()
			return errors.Join(err, s.load(&file{File: f}, load))
		}
	}
	return err
}

func (s *Store) takeLock() (err error) {
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return err
	}
	if s.lock, err = s.openPrivate(lockName, os.O_RDWR|os.O_CREATE); err != nil {
		return err
	}
	if err = syscall.Flock(int(s.lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); errors.Is(err, syscall.EWOULDBLOCK) {
		return errLocked
	}
	return os.NewSyscallError("flock", err)
}

func (s *Store) openFile() error {
	f, err := s.openPrivate(fileName, os.O_RDWR)
	// A crash may have come between setting a file aside and naming its successor.
	if errors.Is(err, fs.ErrNotExist) && os.Rename(s.path(nextName), s.path(fileName)) == nil {
		f, err = s.openPrivate(fileName, os.O_RDWR)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	}
	s.file = &file{File: f}
	return nil
}

func (s *Store) load(f *file, load loader) error {
	began, before := time.Now(), s.options.Table.Stats()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	if f.contents, err = load(f.File, info.Size()); err != nil {
		return err
	}
	after := s.options.Table.Stats()
	s.members, s.damaged = f.members, f.damaged()
	// A copy that was put back by hand may be open to others. Its successor will not be.
	s.stale = s.stale || info.Mode().Perm()&0o007 != 0
	s.size.Store(info.Size())
	log := s.options.Log.With("folder", s.dir)
	log.Info("counts restored", "keys", after.Keys-before.Keys, "took", time.Since(began).Round(time.Millisecond).String())
	if s.damaged {
		s.damages.Add(1)
		log.Warn("the state file is torn or corrupt; kept what checks out", "bytes_skipped", f.skipped, "set_aside_as", damagedName)
	}
	if lost := after.Evicted + after.Unmerged - before.Evicted - before.Unmerged; lost > 0 {
		log.Warn("some saved counts did not fit: raise --max-memory", "records", lost)
	}
	return nil
}

// restore is the loader for a table that is not in use.
func (s *Store) restore(f io.ReaderAt, size int64) (c contents, err error) {
	now, more := s.options.Now(), true
	for pass := counter.Quotas; pass <= counter.Others && more && err == nil; pass++ {
		more = false
		c, err = read(f, size, func(body []byte) error {
			left, err := s.options.Table.Restore(now, body, pass)
			more = more || left
			return err
		})
	}
	return c, err
}

// merge returns the loader for a table that is serving calls.
func (s *Store) merge(ctx context.Context) loader {
	return func(f io.ReaderAt, size int64) (contents, error) {
		return read(f, size, func(body []byte) error {
			breathe(ctx)
			return s.options.Table.Merge(s.options.Now(), body)
		})
	}
}

func (s *Store) close() {
	if s.file != nil {
		s.file.Close()
	}
	if s.lock != nil {
		s.lock.Close()
	}
	s.file, s.lock, s.damaged = nil, nil, false
}
