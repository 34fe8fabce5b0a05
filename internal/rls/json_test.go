package rls

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	pb "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"

	"extauthz/internal/limiter"
)

func jsonCall(domain string) string {
	return `{"domain": "` + domain + `", "hits_addend": 9, "descriptors": [{"entries": [{"key": "k", "value": "abc"}]}]}`
}

func post(s *Server, body string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	s.JSON().ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/json", strings.NewReader(body)))
	return w
}

func TestJSON(t *testing.T) {
	s := New(newScript(), Options{})
	for name, c := range map[string]struct {
		body   string
		status int
		want   string
	}{
		"allowed":         {jsonCall("api"), 200, `"OK"`},
		"BOM and CRLF":    {"\uFEFF" + jsonCall("api") + "\r\n", 200, `"OK"`},
		"refused":         {jsonCall("refuse"), 429, `"OVER_LIMIT"`},
		"too large":       {jsonCall(strings.Repeat("a", limiter.MaxCallBytes)), 429, "4 MiB"},
		"too wide":        {`{"domain": "api", "descriptors": [{}` + strings.Repeat(",{}", limiter.MaxDescriptors) + `]}`, 429, "1024"},
		"empty":           {"", 400, "not a RateLimitRequest"},
		"unknown field":   {`{"domian": "api"}`, 400, "domian"},
		"no domain":       {jsonCall(""), 400, "no domain"},
		"no descriptors":  {`{"domain": "api"}`, 400, "no descriptors"},
		"markup in error": {`{"<b>": 1}`, 400, "<b>"},
	} {
		w := post(s, c.body)
		if w.Code != c.status || !strings.Contains(w.Body.String(), c.want) {
			t.Errorf("%s: %d %q, want %d with %q", name, w.Code, w.Body, c.status, c.want)
		}
		if kind := w.Header().Get("Content-Type"); c.status == 400 && !strings.HasPrefix(kind, "text/plain") {
			t.Errorf("%s: Content-Type %q", name, kind)
		}
	}
	if got := s.Stats().Doors[1]; got.Door != "json" || got.Allowed != 2 || got.Refused != 3 || got.Failed != 5 {
		t.Errorf("stats = %+v", got)
	}
}

func TestJSONCarriesHeaders(t *testing.T) {
	w := post(New(newScript(), Options{}), jsonCall("refuse"))
	for name, want := range map[string]string{
		"Content-Type": "application/json", "Retry-After": "1",
		"X-RateLimit-Limit": "9", "X-RateLimit-Remaining": "3", "X-RateLimit-Reset": "1",
	} {
		if got := w.Header().Get(name); got != want {
			t.Errorf("%s = %q, want %q", name, got, want)
		}
	}
	if got := fromJSON(t, w.Body.String(), &pb.RateLimitResponse{}); len(got.GetStatuses()) != 1 {
		t.Errorf("body = %v, want one status", got)
	}
}

func TestJSONTurnsAwayOtherSites(t *testing.T) {
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/json", strings.NewReader(jsonCall("api")))
	r.Header.Set("Sec-Fetch-Site", "cross-site")
	New(newScript(), Options{}).JSON().ServeHTTP(w, r)
	if w.Code != http.StatusForbidden {
		t.Errorf("status = %d, want 403", w.Code)
	}
}
