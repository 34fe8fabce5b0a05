// Bench measures a server's CPU and latency for a call, beside a tuned grpc-go
// server that does nothing. It prints a Markdown table, and exits 1 if a node
// costs too much more than that floor. It needs Linux.
//
// The floor and the load generator are this program again, run as "bench floor
// ADDR" and "bench generate SPELL", so that each has its own process and core.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"
)

type options struct {
	node     string
	spells   int
	length   time.Duration
	inFlight int
	rate     float64
	maxRatio float64
}

func main() {
	var o options
	flag.StringVar(&o.node, "node", "", "the extauthz `binary` (default bin/extauthz)")
	flag.IntVar(&o.spells, "spells", 7, "spells of each kind, for each server")
	flag.DurationVar(&o.length, "spell", 2*time.Second, "the length of a spell")
	flag.IntVar(&o.inFlight, "in-flight", 128, "calls in flight in a saturated spell")
	flag.Float64Var(&o.rate, "rate", 5000, "calls a second in a latency spell")
	flag.Float64Var(&o.maxRatio, "max-ratio", 1.3, "the most CPU that a node may take, as a multiple of the floor's")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	var err error
	switch args := flag.Args(); {
	case len(args) == 2 && args[0] == "floor":
		err = serveFloor(ctx, args[1])
	case len(args) == 2 && args[0] == "generate":
		err = generate(ctx, args[1], os.Stdout)
	case len(args) == 0 && o.spells > 0 && o.length > 0 && o.inFlight > 0 && o.rate > 0:
		err = run(ctx, o)
	default:
		fmt.Fprintln(os.Stderr, "bench: want no arguments, and every number above zero")
		flag.Usage()
		os.Exit(2)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, o options) error {
	var rows []*row
	for _, w := range widths() {
		measured, err := measure(ctx, o, w)
		if err != nil {
			return fmt.Errorf("%s: %w", w.name, err)
		}
		rows = append(rows, measured...)
	}
	fmt.Print(table(rows), "\n", method(o))
	return judge(rows, o.maxRatio)
}
