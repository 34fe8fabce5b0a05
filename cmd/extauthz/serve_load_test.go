package main

import (
	"log/slog"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"extauthz/internal/adaptive"
)

const pushedLoad = `domain: prod
load: {platform: {push: {queue_depth: 500}}}
descriptors:
  - {key: k, rate_limit: {unit: minute, requests_per_unit: 600, adaptive: {load: platform}}}
`

func TestLoadChangesAreOneLine(t *testing.T) {
	status := func(state adaptive.State, cause string, factor float64, health adaptive.Health) adaptive.Status {
		return adaptive.Status{
			Load: "db", State: state, Cause: cause, Factors: [...]float64{factor, 1, 1},
			Signals: []adaptive.Signal{{Name: "other", Health: adaptive.Under}, {Name: "cpu", Health: health, Value: 0.912345, Target: 0.8}},
		}
	}
	over, reducing := status(adaptive.Normal, "", 1, adaptive.Over), status(adaptive.Reducing, "cpu", 1.0/3, adaptive.Over)
	for _, c := range []struct {
		before, after adaptive.Status
		want          string
	}{
		{over, reducing, `WARN msg="limits changed" load=db state=reducing cause=cpu value=0.9123 target=0.8 factor.low=0.3333 factor.normal=1 factor.high=1`},
		{reducing, status(adaptive.Reducing, "cpu", 0.5, adaptive.Stale),
			`WARN msg="signal changed" load=db state=reducing signal.cpu.health=stale signal.cpu.value=0.9123 signal.cpu.target=0.8`},
		{reducing, status(adaptive.Normal, "", 1, adaptive.Under),
			`INFO msg="limits changed" load=db state=normal factor.low=1 factor.normal=1 factor.high=1 signal.cpu.health=ok signal.cpu.value=0.9123 signal.cpu.target=0.8`},
	} {
		var log strings.Builder
		logLoadChange(slog.New(slog.NewTextHandler(&log, nil)), c.before, c.after)
		if _, got, _ := strings.Cut(log.String(), "level="); got != c.want+"\n" {
			t.Errorf("got  %swant %s", got, c.want)
		}
	}
}

func TestManualsAdminRequests(t *testing.T) {
	manual, err := os.ReadFile("../../docs/operations.md")
	if err != nil {
		t.Fatal(err)
	}
	n := serveHere(t, tempFile(t, pushedLoad))
	commands := regexp.MustCompile(`(?m)^curl .*/api/v1/.*`).FindAllString(string(manual), -1)
	effects := []struct{ metric, log string }{
		{`load_signal_value{load="platform",signal="queue_depth"} 640`, `signal.queue_depth.health=over`},
		{`load_factor{load="platform",priority="high"} 0.5`, `"factor pinned" load=platform from=127`},
		{`load_state{load="platform",state="pinned"} 1`, `"limits changed" load=platform state=pinned .*factor.high=0.5 until=`},
		{`load_state{load="platform",state="pinned"} 0`, `"pin ended" load=platform from=127`},
	}
	if len(commands) != len(effects) {
		t.Fatalf("want %d commands, got %q", len(effects), commands)
	}
	for i, command := range commands {
		command = strings.Replace(command, "localhost:6070", n.admin, 1) + " --fail --silent --show-error --noproxy '*'"
		if out, err := exec.Command("sh", "-c", command).CombinedOutput(); err != nil {
			t.Fatalf("%s: %v: %s", command, err, out)
		}
		n.awaitMetric(effects[i].metric)
		n.awaitLog(effects[i].log)
	}
}

func TestBadPushesAreRefusedAndShown(t *testing.T) {
	n := serveHere(t, tempFile(t, pushedLoad))
	for path, want := range map[string]int{"platform/queue_depth": 400, "platform/queue": 404, "plat/queue_depth": 404} {
		if got, reply := n.fetch(http.MethodPut, n.admin+"/api/v1/load/"+path, "NaN"); got != want {
			t.Errorf("%s: got %d, want %d: %s", path, got, want, reply)
		}
	}
	n.awaitMetric(`load_signal_health{health="invalid",load="platform",signal="queue_depth"} 1`)
}
