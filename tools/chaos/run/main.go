// Run plays the fault cases whose names match a regular expression, or all of
// them, and prints a Markdown table. It exits 1 if any misses a mark.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"sync"
	"syscall"

	"extauthz/tools/chaos"
)

func main() {
	pattern := flag.String("cases", "", "play only the cases whose names match this `regexp`")
	parallel := flag.Int("parallel", 2, "how many cases may run at once")
	tries := flag.Int("tries", 5, "the most tries of a case whose misses come with a stall of the machine")
	logs := flag.Bool("logs", false, "show the processes' last lines after a miss")
	flag.Parse()
	if flag.NArg() > 0 || *parallel < 1 || *tries < 1 {
		flag.Usage()
		os.Exit(2)
	}
	cases, err := choose(*pattern)
	if err != nil {
		fmt.Fprintln(os.Stderr, "chaos:", err)
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	results := playAll(cases, *parallel, func(c chaos.Case) chaos.Result {
		result := c.Play(ctx, *tries, func(r chaos.Result) { fmt.Fprintf(os.Stderr, "%s, set aside after a stall: %v\n", c.Name, r) })
		fmt.Fprintf(os.Stderr, "%s: %v\n", c.Name, result)
		if *logs {
			fmt.Fprint(os.Stderr, result.Logs)
		}
		return result
	})
	fmt.Print(table(cases, results))
	if slices.ContainsFunc(results, func(r chaos.Result) bool { return len(r.Misses) > 0 }) {
		os.Exit(1)
	}
}

func choose(pattern string) ([]chaos.Case, error) {
	wanted, err := regexp.Compile(pattern)
	if err != nil {
		return nil, fmt.Errorf("-cases: %w", err)
	}
	var cases []chaos.Case
	var names []string
	for _, c := range chaos.Cases() {
		if names = append(names, c.Name); wanted.MatchString(c.Name) {
			cases = append(cases, c)
		}
	}
	if len(cases) == 0 {
		return nil, fmt.Errorf("-cases %q matches none of %v", pattern, names)
	}
	return cases, nil
}

func playAll(cases []chaos.Case, parallel int, play func(chaos.Case) chaos.Result) []chaos.Result {
	results := make([]chaos.Result, len(cases))
	places := make(chan struct{}, parallel)
	var playing sync.WaitGroup
	for i, c := range cases {
		if c.Alone {
			playing.Wait()
			results[i] = play(c)
			continue
		}
		places <- struct{}{}
		playing.Go(func() {
			results[i] = play(c)
			<-places
		})
	}
	playing.Wait()
	return results
}
