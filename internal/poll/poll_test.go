package poll

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"extauthz/internal/adaptive"
	"extauthz/internal/rules"
)

func result(kind, body string) string {
	return `{"status": "success", "data": {"resultType": "` + kind + `", "result": ` + body + `}}`
}

func vector(values ...string) string {
	for i, value := range values {
		values[i] = `{"metric": {}, "value": [1, "` + value + `"]}`
	}
	return result("vector", "["+strings.Join(values, ",")+"]")
}

func reply(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
}

func hang(_ http.ResponseWriter, r *http.Request) {
	r.FormValue("query") // The server sees a client leave only once the body is read.
	<-r.Context().Done()
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// outcome puts one query's result in words.
func outcome(t *testing.T, c *client, timeout time.Duration) string {
	value, trouble, err := c.ask(t.Context(), timeout)
	switch {
	case err != nil:
		return string(trouble) + ": " + explain(err)
	case trouble != "":
		return string(trouble)
	}
	return fmt.Sprint(value)
}

func TestAnswers(t *testing.T) {
	for name, c := range map[string]struct {
		handler http.HandlerFunc
		want    string
	}{
		"scalar":       {reply(200, result("scalar", `[1, "0.5"]`)), "0.5"},
		"one series":   {reply(200, vector("7")), "7"},
		"several":      {reply(200, vector("NaN", "2", "+Inf", "9", "NaN", "-1")), "9"},
		"no numbers":   {reply(200, vector("NaN", "+Inf")), "NaN"},
		"no series":    {reply(200, vector()), "empty"},
		"range":        {reply(200, result("matrix", "[]")), "failed: " + errNotNumbers.Error()},
		"null series":  {reply(200, result("vector", "[null]")), "failed: " + errNotNumbers.Error()},
		"histogram":    {reply(200, result("vector", `[{"histogram": [1, {"count": "1", "sum": "1"}]}]`)), "failed: " + errNotNumbers.Error()},
		"other JSON":   {reply(200, "{}"), "failed: " + errNotNumbers.Error()},
		"a login page": {reply(200, "<html>"), "failed: bad_response: invalid character '<' looking for beginning of value"},
		"bad query":    {reply(400, `{"status": "error", "errorType": "bad_data", "error": "parse error"}`), "failed: bad_data: parse error"},
		"long error":   {reply(400, `{"errorType": "x", "error": "`+strings.Repeat("e", 999)+`"}`), "failed: x: " + strings.Repeat("e", 297)},
		"unavailable":  {reply(503, "secret"), "failed: server_error: server error: 503"},
		"redirect":     {reply(307, ""), "failed: bad_response: bad response code 307"},
		"oversized":    {reply(200, vector("1")+strings.Repeat(" ", maxAnswerBytes)), "failed: the answer is over 1 MiB: aggregate it, as with max()"},
		"dropped":      {func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, "failed: EOF"},
	} {
		url := strings.Replace(serve(t, c.handler), "//", "//secret:secret@", 1) + "?key=secret"
		if got := outcome(t, &client{query: rules.Query{URL: url}}, time.Minute); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
	if got := outcome(t, &client{query: rules.Query{URL: serve(t, hang)}}, 20*time.Millisecond); got != "failed: no answer within 20ms" {
		t.Errorf("a hang: got %q", got)
	}
}

func TestFilesMayComeLateAndRotate(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, vector(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")))
	}))
	server.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert}
	server.StartTLS()
	defer server.Close()
	key, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	certPEM := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))

	dir := t.TempDir()
	path := func(name string) string { return filepath.Join(dir, name) }
	c := &client{query: rules.Query{URL: server.URL, TokenFile: path("token"), CAFile: path("ca"), CertFile: path("cert"), KeyFile: path("key")}}
	defer c.close()
	for _, step := range []struct{ file, text, want string }{
		{"cert", certPEM, path("ca")},
		{"ca", certPEM, path("key")},
		{"key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})), path("token")},
		{"token", "1111111", "1.111111e+06"},
		{"token", "2222222", "2.222222e+06"},
		{"ca", "half written", "failed: unable to use specified CA"},
		{"ca", certPEM, "2.222222e+06"},
	} {
		saved := "\ufeff" + strings.ReplaceAll(step.text+"\n", "\n", "\r\n")
		if err := os.WriteFile(path(step.file), []byte(saved), 0o600); err != nil {
			t.Fatal(err)
		}
		if got := outcome(t, c, time.Minute); !strings.Contains(got, step.want) {
			t.Errorf("after writing %s: got %q, want %q", step.file, got, step.want)
		}
	}
}

// A governor counts results, as "gauge=" and then the value and any trouble.
type governor struct {
	leads   atomic.Bool
	asked   atomic.Int64
	mu      sync.Mutex
	results map[string]int
}

func (g *governor) Leads(string) bool {
	g.asked.Add(1)
	return g.leads.Load()
}

func (g *governor) Polled(_ time.Time, _, gauge string, value float64, trouble adaptive.Health) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.results[fmt.Sprintf("%s=%v%s", gauge, value, trouble)]++
}

func (g *governor) count(result string) int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.results[result]
}

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting for", what)
		}
	}
}

func TestQueriesFollowLeadershipAndRules(t *testing.T) {
	var requests, hanging atomic.Int64
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		if query := r.FormValue("query"); query != "hang" {
			fmt.Fprint(w, vector(query))
			return
		}
		hanging.Add(1)
		defer hanging.Add(-1)
		hang(w, r)
	})
	gauge := func(name, text string, interval time.Duration) rules.Gauge {
		return rules.Gauge{Name: name, Query: &rules.Query{URL: url, Text: text, Interval: interval}}
	}
	var load atomic.Pointer[rules.Load]
	setRules := func(fast string) {
		load.Store(&rules.Load{Name: "db", Gauges: []rules.Gauge{
			gauge("stuck", "hang", time.Hour), gauge("rare", "1", time.Hour), {Name: "pushed"},
			gauge("fast", fast, 10*time.Millisecond), gauge("broken", "x", 10*time.Millisecond),
		}})
	}
	setRules("2")

	g := &governor{results: map[string]int{}}
	ctx, cancel := context.WithCancel(t.Context())
	var log strings.Builder
	var running sync.WaitGroup
	running.Go(func() {
		Run(ctx, func() []*rules.Load { return []*rules.Load{load.Load()} }, g, slog.New(slog.NewTextHandler(&log, nil)))
	})

	await(t, "a second look at who leads", func() bool { return g.asked.Load() > 8 })
	if n := requests.Load(); n > 0 {
		t.Errorf("%d queries from a node that does not lead", n)
	}
	g.leads.Store(true)
	await(t, "answers beside a query that hangs", func() bool {
		return hanging.Load() == 1 && g.count("rare=1") == 1 && g.count("fast=2") >= 3 && g.count("broken=0failed") >= 3
	})
	setRules("3")
	await(t, "the reloaded query", func() bool { return g.count("fast=3") >= 3 })
	g.leads.Store(false)
	await(t, "the hanging query to be given up", func() bool { return hanging.Load() == 0 })
	cancel()
	running.Wait()

	if g.count("rare=1") != 1 || g.count("stuck=0failed") != 0 {
		t.Errorf("unchanged queries were run again, or cancelled ones reported: %v", g.results)
	}
	if got := log.String(); strings.Count(got, "\n") != 1 || !strings.Contains(got, "load=db signal=broken error=") {
		t.Errorf("want one warning, got:\n%s", got)
	}
}
