// Bench measures a server's CPU and latency for a call, beside a tuned grpc-go
// server that does nothing and any rivals that it is given. It also times commands,
// and weighs keys. It prints Markdown tables, and exits 1 if a node costs too much
// more than that floor. It needs Linux.
//
// The floor and the load generator are this program again, run as "bench floor
// ADDR" and "bench generate SPELL", so that each has its own process and core.
package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"net/netip"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"extauthz/tools/chart"
)

type options struct {
	node, ratelimit, limitador, redis string
	service                           []netip.AddrPort
	pids, keys                        []int
	only, plot                        string
	turns                             int
	warmUp, length                    time.Duration
	inFlight                          int
	rate                              float64
	maxRatio                          float64
}

// part is a table apart from the widths.
type part struct {
	id      string
	measure func(context.Context, options) (table string, err error)
}

func parts() []part { return []part{{"commands", commands}, {"memory", memory}} }

func main() {
	var o options
	flag.StringVar(&o.node, "node", "bin/extauthz", "the extauthz `binary`")
	flag.StringVar(&o.ratelimit, "ratelimit", "", "a `binary` of envoyproxy/ratelimit to measure too; needs -redis")
	flag.StringVar(&o.limitador, "limitador", "", "a `binary` of Limitador, with distributed storage, to measure too")
	flag.StringVar(&o.redis, "redis", "", "the redis-server `binary` for those")
	flag.Func("service", "the gRPC `IP:PORT`s, with commas, of a running service to measure too; \"bench rules WIDTH\" prints what it must enforce",
		list(&o.service, netip.ParseAddrPort))
	flag.Func("pids", "the `IDs`, with commas, of all of that service's processes", list(&o.pids, strconv.Atoi))
	flag.StringVar(&o.only, "only", "", "a `regexp` that picks whole names from "+strings.Join(ids(), ", "))
	flag.StringVar(&o.plot, "plot", "", "an SVG `file` to draw the plain width in")
	flag.Func("keys", "the `sizes`, with commas, of the tables to weigh (default 1000000,10000000)", list(&o.keys, strconv.Atoi))
	flag.IntVar(&o.turns, "turns", 5, "turns for each server")
	flag.DurationVar(&o.warmUp, "warm-up", 2*time.Second, "the least time under load before a server is measured")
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
	case len(args) == 2 && args[0] == "rules" && widthNamed(args[1]).id != "":
		fmt.Println(widthNamed(args[1]).rules)
	case len(args) == 0 && o.turns > 0 && o.length > 0 && o.inFlight > 0 && o.rate > 0 && (o.service == nil) == (o.pids == nil):
		err = run(ctx, o)
	default:
		fmt.Fprintln(os.Stderr, "bench: want no arguments, every number above zero, and -service and -pids together")
		flag.Usage()
		os.Exit(2)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func list[T any](into *[]T, parse func(string) (T, error)) func(string) error {
	return func(text string) error {
		for word := range strings.SplitSeq(text, ",") {
			value, err := parse(word)
			if err != nil {
				return err
			}
			*into = append(*into, value)
		}
		return nil
	}
}

func run(ctx context.Context, o options) error {
	if o.only == "" {
		o.only = ".*"
	}
	picked, err := regexp.Compile("^(" + o.only + ")$")
	if err != nil {
		return fmt.Errorf("-only: %w", err)
	}
	if !slices.ContainsFunc(ids(), picked.MatchString) {
		return fmt.Errorf("-only %q matches none of %s", o.only, strings.Join(ids(), ", "))
	}
	rows, err := measureWidths(ctx, o, picked)
	if len(rows) > 0 {
		fmt.Print(table(rows), "\n", gossipCost(rows), method(o))
	}
	for _, p := range parts() {
		if err == nil && picked.MatchString(p.id) {
			var table string
			table, err = p.measure(ctx, o)
			fmt.Print("\n", table)
		}
	}
	if err == nil && o.plot != "" {
		var svg bytes.Buffer
		if err = chart.BarSVG(&svg, bars(rows)); err == nil {
			err = os.WriteFile(o.plot, svg.Bytes(), 0o644)
		}
	}
	return errors.Join(err, judge(rows, o.maxRatio))
}

// measureWidths returns the rows so far, even with an error.
func measureWidths(ctx context.Context, o options, picked *regexp.Regexp) (rows []*row, err error) {
	for _, w := range widths() {
		if picked.MatchString(w.id) {
			measured, err := measure(ctx, o, w)
			if err != nil {
				return rows, fmt.Errorf("%s: %w", w.name, err)
			}
			rows = append(rows, measured...)
			fmt.Fprintln(os.Stderr, "bench: measured", w.id)
		}
	}
	return rows, nil
}

func ids() (list []string) {
	for _, w := range widths() {
		list = append(list, w.id)
	}
	for _, p := range parts() {
		list = append(list, p.id)
	}
	return list
}
