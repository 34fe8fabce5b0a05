package state

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"time"

	"extauthz/internal/counter"
	"extauthz/internal/wire"
)

// file is an open state file.
type file struct {
	*os.File
	contents
	unsynced bool
}

// write appends to f. A failure leaves f as it was.
func (s *Store) write(f *file, b []byte) error {
	if f == nil || len(b) == 0 {
		return nil
	}
	if _, err := s.writeAt(f.File, b, f.end); err != nil {
		return errors.Join(err, f.Truncate(f.end))
	}
	f.end, f.unsynced = f.end+int64(len(b)), true
	s.written.Add(uint64(len(b)))
	if f == s.file {
		s.size.Store(f.end)
	}
	return nil
}

func (s *Store) sync(f *file) error {
	if f == nil || !f.unsynced {
		return nil
	}
	f.unsynced = false
	err := f.Sync()
	uncache(f.File)
	// The system may have dropped what it failed to write.
	s.stale = s.stale || err != nil && f == s.file
	return err
}

// appendChanges adds what has changed to the journal of the file, and of its successor.
func (s *Store) appendChanges(ctx context.Context) error {
	if err := s.flush(); err != nil {
		return err
	}
	s.pending = beginFrame(s.pending)
	if members := cmp.Or(s.options.Members(), s.members); members != s.members {
		s.members, s.pending = members, wire.AppendUint(s.pending, fieldMembers, uint64(members))
	}
	for at := (counter.Cursor{}); ; s.pending = beginFrame(s.pending) {
		s.pending, at = s.options.Table.Unsaved(s.options.Now(), at, s.pending, frameSize)
		s.pending = endFrame(s.pending)
		if err := s.flush(); err != nil {
			return err
		}
		if at.Done() {
			return errors.Join(s.sync(s.file), s.sync(s.next))
		}
		breathe(ctx)
	}
}

// flush writes the pending frame. To write it twice does no harm.
func (s *Store) flush() error {
	err := errors.Join(s.write(s.file, s.pending), s.write(s.next, s.pending))
	if err == nil {
		s.pending = s.pending[:0]
	}
	return err
}

// rewrite replaces the file with a snapshot. Saves go on meanwhile, to both.
func (s *Store) rewrite(ctx context.Context) error {
	if err := os.Remove(s.path(nextName)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	f, err := s.openPrivate(nextName, os.O_RDWR|os.O_CREATE|os.O_EXCL)
	if err != nil {
		return err
	}
	s.next = &file{File: f}
	defer func() {
		if s.next != nil {
			s.next.Close()
			os.Remove(s.path(nextName))
			s.next = nil
		}
	}()
	if s.file == nil {
		s.pending = s.pending[:0] // The snapshot will hold it.
	}
	if err := s.snapshot(ctx); err != nil || s.next.snapshot == 0 {
		return err
	}
	return s.replace()
}

// snapshot fills the next file. It gives up when ctx ends, if the old one will do.
func (s *Store) snapshot(ctx context.Context) error {
	if err := s.write(s.next, header(version)); err != nil {
		return err
	}
	var frame []byte
	for at, saved := (counter.Cursor{}), time.Now(); !at.Done(); {
		if ctx.Err() != nil && !s.incomplete() && !s.damaged {
			return nil
		}
		frame, at = s.options.Table.Page(s.options.Now(), at, counter.Everything, beginFrame(frame), frameSize)
		if err := s.write(s.next, endFrame(frame)); err != nil {
			return err
		}
		if time.Since(saved) >= saveEvery {
			if err := s.appendChanges(ctx); err != nil {
				return err
			}
			saved = time.Now()
		}
		breathe(ctx)
	}
	s.members = cmp.Or(s.options.Members(), s.members)
	frame = wire.AppendUint(wire.AppendUint(beginFrame(frame), fieldMembers, uint64(s.members)), fieldWhole, 1)
	if err := s.write(s.next, endFrame(frame)); err != nil {
		return err
	}
	s.next.snapshot = s.next.end
	return s.sync(s.next)
}

// replace puts the next file in the place of the old.
func (s *Store) replace() error {
	if s.damaged {
		if err := os.Rename(s.path(fileName), s.path(damagedName)); err != nil {
			return err
		}
	}
	if err := os.Rename(s.path(nextName), s.path(fileName)); err != nil {
		return err
	}
	if s.file != nil {
		s.file.Close()
	}
	s.file, s.next, s.damaged, s.stale = s.next, nil, false, false
	s.size.Store(s.file.end)
	s.rewrites.Add(1)
	dir, err := os.Open(s.dir)
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.Sync()
}
