package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"
)

const limitOfTwo = "domain: prod\ndescriptors:\n  - {key: k, rate_limit: {unit: hour, requests_per_unit: 2}}\n"

// A servedNode is serve, run by a test on ports of the system's choosing.
type servedNode struct {
	t                 *testing.T
	grpc, http, admin string
	stop              func()
	wait              func() int // for the exit code

	mu  sync.Mutex
	log strings.Builder
}

func writeFile(t *testing.T, path, text string) string {
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func tempFile(t *testing.T, text string) string {
	return writeFile(t, filepath.Join(t.TempDir(), "prod.yaml"), text)
}

// serveArgs takes free ports and keeps no state, unless more says otherwise.
func serveArgs(rules string, more ...string) []string {
	return append([]string{"serve", "--rules", rules, "--grpc=127.0.0.1:0", "--http=127.0.0.1:0", "--admin=127.0.0.1:0", "--state=none"}, more...)
}

// serveHere runs a node in this process.
func serveHere(t *testing.T, rules string, more ...string) *servedNode {
	ctx, cancel := context.WithCancel(context.Background())
	n, code := &servedNode{t: t, stop: cancel}, make(chan int, 1)
	n.wait = sync.OnceValue(func() int { return <-code })
	go func() { code <- run(serveArgs(rules, more...), &environment{ctx: ctx, stdout: n, stderr: n}) }()
	n.awaitReady()
	return n
}

func (n *servedNode) awaitReady() {
	n.t.Cleanup(func() {
		n.stop()
		n.wait()
	})
	ports := n.awaitLog(`listening grpc=(\S+) http=(\S+) admin=(\S+)`)
	n.grpc, n.http, n.admin = ports[1], "http://"+ports[2], "http://"+ports[3]
	n.awaitPage("/healthcheck", "OK")
}

func (n *servedNode) Write(p []byte) (int, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.log.Write(p)
}

func (n *servedNode) logged() string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.log.String()
}

func (n *servedNode) await(what string, done func() bool) {
	n.t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			n.t.Fatalf("gave up waiting for %s; the log:\n%s", what, n.logged())
		}
	}
}

func (n *servedNode) awaitLog(pattern string) (match []string) {
	n.t.Helper()
	re := regexp.MustCompile(pattern)
	n.await(pattern, func() bool {
		match = re.FindStringSubmatch(n.logged())
		return match != nil
	})
	return match
}

func (n *servedNode) awaitPage(path, text string) {
	n.t.Helper()
	n.await(text, func() bool {
		_, body := n.fetch(http.MethodGet, n.http+path, "")
		return strings.Contains(body, text)
	})
}

func (n *servedNode) awaitMetric(line string) {
	n.t.Helper()
	n.awaitPage("/metrics", "\nextauthz_"+line+"\n")
}

func (n *servedNode) fetch(method, url, body string) (status int, reply string) {
	n.t.Helper()
	request, err := http.NewRequest(method, url, strings.NewReader(body))
	if err != nil {
		n.t.Fatal(err)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		n.t.Fatal(err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		n.t.Fatal(err)
	}
	return response.StatusCode, string(text)
}

// expect makes one call to /json for each status.
func (n *servedNode) expect(domain string, statuses ...int) {
	n.t.Helper()
	call := fmt.Sprintf(`{"domain": %q, "descriptors": [{"entries": [{"key": "k", "value": "v"}]}]}`, domain)
	for i, want := range statuses {
		if got, reply := n.fetch(http.MethodPost, n.http+"/json", call); got != want {
			n.t.Fatalf("call %d gets %d, want %d: %s", i+1, got, want, reply)
		}
	}
}

func (n *servedNode) expectCleanExit() {
	n.t.Helper()
	if code := n.wait(); code != 0 {
		n.t.Errorf("exit code %d after:\n%s", code, n.logged())
	}
}
