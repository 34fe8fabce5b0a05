// Compare runs one overload under each guard, prints a Markdown table and
// draws a plot. It exits 1 if adaptive limits miss a mark.
package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"extauthz/tools/chart"
	"extauthz/tools/overload"
	"extauthz/tools/rig"
)

// column is one guard's run.
type column struct {
	name string
	overload.Result
}

func main() {
	plot := flag.String("plot", "docs/images/overload.svg", "the `file` to draw")
	flag.Parse()
	if flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := run(ctx, *plot); err != nil {
		fmt.Fprintln(os.Stderr, "overload:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, plot string) error {
	var columns []column
	var misses error
	for _, guard := range []overload.Guard{overload.Static, overload.Concurrency, overload.Adaptive} {
		fmt.Fprintf(os.Stderr, "%s, for %v\n", guard.Name, overload.Whole.To)
		result, err := measure(ctx, guard)
		if err != nil {
			return fmt.Errorf("%s: %w", guard.Name, err)
		}
		fmt.Fprintln(os.Stderr, result)
		columns = append(columns, column{guard.Name, result})
		if guard == overload.Adaptive {
			misses = result.Judge()
		}
	}
	fmt.Print(table(columns))
	var svg bytes.Buffer
	if err := chart.SVG(&svg, panels(columns)); err != nil {
		return err
	}
	return errors.Join(os.WriteFile(plot, svg.Bytes(), 0o644), misses)
}

func measure(ctx context.Context, guard overload.Guard) (overload.Result, error) {
	r, err := rig.New()
	if err != nil {
		return overload.Result{}, err
	}
	result, err := overload.Run(ctx, r, guard)
	return result, errors.Join(err, r.Close())
}
