package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"golang.org/x/time/rate"

	"extauthz/internal/explain"
	"extauthz/internal/gc"
	"extauthz/internal/replay"
)

type replayCmd struct {
	Rules       []string `env:"-" required:"" placeholder:"PATH" help:"A rule file or directory; repeatable."`
	Log         string   `arg:"" help:"An access log in Envoy's or Istio's default format, or JSON lines, gzipped or not; - is standard input."`
	Domain      string   `env:"-" placeholder:"NAME" help:"The domain to replay. Default: the only one, or the one that has sources."`
	Top         int      `env:"-" default:"10" help:"How many of the most refused clients to list."`
	Window      int      `env:"-" default:"100000" help:"How many lines a request may be from its place in order of start time."`
	ShowSecrets bool     `env:"-" help:"Print the values of secret keys, not their digests."`
	JSON        bool     `env:"-" help:"Report as JSON."`
}

// Validate refuses what the flags' types let through.
func (c *replayCmd) Validate() error {
	if c.Top < 0 || c.Window < 1 {
		return fmt.Errorf("--top %d, --window %d: want at least 0 and 1", c.Top, c.Window)
	}
	return nil
}

// Run reports what the rules would have done with a log. A log that breaks off is reported so far, and fails.
func (c *replayCmd) Run(env *environment) error {
	set, err := loadRules(env, c.Rules)
	if err != nil {
		return err
	}
	domain, err := explain.ChooseDomain(set, c.Domain, true)
	if err != nil {
		return usageError{fmt.Errorf("--domain: %w", err)}
	}
	log := os.Stdin
	if c.Log != "-" {
		if log, err = os.Open(c.Log); err != nil {
			return err
		}
		defer log.Close()
	}
	pacing, stop := context.WithCancel(env.ctx)
	var pacer sync.WaitGroup
	defer pacer.Wait()
	defer stop()
	pacer.Go(func() { gc.Run(pacing, func() int { return len(set.Rules()) }) })
	progress, erase := showProgress(env.stderr, log)
	report, failure := replay.Run(env.ctx, set, domain, log, replay.Options{Window: c.Window, Top: c.Top, ShowSecrets: c.ShowSecrets, Progress: progress})
	erase()
	if c.JSON {
		err = printJSON(env.stdout, report)
	} else {
		_, err = io.WriteString(env.stdout, formatReplay(&report))
	}
	if failure == nil && report.Requests == 0 && report.Unreadable > 0 {
		failure = errors.New("no request could be read")
	}
	if failure != nil {
		return fmt.Errorf("%s: %w", log.Name(), failure)
	}
	return err
}

// showProgress returns functions that rewrite and erase one line, if w is a terminal.
func showProgress(w io.Writer, log *os.File) (show func(lines int), erase func()) {
	file, _ := w.(*os.File)
	if info, err := file.Stat(); err != nil || info.Mode()&os.ModeCharDevice == 0 {
		return nil, func() {}
	}
	const clearLine = "\r\x1b[K"
	often := rate.Sometimes{Interval: 200 * time.Millisecond}
	return func(lines int) {
		often.Do(func() {
			share := ""
			at, _ := log.Seek(0, io.SeekCurrent) // a pipe has no position
			if info, err := log.Stat(); err == nil && at > 0 && info.Size() > 0 {
				share = fmt.Sprintf(", %d%%", 100*at/info.Size())
			}
			fmt.Fprintf(w, "%sread %s lines%s", clearLine, humanize.Comma(int64(lines)), share)
		})
	}, func() { fmt.Fprint(w, clearLine) }
}

func formatReplay(r *replay.Report) string {
	var text strings.Builder
	count := func(n int, noun string) string { return english.Plural(n, noun, "") }
	text.WriteString(count(r.Requests, "request"))
	if r.Requests > 0 {
		fmt.Fprintf(&text, " from %s to %s: %d would have been refused (%.1f%%)", r.From.Format(time.RFC3339), r.To.Format(time.RFC3339),
			r.Refused, 100*float64(r.Refused)/float64(r.Requests))
	}
	if r.Delayed > 0 {
		fmt.Fprintf(&text, ", and %d delayed", r.Delayed)
	}
	text.WriteString("\n")

	refusals := func(refused, shadowed int) string {
		if shadowed > 0 {
			return fmt.Sprintf("%d (shadow)", shadowed)
		}
		return fmt.Sprint(refused)
	}
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	if len(r.Rules) > 0 {
		fmt.Fprintln(table, "\nREFUSED\tREQUESTS\tRULE")
	}
	for _, rule := range r.Rules {
		fmt.Fprintf(table, "%s\t%d\t%s (%s)\n", refusals(rule.Refused, rule.Shadowed), rule.Requests, rule.Rule, rule.Place)
	}
	if len(r.Clients) > 0 {
		fmt.Fprintln(table, "\nREFUSED\tCLIENT\tRULE")
	}
	for _, client := range r.Clients {
		fmt.Fprintf(table, "%s\t%s\t%s\n", refusals(client.Refused, client.Shadowed), client.Descriptor, client.Rule)
	}
	table.Flush()

	var notes []string
	if r.Unreadable > 0 {
		note := "could not read " + count(r.Unreadable, "line")
		for _, bad := range r.Examples {
			note += fmt.Sprintf("\n  line %d: %s", bad.Line, bad.Reason)
		}
		notes = append(notes, note)
	}
	if r.NotHTTP > 0 {
		notes = append(notes, "left out "+count(r.NotHTTP, "TCP connection"))
	}
	for _, missing := range r.Missing {
		notes = append(notes, fmt.Sprintf("the log lacks %q for %s, so the limits that need it were skipped", missing.Input, count(missing.Requests, "request")))
	}
	if notes = append(notes, r.Notes...); len(notes) > 0 {
		fmt.Fprintf(&text, "\nnote: %s\n", strings.Join(notes, "\nnote: "))
	}
	return text.String()
}
