package main

import (
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	gosync "sync"
	"syscall"
	"testing"
	"time"

	"github.com/alecthomas/kong"
	"github.com/google/go-cmp/cmp"
	natsserver "github.com/nats-io/nats-server/v2/server"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"

	"extauthz/internal/sync"
)

const duplicateRule = limitOfTwo + "  - {key: k, rate_limit: {unit: hour, requests_per_unit: 9}}\n"

func expectHealth(t *testing.T, target string, want healthpb.HealthCheckResponse_ServingStatus) {
	t.Helper()
	conn, err := grpc.NewClient(target, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	if reply, err := healthpb.NewHealthClient(conn).Check(t.Context(), &healthpb.HealthCheckRequest{}); reply.GetStatus() != want {
		t.Errorf("gRPC health is %v (%v), want %v", reply.GetStatus(), err, want)
	}
}

func TestServeLimitsReportsAndReloads(t *testing.T) {
	t.Parallel()
	rules := tempFile(t, limitOfTwo)
	n := serveHere(t, rules, "--max-memory=8MiB")
	expectHealth(t, n.grpc, healthpb.HealthCheckResponse_SERVING)
	n.expect("prod", 200, 200, 429)
	n.expect("prd", 200)
	n.awaitLog(`WARN.*domain \\"prd\\"`)
	n.awaitMetric(`table_max_bytes 8.388608e+06`)

	writeFile(t, rules, duplicateRule)
	n.awaitMetric("rules_last_load_successful 0")
	n.awaitLog(`ERROR.*prod\.yaml:4:`)
	n.expect("prod", 429)

	writeFile(t, rules, strings.Replace(limitOfTwo, "unit: 2", "unit: 3", 1))
	n.awaitMetric("rules_last_load_successful 1")
	n.expect("prod", 200, 429)
	n.awaitMetric(`rule_decisions_total{domain="prod",result="refused",rule="k"} 3`)
	n.awaitMetric(`rule_limit{algorithm="sliding_window",domain="prod",period="hour",rule="k"} 3`)
	if status, body := n.fetch(http.MethodGet, n.admin+"/rlconfig", ""); status != 200 || !strings.Contains(body, "prod") {
		t.Errorf("/rlconfig: %d %s", status, body)
	}
	n.stop()
	n.expectCleanExit()
}

func TestServePassesOnItsModes(t *testing.T) {
	t.Parallel()
	n := serveHere(t, tempFile(t, limitOfTwo), "--shadow")
	n.expect("prod", 200, 200, 200)
	n.awaitMetric(`rule_decisions_total{domain="prod",result="shadowed",rule="k"} 1`)

	n = serveHere(t, tempFile(t, limitOfTwo), "--quota-mode", "--metadata", "--headers=ratelimit")
	status, reply := n.fetch(http.MethodPost, n.http+"/json", `{"domain": "prod", "descriptors": [
		{"entries": [{"key": "k", "value": "a"}], "hitsAddend": 9}, {"entries": [{"key": "k", "value": "b"}]}]}`)
	if reply = strings.ToLower(reply); status != 200 || !strings.Contains(reply, "dynamicmetadata") || !strings.Contains(reply, `"ratelimit-limit"`) {
		t.Errorf("%d %s", status, reply)
	}
}

func TestServeRefusesToStart(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	good := tempFile(t, limitOfTwo)
	for _, c := range []struct {
		args []string
		code int
		says string
	}{
		{serveArgs(tempFile(t, duplicateRule+"bogus: 1\n")), exitFailure, `(?s)prod\.yaml:4:[^\n]*3.*prod\.yaml:5:`},
		{serveArgs(good, "--admin=:0"), exitFailure, "set --admin-token-file"},
		{serveArgs(good, "--admin-token-file=hunter2"), exitFailure, "--admin-token-file: .*no such file"},
		{serveArgs(good, "--http", taken.Addr().String()), exitFailure, "--http: .*in use"},
		{serveArgs(good, "--grpc=unix:"+good), exitFailure, "--grpc: "},
		{serveArgs(good, "--peer-listen=127.0.0.1:0"), exitFailure, "--secret-file"},
		{serveArgs(good, "--nats-password=hunter2"), exitFailure, "--nats"},
		{serveArgs(good, "--http="), exitUsage, "--http is empty"},
		{serveArgs(good, "--max-memory=512"), exitUsage, "at least 1.0 MiB"},
		{serveArgs(good, "--drain-delay=-1s"), exitUsage, "0s or more"},
		{serveArgs(good, "--log-level=loud"), exitUsage, "--log-level"},
	} {
		code, output := runHere(t, c.args...)
		if code != c.code || !regexp.MustCompile(c.says).MatchString(output) || strings.Contains(output, "hunter2") {
			t.Errorf("%v exits %d after %q, want %d after %q", c.args, code, output, c.code, c.says)
		}
	}
}

func TestServeReplacesOnlyAStaleSocket(t *testing.T) {
	rules := tempFile(t, limitOfTwo)
	t.Chdir(t.TempDir()) // A socket's path must be short.
	stale, err := net.ListenUnix("unix", &net.UnixAddr{Name: "rls.sock"})
	if err != nil {
		t.Fatal(err)
	}
	stale.SetUnlinkOnClose(false)
	stale.Close()

	serveHere(t, rules, "--grpc=unix:rls.sock")
	if code, output := runHere(t, serveArgs(rules, "--grpc=unix:rls.sock")...); code != exitFailure || !strings.Contains(output, "in use") {
		t.Errorf("a second node exits %d after %q", code, output)
	}
	expectHealth(t, "unix:rls.sock", healthpb.HealthCheckResponse_SERVING)
}

func TestServeHandsItsCountsOnAndSaysGoodbye(t *testing.T) {
	t.Parallel()
	nats, err := natsserver.NewServer(&natsserver.Options{Host: "127.0.0.1", Port: -1, NoSigs: true, Username: "u", Password: "hunter2"})
	if err != nil {
		t.Fatal(err)
	}
	nats.Start()
	t.Cleanup(nats.Shutdown)
	if !nats.ReadyForConnections(time.Minute) {
		t.Fatal("NATS did not start")
	}
	rules := tempFile(t, limitOfTwo)
	flags := []string{"--nats", nats.ClientURL(), "--nats-user=u", "--nats-password=hunter2", "--drain-delay=0s", "--log-level=debug"}
	a, b := serveHere(t, rules, flags...), serveHere(t, rules, flags...)
	a.awaitMetric(`peers{state="live"} 1`)
	b.awaitMetric(`peers{state="live"} 1`)
	b.awaitLog("peers joined")
	a.expect("prod", 200)
	a.stop()
	a.expectCleanExit()
	b.awaitLog("peers left")
	b.awaitMetric("table_keys 1")
	b.expect("prod", 200, 429)
	if log := a.logged() + b.logged(); strings.Contains(log, "hunter2") {
		t.Errorf("the password is in the log:\n%s", log)
	}
}

func TestServeSignals(t *testing.T) {
	t.Parallel()
	startProcess := func() (*servedNode, func(os.Signal)) {
		process := exec.Command("extauthz", serveArgs(tempFile(t, limitOfTwo), "--drain-delay=1h")...) // TestMain puts it on PATH.
		n := &servedNode{t: t, stop: func() { _ = process.Process.Kill() }}
		process.Stderr = n
		if err := process.Start(); err != nil {
			t.Fatal(err)
		}
		n.wait = gosync.OnceValue(func() int {
			_ = process.Wait() // The exit code says it all.
			return process.ProcessState.ExitCode()
		})
		n.awaitReady()
		return n, func(s os.Signal) {
			if err := process.Process.Signal(s); err != nil {
				t.Fatal(err)
			}
		}
	}

	n, send := startProcess()
	send(syscall.SIGHUP)
	n.awaitMetric(`rules_loads_total{result="success"} 2`)
	send(syscall.SIGTERM)
	n.awaitLog("stopping drain_delay=1h")
	expectHealth(t, n.grpc, healthpb.HealthCheckResponse_NOT_SERVING)
	for path, want := range map[string]int{"/healthcheck": 503, "/livez": 200} {
		if got, _ := n.fetch(http.MethodGet, n.http+path, ""); got != want {
			t.Errorf("while draining, %s answers %d, want %d", path, got, want)
		}
	}
	n.expect("prod", 200, 200, 429)

	n, send = startProcess()
	send(os.Interrupt)
	n.awaitLog("stopping drain_delay=0s")
	n.expectCleanExit()
}

func TestServeDefaults(t *testing.T) {
	alone, clustered := serveCmd{}, serveCmd{Cluster: clusterFlags{PeerListen: ":6222"}}
	if a, c := alone.drainDelay(), clustered.drainDelay(); a != 0 || c != 5*time.Second {
		t.Errorf("drain delays are %v alone and %v in a cluster", a, c)
	}
	if free, contained := alone.tableBytes(0, false), alone.tableBytes(512<<20, true); free != 1<<30 || contained != 256<<20 {
		t.Errorf("tables take %d bytes, and %d in 512 MiB", free, contained)
	}
}

func TestClusterChangesAreLoggedOnce(t *testing.T) {
	var log strings.Builder
	logger := (&serveCmd{LogFormat: "json", LogLevel: slog.LevelInfo}).logger(&log)
	var before sync.Stats
	for _, after := range []sync.Stats{
		{Peers: []sync.Peer{{ID: 1, Live: true}, {ID: 2, Live: true}}},
		{Peers: []sync.Peer{{ID: 1}, {ID: 2}}, Minority: true},
		{Peers: []sync.Peer{{ID: 1}, {ID: 2}}, Minority: true},
		{Peers: []sync.Peer{{ID: 1, Live: true}}},
	} {
		logClusterChange(logger, before, after)
		before = after
	}
	want := []string{
		`"peers joined","peers":["00000001","00000002"],"live":2,"silent":0}`,
		`"peers fell silent","peers":["00000001","00000002"],"live":0,"silent":2}`,
		`"in a minority: keeping to this side's part of each limit","live":0,"silent":2}`,
		`"silent peers are back","peers":["00000001"],"live":1,"silent":0}`,
		`"peers left","peers":["00000002"],"live":1,"silent":0}`,
		`"no longer in a minority","live":1,"silent":0}`,
	}
	var got []string
	for line := range strings.Lines(log.String()) {
		_, message, _ := strings.Cut(strings.TrimSpace(line), `"msg":`)
		got = append(got, message)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("log (-want +got):\n%s", diff)
	}
}

func TestManualListsEveryFlag(t *testing.T) {
	manual, err := os.ReadFile("../../docs/operations.md")
	if err != nil {
		t.Fatal(err)
	}
	documented := map[string]string{} // the default, where it is a literal
	for _, row := range regexp.MustCompile("(?m)^\\| (`--.*?`) \\| (?:`(.*?)`)?").FindAllStringSubmatch(string(manual), -1) {
		for flag := range strings.SplitSeq(row[1], ", ") {
			documented[strings.Trim(flag, "`-")] = row[2]
		}
	}
	taken := map[string]string{}
	for _, flag := range kong.Must(&serveCmd{}, kong.NoDefaultHelp(), kong.DefaultEnvars("EXTAUTHZ")).Model.Flags {
		taken[flag.Name] = flag.Default
		if want := "EXTAUTHZ_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_")); !slices.Contains(flag.Envs, want) {
			t.Errorf("--%s is read from %v, want %s", flag.Name, flag.Envs, want)
		}
	}
	if diff := cmp.Diff(documented, taken); diff != "" {
		t.Errorf("flags (-documented +taken):\n%s", diff)
	}
}
