package rls

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"time"

	"extauthz/internal/adaptive"
	"extauthz/internal/limiter"
	"extauthz/tools/rig"
)

// slowGate takes its time over each verdict, says when it gave it, and refuses /refused.
type slowGate chan time.Time

func (g slowGate) Decide(_ context.Context, _ time.Time, call *limiter.Call) {
	time.Sleep(30 * time.Millisecond)
	call.Verdict = limiter.Verdict{Refused: call.Request.Descriptors[0].Entries[0].Value == "/refused"}
	g <- time.Now()
}

// envoyBed is the example Envoy, with a route and a cluster for each way that a call can end.
type envoyBed struct {
	*testing.T
	envoy    *rig.Envoy
	server   *Server
	sink     *recorder
	verdicts slowGate
	// A call to a path that ends in /hold tells held, and waits for release.
	held, release chan struct{}
}

func (b *envoyBed) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	switch {
	case strings.HasSuffix(r.URL.Path, "/hold"):
		b.held <- struct{}{}
		select {
		case <-b.release:
		case <-r.Context().Done():
		}
	case strings.HasSuffix(r.URL.Path, "/reset"):
		panic(http.ErrAbortHandler)
	case strings.HasSuffix(r.URL.Path, "/500"):
		w.WriteHeader(http.StatusInternalServerError)
	case strings.HasSuffix(r.URL.Path, "/404"):
		w.WriteHeader(http.StatusNotFound)
	}
}

func newEnvoyBed(t *testing.T) *envoyBed {
	r := rig.ForTest(t)
	b := &envoyBed{T: t, verdicts: make(slowGate, 64), held: make(chan struct{}, 8), release: make(chan struct{})}
	b.server, b.sink = recorded(b.verdicts)
	b.server.SetReady(true)
	var nodes rig.Cluster
	for range 3 {
		nodes.Nodes = append(nodes.Nodes, &rig.Node{GRPC: netip.MustParseAddrPort(listen(t, b.server))})
	}
	backend, err := r.Serve(b)
	check(t, err)
	closed, err := r.Addr()
	check(t, err)

	routes, clusters := "routes:", "  clusters:"
	add := func(name, route, breaker string, to netip.AddrPort) {
		routes += fmt.Sprintf("\n%24s- {name: %s, match: {prefix: /%[2]s}, route: {cluster: %[2]s, %s}}", "", name, route)
		clusters += fmt.Sprintf("\n    - {name: %s, circuit_breakers: {thresholds: [{%s}]}, load_assignment: {cluster_name: %[1]s, "+
			"endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: %[3]s, port_value: %d}}}}]}]}}",
			name, breaker, to.Addr(), to.Port())
	}
	add("plain", "", "", backend)
	add("hasty", "timeout: 0.3s", "", backend)
	add("closed", "", "", closed)
	add("full", "", "max_requests: 1", backend)
	add("narrow", "", "max_connections: 1", backend)
	routes += fmt.Sprintf("\n%24s- {match: {prefix: /local}, direct_response: {status: 503}}", "")
	b.envoy, err = r.ExampleEnvoy(t.Context(), &nodes,
		rig.Edit{Old: "routes:", New: routes}, rig.Edit{Old: "  clusters:", New: clusters},
		rig.Edit{Old: "{remote_address: {}}", New: `{request_headers: {header_name: ":path", descriptor_key: path}}`},
		rig.Edit{Old: "timeout: 0.1s\n", New: "timeout: 20s\n"}, rig.Edit{Old: "timeout: 1s", New: "timeout: 20s"})
	check(t, err)
	return b
}

// get sends a request with its headers as they are, and leaves the connection open.
func (b *envoyBed) get(path, headers string) net.Conn {
	conn, err := net.Dial("tcp", b.envoy.Listen.String())
	check(b.T, err)
	b.Cleanup(func() { conn.Close() })
	_, err = fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: test\r\n%s\r\n", path, headers)
	check(b.T, err)
	return conn
}

