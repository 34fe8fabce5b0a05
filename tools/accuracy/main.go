// Accuracy measures how exactly clusters of real extauthz processes keep their
// limits. It prints a Markdown table, and exits 1 if any cell misses its mark.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"syscall"

	"extauthz/tools/rig"
)

// setup is one column of the table.
type setup struct {
	bus   rig.Bus
	nodes int
}

func (s setup) String() string { return fmt.Sprintf("%s-%d", s.bus, s.nodes) }

type options struct {
	binary    string
	runs      int
	inFlight  int
	scenarios []scenario
	setups    []setup
}

func main() {
	o := options{
		scenarios: scenarios(),
		setups:    []setup{{rig.External, 3}, {rig.External, 5}, {rig.Embedded, 3}, {rig.Embedded, 5}},
	}
	flag.StringVar(&o.binary, "node", "", "the extauthz `binary` (default bin/extauthz)")
	flag.IntVar(&o.runs, "runs", 7, "runs of each scenario, each on fresh keys")
	flag.IntVar(&o.inFlight, "in-flight", 0, "the most calls of a burst in flight to each node (default all of them)")
	flag.Func("scenarios", fmt.Sprintf("a `regexp` that picks from %v", o.scenarios), pick(&o.scenarios))
	flag.Func("clusters", fmt.Sprintf("a `regexp` that picks from %v", o.setups), pick(&o.setups))
	flag.Parse()
	if o.runs < 1 || o.inFlight < 0 || flag.NArg() > 0 {
		fmt.Fprintln(os.Stderr, "accuracy: want no arguments, -runs of 1 or more, and -in-flight of 0 or more")
		flag.Usage()
		os.Exit(2)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := run(ctx, o); err != nil {
		fmt.Fprintln(os.Stderr, "accuracy:", err)
		os.Exit(1)
	}
}

// pick returns a flag's parser, which keeps the items whose names match.
func pick[T fmt.Stringer](items *[]T) func(string) error {
	return func(pattern string) error {
		re, err := regexp.Compile(pattern)
		if err != nil {
			return err
		}
		*items = slices.DeleteFunc(*items, func(item T) bool { return !re.MatchString(item.String()) })
		if len(*items) == 0 {
			return errors.New("it matches none")
		}
		return nil
	}
}

func run(ctx context.Context, o options) error {
	var columns [][]cell
	var misses []error
	for _, s := range o.setups {
		column, err := measure(ctx, o, s)
		if err != nil {
			return fmt.Errorf("%s: %w", s, err)
		}
		columns = append(columns, column)
		for i, c := range column {
			if c.miss != nil {
				misses = append(misses, fmt.Errorf("%s on %s: %w", o.scenarios[i], s, c.miss))
			}
		}
	}
	fmt.Print(table(o, columns))
	if len(misses) > 0 {
		return fmt.Errorf("%d missed:\n%w", len(misses), errors.Join(misses...))
	}
	return nil
}
