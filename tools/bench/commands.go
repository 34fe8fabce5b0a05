package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"time"

	"extauthz/tools/rig"
)

// job is a command on an input of some size. It returns a function that runs it once.
type job struct {
	name, unit string
	usual      int
	prepare    func(ctx context.Context, r *rig.Rig, binary string, size int) (run func() error, err error)
}

func jobs() []job {
	const (
		text = `[%s] "GET /orders/7?page=2 HTTP/1.1" 200 - 0 512 %d 2 "%s" "curl/8.5.0" "9f1c1a52-7d0e-4b55-a1f7-3c1b6f0e8d21" "shop.test" "10.9.0.1:80"`
		json = `{"start_time":"%s","method":"GET","path":"/orders/7?page=2","response_code":200,"bytes_sent":512,"duration":%d,` +
			`"downstream_remote_address":"%s:4100","user_agent":"curl/8.5.0","authority":"shop.test","upstream_host":"10.9.0.1:80"}`
	)
	return []job{
		{"`check`", "rules", 10_000, prepareCheck},
		{"Reload", "rules", 10_000, prepareReload},
		{"`replay`, text", "lines", 200_000, prepareReplay(text)},
		{"`replay`, JSON", "lines", 200_000, prepareReplay(json)},
	}
}

// commands times each job at its usual size and at ten times that, on all cores.
func commands(ctx context.Context, o options) (string, error) {
	table := "| Command | Input | Seconds | A second |\n|---|--:|--:|--:|\n"
	for _, j := range jobs() {
		for _, size := range []int{j.usual, 10 * j.usual} {
			seconds, err := j.time(ctx, o, size)
			if err != nil {
				return table, fmt.Errorf("%s: %w", j.name, err)
			}
			table += fmt.Sprintf("| %s | %s %s | %s | %s |\n", j.name, grouped(float64(size)), j.unit, spread(seconds, 2), grouped(float64(size)/median(seconds)))
		}
	}
	return table, nil
}

func (j job) time(ctx context.Context, o options, size int) (seconds []float64, err error) {
	r, err := rig.New()
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, r.Close()) }()
	run, err := j.prepare(ctx, r, o.node, size)
	for err == nil && len(seconds) < o.turns {
		began := time.Now()
		err = run()
		seconds = append(seconds, time.Since(began).Seconds())
	}
	return seconds, err
}

// writeRules writes a rule for each client, as people lay them out.
func writeRules(r *rig.Rig, size int) (string, error) {
	const rule = "  - key: client\n    value: client-%[1]d\n    rate_limit:\n      unit: minute\n      requests_per_unit: 1%[3]d\n"
	return r.WriteFile("rules.yaml", rulesOf("", lines(size, rule)))
}

func output(ctx context.Context, r *rig.Rig, binary string, args ...string) (string, error) {
	p, err := r.Start(rig.Command{Path: binary, Args: args})
	if err != nil {
		return "", err
	}
	if err := p.Wait(ctx); err != nil {
		return "", fmt.Errorf("%w\n%s", err, p.Logs())
	}
	return p.Logs(), nil
}

func prepareCheck(ctx context.Context, r *rig.Rig, binary string, size int) (func() error, error) {
	rules, err := writeRules(r, size)
	return func() error {
		_, err := output(ctx, r, binary, "check", rules)
		return err
	}, err
}

func prepareReload(ctx context.Context, r *rig.Rig, binary string, size int) (func() error, error) {
	rules, err := writeRules(r, size)
	if err != nil {
		return nil, err
	}
	node, err := r.Node(rig.NodeConfig{Binary: binary, Rules: rules})
	if err != nil {
		return nil, err
	}
	loads := func() int { return strings.Count(node.Logs(), "rules loaded") }
	return func() error {
		before := loads()
		if err := node.Signal(syscall.SIGHUP); err != nil {
			return err
		}
		return node.Await(ctx, func(context.Context) error {
			if loads() == before {
				return errors.New("no reload")
			}
			return nil
		})
	}, node.AwaitReady(ctx)
}

// prepareReplay logs 1,000 requests a second from 10,000 addresses, one of them far over its limit.
func prepareReplay(format string) func(context.Context, *rig.Rig, string, int) (func() error, error) {
	return func(ctx context.Context, r *rig.Rig, binary string, size int) (func() error, error) {
		var text strings.Builder
		for i := range size {
			client, millis := i*7919%10_000*min(i%8, 1), i*31%200
			start := time.UnixMilli(1.8e12 + int64(i-millis)).UTC().Format("2006-01-02T15:04:05.000Z")
			fmt.Fprintf(&text, format+"\n", start, millis, fmt.Sprintf("10.0.%d.%d", client/256, client%256))
		}
		log, err := r.WriteFile("access.log", text.String())
		if err != nil {
			return nil, err
		}
		rules, err := r.WriteFile("rules.yaml", rulesOf("sources: {client: {from: remote_address}}", "- {key: client, rate_limit: {unit: minute, requests_per_unit: 600}}"))
		return func() error {
			out, err := output(ctx, r, binary, "replay", "--json", "--rules", rules, log)
			var got struct{ Requests, Refused int }
			if err == nil && (json.Unmarshal([]byte(out), &got) != nil || got.Requests != size || got.Refused == 0) {
				err = fmt.Errorf("want %d requests, some refused:\n%s", size, out)
			}
			return err
		}, err
	}
}