// enqueue makes a call that waits for the narrow cluster's one connection.
func (b *envoyBed) enqueue() net.Conn {
	conn := b.get("/narrow/", "")
	check(b.T, rig.Poll(b.Context(), func(ctx context.Context) error {
		if n, err := b.envoy.Metric(ctx, "envoy_cluster_upstream_rq_pending_active", `envoy_cluster_name="narrow"`); n != 1 {
			return errors.Join(errors.New("no call is queued"), err)
		}
		return nil
	}))
	return conn
}

func (b *envoyBed) expect(what, cluster string, outcome adaptive.Outcome) adaptive.Sample {
	b.Helper()
	s := receive(b.T, b.sink.samples)
	if string(s.Cluster) != cluster || s.Outcome != outcome {
		b.Fatalf("%s: got outcome %d on %q, want %d on %q", what, s.Outcome, s.Cluster, outcome, cluster)
	}
	return s
}

func TestRealEnvoysAccessLog(t *testing.T) {
	b := newEnvoyBed(t)
	// Envoy's header is in whole milliseconds, and it reads its two clocks at different moments.
	const slack = 15 * time.Millisecond

	for _, c := range []struct {
		path, headers string
		want          adaptive.Outcome
	}{
		{"/plain/", "", adaptive.Answered},
		{"/plain/", "X-Forwarded-For: \xff\r\nX-Request-Id: \xfe\r\nX-Envoy-Original-Path: /\xc0\r\nReferer: \xff\r\n", adaptive.Answered},
		{"/plain/404", "", adaptive.Answered},
		{"/plain/500", "", adaptive.Errored},
		{"/plain/reset", "", adaptive.Errored},
		{"/closed/", "", adaptive.Errored},
		{"/closed/", "Content-Type: application/grpc\r\n", adaptive.Errored},
		{"/full/", "", adaptive.Answered},
	} {
		b.get(c.path, c.headers)
		s := b.expect(c.path, strings.Split(c.path, "/")[1], c.want)
		if early := receive(t, b.verdicts).Sub(s.Finished.Add(-s.Latency)); early > slack {
			t.Errorf("%s: latency of %s includes %s of the verdict's delay", c.path, s.Latency, early)
		}
	}

	conn := b.get("/plain/hold", "")
	receive(t, b.held)
	conn.Close()
	b.expect("a client that left", "plain", adaptive.Abandoned)

	b.get("/narrow/hold", "")
	receive(t, b.held)
	b.enqueue()
	time.Sleep(100 * time.Millisecond)
	b.release <- struct{}{}
	for range 2 {
		if s := b.expect("a queue", "narrow", adaptive.Answered); s.Latency < 100*time.Millisecond-slack {
			t.Errorf("a call that waited 100 ms has latency %s", s.Latency)
		}
	}

	b.get("/narrow/hold", "")
	receive(t, b.held)
	b.enqueue().Close()
	b.expect("a client that left the queue", "narrow", adaptive.Abandoned)

	b.get("/full/hold", "")
	receive(t, b.held)
	b.get("/full/", "")
	b.expect("an overflow", "full", adaptive.Errored)

	b.get("/hasty/hold", "")
	if s := b.expect("a timeout", "hasty", adaptive.TimedOut); s.Latency <= 0 {
		t.Errorf("a timeout has latency %s", s.Latency)
	}

	b.get("/refused", "")
	b.get("/local", "")
	conn = b.get("/plain/", "Content-Length: 10\r\n")
	time.Sleep(100 * time.Millisecond)
	conn.Close()
	awaitStats(t, b.server, func(s Stats) bool { return s.LogEntries == 17 })
	if stats := b.server.Stats(); len(b.sink.samples) > 0 || stats.LogMalformed > 0 || b.sink.opened.Load() != 1 {
		t.Errorf("%d samples from a refusal, a local reply and half a request; %d malformed; %d streams",
			len(b.sink.samples), stats.LogMalformed, b.sink.opened.Load())
	}
}
