package main

import (
	"bytes"
	"context"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"extauthz/tools/chart"
	"extauthz/tools/rig"
)

func testOptions(t *testing.T) options {
	t.Helper()
	node, err := rig.RepoPath("bin/extauthz")
	if err != nil {
		t.Fatal(err)
	}
	return options{node: node, turns: 1}
}

func TestCallsOverHTTPMeetALimit(t *testing.T) {
	for _, id := range []string{"json", "envoy"} {
		var out bytes.Buffer
		err := onStage(t.Context(), testOptions(t), nodes(1, false), widthNamed(id), func(ctx context.Context, s *stage) error {
			order, err := json.Marshal(spell{Width: id, Addrs: s.target.http, Length: time.Minute, Calls: 50, InFlight: 4, Kind: nodeKind})
			if err != nil {
				return err
			}
			return generate(ctx, string(order), &out)
		})
		if err != nil || !strings.Contains(out.String(), `"Calls":50,`) {
			t.Errorf("%s: report %q, error %v; want 50 calls", id, &out, err)
		}
	}
}

func TestEachJobRuns(t *testing.T) {
	for _, j := range jobs() {
		if seconds, err := j.time(t.Context(), testOptions(t), j.usual/20); err != nil || len(seconds) != 1 {
			t.Errorf("%s: %v, %v; want one run", j.name, seconds, err)
		}
	}
}

func TestPlotShowsClustersOfThree(t *testing.T) {
	var rows []*row
	for i, s := range []server{{name: "Floor", size: 1}, nodes(1, false), nodes(3, true), nodes(3, false)} {
		rows = append(rows, &row{server: s, width: width{id: "plain"}, micros: []float64{float64(2 + i)}, p99Millis: []float64{1}})
		rows[i].floor = rows[0]
	}
	var svg strings.Builder
	if err := chart.BarSVG(&svg, bars(rows)); err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]bool{">Floor<": true, ">500<": true, ">extauthz × 3<": true, ">250<": true, "× 1": false, "sharing": false} {
		if strings.Contains(svg.String(), text) != want {
			t.Errorf("the plot has %q: %t, want %t", text, !want, want)
		}
	}
}
