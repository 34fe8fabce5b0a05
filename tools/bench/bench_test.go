package main

import (
	"bytes"
	"context"
	"encoding/json"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	"extauthz/internal/rules"
	"extauthz/tools/load"
	"extauthz/tools/rig"
)

func TestTableAndVerdict(t *testing.T) {
	base := &row{name: "floor", width: width{name: "w", judged: true}, micros: []float64{10, 20, 8}, perSecond: []float64{9}, p99Millis: []float64{1}}
	base.floor = base
	node := &row{
		name: "node", kind: nodeKind, size: 1, width: base.width, floor: base,
		micros: []float64{14, 22, 12}, perSecond: []float64{4, 8}, p99Millis: []float64{0.5, 0.25, 3},
	}
	rows := []*row{base, node}
	want := "| w | node | 14.0 (12.0–22.0) | 1.40 (1.10–1.50) | 6 | 0.50 (0.25–3.00) |\n"
	if got := table(rows); !strings.HasSuffix(got, want) {
		t.Errorf("table:\n%swant it to end:\n%s", got, want)
	}
	if judge(rows, 1.3) == nil {
		t.Error("1.4 times the floor passed a bound of 1.3")
	}
	if err := judge(rows, 1.45); err != nil {
		t.Error(err)
	}
}

func TestGossipIsComparedTurnByTurn(t *testing.T) {
	w := widthNamed("gossip")
	var rows []*row
	for i, s := range servers(options{}, w) {
		rows = append(rows, &row{server: s, width: w, micros: [][]float64{{1, 1, 1}, {11, 26, 12}, {10, 20, 10}}[i]})
	}
	if got := gossipCost(rows); strings.Count(got, "\n") != 1 || !strings.Contains(got, "1.20 (1.10–1.30) times") {
		t.Errorf("got %q, want one line with 1.20 (1.10–1.30)", got)
	}
}

func TestEachWidthsRulesLoad(t *testing.T) {
	for _, w := range widths() {
		if _, problems := rules.Parse([]rules.File{{Name: w.id, Data: []byte(w.rules)}}); len(problems) > 0 {
			t.Error(problems[0])
		}
	}
}

func TestGeneratorAgainstTheFloor(t *testing.T) {
	addr, err := rig.ForTest(t).Addr()
	if err != nil {
		t.Fatal(err)
	}
	var serving sync.WaitGroup
	t.Cleanup(serving.Wait)
	serving.Go(func() {
		if err := serveFloor(t.Context(), addr.String()); err != nil {
			t.Error(err)
		}
	})
	if err := rig.Poll(t.Context(), func(context.Context) error {
		conn, err := load.Dial(addr.String())
		if err != nil {
			return err
		}
		return conn.Close()
	}); err != nil {
		t.Fatal(err)
	}

	for _, expected := range []kind{floorKind, nodeKind, rivalKind} {
		limited := expected != floorKind
		order, err := json.Marshal(spell{
			Width: widths()[0].id, Addrs: []netip.AddrPort{addr}, Length: time.Minute, Calls: 50, InFlight: 4, Kind: expected,
		})
		if err != nil {
			t.Fatal(err)
		}
		var out bytes.Buffer
		err = generate(t.Context(), string(order), &out)
		if limited && (err == nil || !strings.Contains(err.Error(), "no limit")) {
			t.Errorf("error = %v, want the floor to be found limiting nothing", err)
		}
		if !limited && (err != nil || !strings.Contains(out.String(), `"Calls":50,`)) {
			t.Errorf("report %q, error %v; want 50 calls", &out, err)
		}
	}
}
