package rulefiles

import (
	"context"
	"log/slog"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fsnotify/fsnotify"

	"extauthz/internal/rules"
)

// start runs a watcher until the test ends.
func start(t *testing.T, run func(ctx context.Context)) {
	var running sync.WaitGroup
	running.Go(func() { run(t.Context()) })
	t.Cleanup(running.Wait)
}

// Real events, with polling out of reach so that it cannot cover for them.
func TestWatchFollowsEveryWayOfSaving(t *testing.T) {
	plain := func(f folder) { f.write("rules/a.yaml", domain("old")) }
	mounted := func(f folder) { f.mount("..1", domain("old")) }
	remount := func(f folder) { f.mount("..2", domain("new")) }
	ways := []struct {
		name, path, want string
		before, change   func(folder)
	}{
		{"in place", "rules", "new", plain, func(f folder) { f.write("rules/a.yaml", domain("new")) }},
		{"ConfigMap", "rules", "new", mounted, remount},
		{"file of a ConfigMap", "rules/a.yaml", "new", mounted, remount},
		{"editor's rename", "rules/a.yaml", "new", plain, func(f folder) {
			f.write("rules/a.tmp", domain("new"))
			f.rename("rules/a.tmp", "rules/a.yaml")
		}},
		{"new subdirectory", "rules", "old new", plain, func(f folder) { f.write("rules/b/c/d.yaml", domain("new")) }},
		{"directory replaced", "rules", "new", plain, func(f folder) {
			f.rename("rules", "previous")
			f.write("rules/a.yaml", domain("new"))
		}},
		{"target of a link", "link", "new", func(f folder) { plain(f); f.link("link", "rules/a.yaml") },
			func(f folder) { f.write("rules/a.yaml", domain("new")) }},
	}

	// All run at once, since each spends its time waiting.
	folders, outcomes := make([]folder, len(ways)), make([]chan string, len(ways))
	for i, way := range ways {
		f, outcome := newFolder(t), make(chan string, 100)
		folders[i], outcomes[i] = f, outcome
		way.before(f)
		w := &watcher{paths: []string{f.path(way.path)}, poll: time.Hour}
		w.loaded = func(set *rules.Set, problems rules.Problems) { outcome <- f.outcome(set, problems) }
		start(t, func(ctx context.Context) { w.watch(ctx, nil, slog.New(slog.DiscardHandler)) })
	}
	await := func(i int, want string) {
		for got := ""; got != want; {
			select {
			case got = <-outcomes[i]:
			case <-time.After(time.Minute):
				t.Fatalf("%s: last loaded %q, want %q", ways[i].name, got, want)
			}
		}
	}
	for i, way := range ways {
		await(i, "old")
		way.change(folders[i])
	}
	for i, way := range ways {
		await(i, way.want)
	}
}

func TestUnchangedFilesAreNotParsedAgain(t *testing.T) {
	files := []rules.File{{Name: "a.yaml", Data: []byte(domain("same"))}}
	current, _ := rules.Parse(files)
	w := &watcher{version: current.Version(), input: current.Input()}
	parsing := testing.AllocsPerRun(3, func() { rules.Parse(files) })
	if loading := testing.AllocsPerRun(3, func() { w.load(files, nil, false) }); loading > parsing/4 {
		t.Errorf("%v allocations, where parsing takes %v", loading, parsing)
	}
}

// A timeline is a watcher of a.yaml on a fake clock, with events sent by hand.
type timeline struct {
	folder
	events   chan fsnotify.Event
	reload   chan struct{}
	outcomes chan string
}

func inTimeline(t *testing.T, story func(*timeline)) {
	synctest.Test(t, func(t *testing.T) {
		tl := &timeline{newFolder(t), make(chan fsnotify.Event), make(chan struct{}), make(chan string, 100)}
		tl.write("a.yaml", domain("d100"))
		current, _ := Load([]string{tl.root})
		w := &watcher{paths: []string{tl.root}, poll: poll, version: current.Version(), input: current.Input()}
		w.loaded = func(set *rules.Set, problems rules.Problems) { tl.outcomes <- tl.outcome(set, problems) }
		start(t, func(ctx context.Context) { w.run(ctx, tl.reload, tl.events, nil) })
		tl.expect(2*time.Second, "")
		story(tl)
	})
}

func (tl *timeline) save(text string) {
	tl.write("a.yaml", text)
	tl.notify("a.yaml")
}

func (tl *timeline) notify(name string) {
	tl.events <- fsnotify.Event{Name: tl.path(name), Op: fsnotify.Write}
}

// expect lets time pass, and checks what was loaded in it.
func (tl *timeline) expect(wait time.Duration, want string) {
	tl.t.Helper()
	time.Sleep(wait)
	synctest.Wait()
	var got []string
	for len(tl.outcomes) > 0 {
		got = append(got, <-tl.outcomes)
	}
	if strings.Join(got, "; ") != want {
		tl.t.Errorf("loaded %q, want %q", got, want)
	}
}

func TestWatchWaitsForASlowWriter(t *testing.T) {
	inTimeline(t, func(tl *timeline) {
		for _, part := range []string{"", "domain: a\n", "domain: a\n---\ndomain: b\n"} {
			tl.save(part)
			tl.expect(900*time.Millisecond, "")
		}
		tl.expect(600*time.Millisecond, "a b")
	})
}

func TestWatchRefusesAFileCutShort(t *testing.T) {
	inTimeline(t, func(tl *timeline) {
		tl.save(strings.TrimSuffix(domain("d100"), "00\n"))
		tl.expect(time.Minute, "[a.yaml:2:11: the file seems cut short within this line: "+
			"finish writing it, or end it with a line break]")
		tl.save(domain("d100"))
		tl.expect(2*time.Second, "d100") // the same rules, but the error is over
		tl.save(strings.TrimSuffix(domain("d100"), "\n"))
		tl.expect(2*time.Second, "d100")
		tl.save(domain("d1"))
		tl.expect(2*time.Second, "d1")
	})
}

func TestWatchSkipsUnchangedRulesUnlessAsked(t *testing.T) {
	inTimeline(t, func(tl *timeline) {
		tl.save(domain("d100"))
		tl.expect(time.Minute, "")
		tl.reload <- struct{}{}
		tl.expect(0, "d100")
	})
}

func TestWatchIsNotHeldUpByABusyNeighbour(t *testing.T) {
	inTimeline(t, func(tl *timeline) {
		tl.save(domain("new"))
		for range 40 {
			tl.notify("../access.log")
			time.Sleep(50 * time.Millisecond)
		}
		tl.expect(0, "new")
	})
}

func TestWatchSeesAWriteThatKeepsSizeAndTime(t *testing.T) {
	inTimeline(t, func(tl *timeline) {
		before, err := os.Stat(tl.path("a.yaml"))
		tl.must(err)
		tl.save(domain("d200"))
		tl.must(os.Chtimes(tl.path("a.yaml"), time.Time{}, before.ModTime()))
		tl.expect(2*time.Second, "d200")
	})
}

func TestWatchPollsWhereNoEventComes(t *testing.T) {
	inTimeline(t, func(tl *timeline) {
		tl.write("a.yaml", domain("new"))
		tl.expect(poll+2*time.Second, "new")
	})
}
