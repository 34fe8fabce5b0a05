// Bench measures a server's CPU and latency for a call, beside a tuned grpc-go
// server that does nothing and any rivals that it is given. It prints a Markdown table, and exits 1 if a node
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
	"regexp"
	"strings"
	"syscall"
	"time"
)

type options struct {
	node, ratelimit, limitador, redis string
	widths                            string
	spells                            int
	length                            time.Duration
	inFlight                          int
	rate                              float64
	maxRatio                          float64
}

func main() {
	var o options
	flag.StringVar(&o.node, "node", "", "the extauthz `binary` (default bin/extauthz)")
	flag.StringVar(&o.ratelimit, "ratelimit", "", "a `binary` of envoyproxy/ratelimit to measure too; needs -redis")
	flag.StringVar(&o.limitador, "limitador", "", "a `binary` of Limitador, with distributed storage, to measure too")
	flag.StringVar(&o.redis, "redis", "", "the redis-server `binary` for those")
	flag.StringVar(&o.widths, "widths", "", "a `regexp` that picks from "+strings.Join(ids(), ", "))
	flag.IntVar(&o.spells, "spells", 5, "spells of each kind, for each server")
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
	picked, err := regexp.Compile(o.widths)
	if err != nil {
		return fmt.Errorf("-widths: %w", err)
	}
	var rows []*row
	for _, w := range widths() {
		if !picked.MatchString(w.id) {
			continue
		}
		measured, err := measure(ctx, o, w)
		if err != nil {
			fmt.Print(table(rows))
			return fmt.Errorf("%s: %w", w.name, err)
		}
		rows = append(rows, measured...)
		fmt.Fprintln(os.Stderr, "bench: measured", w.id)
	}
	if len(rows) == 0 {
		return fmt.Errorf("-widths %q matches none", o.widths)
	}
	fmt.Print(table(rows), "\n", method(o))
	return judge(rows, o.maxRatio)
}

func ids() (list []string) {
	for _, w := range widths() {
		list = append(list, w.id)
	}
	return list
}
