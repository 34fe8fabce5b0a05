package rulefiles

import (
	"bytes"
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/fsnotify/fsnotify"

	"extauthz/internal/gc"
	"extauthz/internal/rules"
)

const (
	// debounce gathers a burst of events into one look at the files.
	debounce = 100 * time.Millisecond
	// settle is how long files must stay the same before they are read. Half
	// of a YAML file is often valid, so only time shows that its writer is done.
	settle = time.Second
	// poll catches what raises no event: a network file system, or a link
	// swapped further up the path.
	poll = 5 * time.Second
)

// Watch loads the rules again when their files change, and at once on each
// receive from reload, until ctx ends. It hands each outcome to loaded, with a
// nil set on errors. current is the set in force; a change since it was loaded
// is not missed.
func Watch(ctx context.Context, paths []string, current *rules.Set, reload <-chan struct{}, log *slog.Logger,
	loaded func(*rules.Set, rules.Problems),
) {
	w := &watcher{paths: paths, poll: poll, loaded: loaded}
	if current != nil {
		w.version, w.input = current.Version(), current.Input()
	}
	w.watch(ctx, reload, log)
}

func (w *watcher) watch(ctx context.Context, reload <-chan struct{}, log *slog.Logger) {
	notifier, err := fsnotify.NewWatcher()
	if err != nil {
		log.Warn("cannot watch rule files; changes will load late", "every", poll, "error", err)
		w.run(ctx, reload, nil, nil)
		return
	}
	w.subscribe = subscriber(notifier, log)
	w.run(ctx, reload, notifier.Events, notifier.Errors)
	if err := notifier.Close(); err != nil {
		log.Warn("cannot stop watching rule files", "error", err)
	}
}

// subscriber returns a function that makes the notifier watch exactly the given
// sorted directories.
func subscriber(notifier *fsnotify.Watcher, log *slog.Logger) func(dirs []string) {
	warned := false
	return func(dirs []string) {
		for _, dir := range notifier.WatchList() {
			if _, wanted := slices.BinarySearch(dirs, dir); !wanted {
				_ = notifier.Remove(dir) // It fails only if the directory has gone.
			}
		}
		for _, dir := range dirs {
			if err := notifier.Add(dir); err != nil && !warned {
				warned = true
				log.Warn("cannot watch a rule directory; its changes may load late", "directory", dir, "every", poll, "error", err)
			}
		}
	}
}

// A watcher takes an event only as a hint to list the files again. That treats
// all ways of saving alike, and a busy neighbour cannot hold up a reload.
type watcher struct {
	paths     []string
	poll      time.Duration
	subscribe func(dirs []string) // nil without events
	loaded    func(*rules.Set, rules.Problems)

	seen      *listing
	changedAt time.Time      // zero once seen has been loaded
	version   string         // of the last outcome; empty after errors
	input     rules.Checksum // of the last outcome; zero after errors
	good      []rules.File
}

func (w *watcher) run(ctx context.Context, reload <-chan struct{}, events <-chan fsnotify.Event, failures <-chan error) {
	w.look()
	w.good, _ = w.seen.read() // Its problems are reported once the files have settled.

	ticker := time.NewTicker(w.poll)
	defer ticker.Stop()
	due := time.After(debounce)
	for {
		hinted := true
		select {
		case <-ctx.Done():
			return
		case event := <-events:
			w.note(event)
		case <-failures: //nolint:errcheck // Whatever the cause, events were lost.
		case <-ticker.C:
		case <-reload:
			w.look()
			files, problems := w.seen.read()
			w.load(files, problems, true)
			hinted = false
		case <-due:
			due = nil
			w.step()
			hinted = !w.changedAt.IsZero()
		}
		if hinted && due == nil {
			due = time.After(debounce)
		}
	}
}

// note catches a write that leaves a file's size and time as they were.
func (w *watcher) note(event fsnotify.Event) {
	if event.Has(fsnotify.Write) && w.seen.hasRules[event.Name] {
		w.changedAt = time.Now()
	}
}

// look lists the files, and reports whether they have changed.
func (w *watcher) look() bool {
	before := w.seen
	w.seen = list(w.paths)
	if w.subscribe != nil {
		w.subscribe(w.seen.dirs)
	}
	// A file may have come to a new directory before it was watched.
	if before != nil && before.same(w.seen) && slices.Equal(before.dirs, w.seen.dirs) {
		return false
	}
	w.changedAt = time.Now()
	return true
}

// step loads the files if they have changed and then settled.
func (w *watcher) step() {
	if w.look() || w.changedAt.IsZero() || time.Since(w.changedAt) < settle {
		return
	}
	files, problems := w.seen.read()
	if w.look() {
		return
	}
	w.load(files, append(problems, cutShort(w.good, files)...), false)
}

// load hands on an outcome, unless it is the rules already in force and no one asked.
func (w *watcher) load(files []rules.File, unread rules.Problems, asked bool) {
	w.changedAt = time.Time{}
	// Files are read again after every start, and parsing many rules takes a second.
	if !asked && len(unread) == 0 && rules.ChecksumOf(files) == w.input {
		w.good = files
		return
	}
	var set *rules.Set
	var problems rules.Problems
	gc.Aside(func() { set, problems = parse(files, unread) })
	before := w.version
	w.version, w.input = "", rules.Checksum{}
	if set != nil {
		w.version, w.input, w.good = set.Version(), set.Input(), files
	}
	if asked || set == nil || w.version != before {
		w.loaded(set, problems)
	}
}

// cutShort finds files that are their earlier selves, broken off within a line.
// Their writer has stalled or died, and "100" may have become "1".
func cutShort(earlier, files []rules.File) rules.Problems {
	whole := make(map[string][]byte, len(earlier))
	for _, file := range earlier {
		whole[file.Name] = file.Data
	}
	var problems rules.Problems
	for _, file := range files {
		lost, isPrefix := bytes.CutPrefix(whole[file.Name], file.Data)
		restOfLine, _, _ := bytes.Cut(lost, []byte("\n"))
		if !isPrefix || len(bytes.TrimSpace(restOfLine)) == 0 {
			continue
		}
		if line, column := rules.End(file.Data); column > 1 {
			problems = append(problems, rules.Problem{
				File: file.Name, Line: line, Column: column,
				Message: "the file seems cut short within this line: finish writing it, or end it with a line break",
			})
		}
	}
	return problems
}
