package admin

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"extauthz/internal/counter"
	"extauthz/tools/rig"
)

func TestAPanicEndsOnlyItsOwnRequest(t *testing.T) {
	sources, _ := newSources(t, prod)
	// Collectors run on goroutines of their own.
	sources.Table = func() counter.Stats { panic("broken snapshot") }
	broken := http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic("broken handler") })
	server := httptest.NewUnstartedServer(nil)
	server.Config = NewServer(Public(sources, newRegistry(sources), broken, Token{}), quiet)
	server.Start()
	defer server.Close()
	for _, path := range []string{"/json", "/metrics", "/livez"} {
		req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL+path, nil)
		if err != nil {
			t.Fatal(err)
		}
		if resp, err := rig.Do(req); (resp.Status == http.StatusOK) != (path == "/livez") {
			t.Errorf("%s: status %d, error %v", path, resp.Status, err)
		}
	}
}
