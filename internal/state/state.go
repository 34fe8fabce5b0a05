// Package state keeps a table's counts on disk.
//
// One file holds a snapshot and then a journal of what changed. A save costs as
// much as has changed, and the file is rewritten only once the journal outgrows
// the snapshot. The price is that a crash loses the changes since the last save.
// No fault of the disk stops a node: it is reported, and tried again.
package state

import (
	"context"
	"log/slog"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"extauthz/internal/counter"
	"extauthz/internal/gc"
	"extauthz/internal/meter"
)

const (
	saveEvery = 2 * time.Second
	// minJournal spares a small, busy table a rewrite at every save.
	minJournal = 64 << 20
	// breath is the pause between frames. Go looks at its sockets only when it has
	// nothing to run, so a long run of frames would keep calls waiting.
	breath = 200 * time.Microsecond
	// patience is how many times its own length a failed attempt is waited out.
	patience = 10
)

// Options configures a Store.
type Options struct {
	// Dir returns the folder, which is created if need be.
	Dir func() (string, error)
	// Table must have counter.Options.Save.
	Table *counter.Table
	Now   func() meter.Time
	// Members returns the size of the cluster, or zero to keep the one on disk.
	Members func() int
	Log     *slog.Logger
}

// Store is the disk's copy of one table. Only Stats is safe for concurrent use.
type Store struct {
	options Options
	dir     string
	lock    *os.File
	// file is nil until there is one to append to. next is the one being rewritten.
	file, next *file
	members    int
	// pending is a frame that has left the table and not reached the file.
	pending []byte
	// damaged files are set aside when they are replaced. Stale ones may lack changes.
	damaged, stale bool
	// notBefore puts off the costly attempts: reading and rewriting.
	notBefore time.Time
	complaint rate.Sometimes
	// writeAt and minJournal are for tests to change.
	writeAt    func(*os.File, []byte, int64) (int, error)
	minJournal int64

	saving                               atomic.Bool
	size                                 atomic.Int64
	written, rewrites, failures, damages atomic.Uint64
}

// New returns a store that has not touched the disk yet.
func New(options Options) *Store {
	return &Store{options: options, writeAt: (*os.File).WriteAt, minJournal: minJournal, complaint: rate.Sometimes{Interval: time.Minute}}
}

// Stats is a snapshot of a store.
type Stats struct {
	// Saving is unset while changes do not reach the disk.
	Saving bool
	// Bytes is the size of the file.
	Bytes int64
	// Written counts bytes, and Damaged the files found torn or corrupt.
	Written, Rewrites, Failures, Damaged uint64
}

// Stats returns the store's health and totals.
func (s *Store) Stats() Stats {
	return Stats{
		Saving: s.saving.Load(), Bytes: s.size.Load(),
		Written: s.written.Load(), Rewrites: s.rewrites.Load(), Failures: s.failures.Load(), Damaged: s.damages.Load(),
	}
}

// Restore fills the table, which must not be in use yet. It returns how many
// members the cluster had, or zero.
func (s *Store) Restore() (members int) {
	err := s.open(s.restore)
	s.saving.Store(err == nil)
	s.report(err)
	return s.members
}

// Run saves until ctx ends, then saves once more and gives up the folder.
func (s *Store) Run(ctx context.Context) {
	defer s.close()
	for ticks := time.Tick(saveEvery); ctx.Err() == nil; {
		gc.Aside(func() { s.report(s.save(ctx)) })
		select {
		case <-ctx.Done():
		case <-ticks:
		}
	}
	s.notBefore = time.Time{}
	if err := s.save(ctx); err != nil {
		s.options.Log.Error("the last counts were not saved", "folder", s.dir, "error", err)
	}
}

func (s *Store) report(err error) {
	if err != nil {
		s.saving.Store(false)
		s.failures.Add(1)
		s.complaint.Do(func() {
			s.options.Log.Error("cannot save counts; limiting goes on from memory", "folder", s.dir, "error", err)
		})
	}
}

// save brings the disk up to date, from whatever state the last attempt left.
func (s *Store) save(ctx context.Context) error {
	if s.lock != nil && (!inPlace(s.lock, s.path(lockName)) || s.file != nil && !inPlace(s.file.File, s.path(fileName))) {
		s.options.Log.Warn("the state file was removed or replaced; writing it again", "folder", s.dir)
		s.close()
		s.stale = true
	}
	if s.lock == nil {
		if err := s.attempt(func() error { return s.open(s.merge(ctx)) }); err != nil || s.lock == nil {
			return err
		}
	}
	if s.file != nil {
		if err := s.appendChanges(ctx); err != nil {
			return err
		}
	}
	if s.incomplete() || s.damaged || ctx.Err() == nil && s.file.end-s.file.snapshot > max(s.file.snapshot, s.minJournal) {
		if err := s.attempt(func() error { return s.rewrite(ctx) }); err != nil {
			return err
		}
	}
	if !s.incomplete() && s.notBefore.IsZero() && !s.saving.Swap(true) {
		s.options.Log.Info("saving counts again", "folder", s.dir)
	}
	return nil
}

// incomplete reports whether only a rewrite can bring the disk up to date.
func (s *Store) incomplete() bool { return s.file == nil || s.stale }

// attempt runs a costly step, unless one failed too recently.
func (s *Store) attempt(step func() error) error {
	began := time.Now()
	if began.Before(s.notBefore) {
		return nil
	}
	s.notBefore = time.Time{}
	err := step()
	if err != nil {
		s.notBefore = time.Now().Add(min(patience*time.Since(began), time.Minute))
	}
	return err
}

// breathe lets calls run. A node that is stopping has none.
func breathe(ctx context.Context) {
	if ctx.Err() == nil {
		time.Sleep(breath)
	}
}
