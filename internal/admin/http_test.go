package admin

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const secret = "0123456789abcdef"

var quiet = slog.New(slog.DiscardHandler)

func readToken(t *testing.T, content string) (Token, error) {
	path := filepath.Join(t.TempDir(), "token")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return ReadToken(path)
}

// A visit is a request as the server sees it. The zero value comes from curl on the same host.
type visit struct {
	from, to, host string
	headers        []string
}

func (v visit) get(handler http.Handler, path string) *httptest.ResponseRecorder {
	return v.send(handler, http.MethodGet, path, "")
}

func (v visit) send(handler http.Handler, method, path, body string) *httptest.ResponseRecorder {
	or := func(address string) string {
		if address == "" {
			return "127.0.0.1:6070"
		}
		return address
	}
	ctx := context.WithValue(context.Background(), http.LocalAddrContextKey, net.TCPAddrFromAddrPort(netip.MustParseAddrPort(or(v.to))))
	r := httptest.NewRequestWithContext(ctx, method, path, strings.NewReader(body))
	r.RemoteAddr, r.Host = or(v.from), or(v.host)
	for _, header := range v.headers {
		name, value, _ := strings.Cut(header, ": ")
		r.Header.Set(name, value)
	}
	w := httptest.NewRecorder()
	handler.ServeHTTP(w, r)
	return w
}

func TestGuard(t *testing.T) {
	token, err := readToken(t, "\ufeff"+secret+"\r\n")
	if err != nil {
		t.Fatal(err)
	}
	sources, _ := newSources(t, prod)
	public := Public(sources, newRegistry(sources), http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}), token)
	private := Private(sources, token, quiet)
	const remote, pod, bearer = "192.0.2.1:1000", "192.0.2.2:6070", "Authorization: Bearer " + secret
	for name, c := range map[string]struct {
		visit
		want int
	}{
		"local":             {visit{}, 200},
		"localhost":         {visit{host: "LocalHost:9"}, 200},
		"IPv6":              {visit{from: "[::1]:1", to: "[::1]:2", host: "[::1]:2"}, 200},
		"own page":          {visit{headers: []string{"Origin: http://127.0.0.1:6070", "Sec-Fetch-Site: same-origin"}}, 200},
		"token":             {visit{from: remote, to: pod, host: "node.example", headers: []string{bearer}}, 200},
		"no token":          {visit{from: remote, to: pod}, 401},
		"wrong token":       {visit{from: remote, to: pod, headers: []string{bearer + "0"}}, 401},
		"claims to be near": {visit{from: remote, to: pod, headers: []string{"X-Forwarded-For: 127.0.0.1"}}, 401},
		"through a sidecar": {visit{from: "127.0.0.6:1000", to: pod}, 401},
		"rebound name":      {visit{host: "localhost.example:6070"}, 403},
		"other origin":      {visit{headers: []string{"Origin: http://127.0.0.1:3000"}}, 403},
		"opaque origin":     {visit{headers: []string{"Origin: null"}}, 403},
		"other site's tag":  {visit{headers: []string{"Sec-Fetch-Site: cross-site"}}, 403},
	} {
		for path, handler := range map[string]http.Handler{"/json": public, "/rlconfig": private, "/debug/pprof/": private, "/api/v1/load": private} {
			if got := c.get(handler, path).Code; got != c.want {
				t.Errorf("%s: %s answers %d, want %d", name, path, got, c.want)
			}
		}
		for _, path := range []string{"/livez", "/healthcheck"} {
			if got := c.get(public, path).Code; got != 200 {
				t.Errorf("%s: %s answers %d", name, path, got)
			}
		}
	}
	if got := (visit{from: remote, headers: []string{"Authorization: Bearer "}}).get(Private(sources, Token{}, quiet), "/rlconfig").Code; got != 401 {
		t.Errorf("with no token set, an empty one gets %d", got)
	}
}

func TestAdminPages(t *testing.T) {
	sources, _ := newSources(t, prod)
	handler := Private(sources, Token{}, quiet)
	link := visit{headers: []string{"Sec-Fetch-Site: cross-site", "Sec-Fetch-Dest: document"}}
	if body := link.get(handler, "/").Body.String(); !strings.Contains(body, "/rlconfig") {
		t.Errorf("a link to the index leads to %q", body)
	}
	if w := (visit{}).get(handler, "/rlconfig"); w.Body.String() != sources.Rules().Describe() || !strings.HasPrefix(w.Header().Get("Content-Type"), "text/plain") {
		t.Errorf("/rlconfig: %v %q", w.Header(), w.Body)
	}
	if got := (visit{}).get(handler, "/debug/pprof/cmdline").Code; got != 404 {
		t.Errorf("the command line is served: %d", got)
	}
}

func TestBadTokensAreRefusedAndNotShown(t *testing.T) {
	for _, content := range []string{"", secret[1:], secret + "\n" + secret, strings.Repeat(secret, 300)} {
		if _, err := readToken(t, content); err == nil || strings.Contains(err.Error(), secret[1:]) {
			t.Errorf("a token of %d bytes: %v", len(content), err)
		}
	}
	if _, err := ReadToken(secret); err == nil || strings.Contains(err.Error(), secret) {
		t.Errorf("a token in place of a path: %v", err)
	}
}
