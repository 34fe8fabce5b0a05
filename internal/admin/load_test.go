package admin

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"extauthz/internal/adaptive"
)

// A governor has one load, and remembers the last change to it.
type governor struct{ told string }

func (*governor) Status() []adaptive.Status {
	return []adaptive.Status{{
		Load: "db", State: adaptive.Reducing, Cause: "depth", Factors: [...]float64{0.25, 0.5, 1}, Offered: 41, Admitted: 42,
		Signals: []adaptive.Signal{{Name: "cpu", Health: adaptive.Stale, Target: 1}, {Name: "depth", Health: adaptive.Over, Value: 44, Target: 43}},
	}}
}

func (*governor) Leads(string) bool { return true }

func (g *governor) Push(_ time.Time, load, gauge string, value float64) error {
	return g.tell(load, fmt.Sprint(gauge, "=", value))
}

func (g *governor) Pin(_ time.Time, load string, factor float64, d time.Duration) error {
	return g.tell(load, fmt.Sprint(factor, " for ", d))
}

func (g *governor) tell(load, change string) error {
	if load != "db" {
		return adaptive.ErrUnknown
	}
	g.told = change
	return nil
}

func TestLoadAPI(t *testing.T) {
	const push, pin = "PUT /api/v1/load/db/depth", "PUT /api/v1/pin/db"
	for _, c := range []struct {
		request, body string
		status        int
		want          string // the change, or part of the error
	}{
		{push, "512", 204, "depth=512"},
		{push, "\ufeff 0.8\r\n", 204, "depth=0.8"},
		{push, "1e3\n", 204, "depth=1000"},
		{push, "1e999", 204, "depth=+Inf"},
		{push, "", 400, "want one number"},
		{push, "0,8", 400, `"0,8"`},
		{push, "1\n2\x1b", 400, `"1\n2\x1b"`},
		{push, strings.Repeat("1", maxBodyBytes+1), 413, "1024 bytes"},
		{"PUT /api/v1/load/bd/depth", "1", 404, "not in the rules"},
		{"POST /api/v1/load/db/depth", "1", 405, "Method"},
		{"GET /api/v1/load/bd", "", 404, `"bd"`},
		{pin, pinExample + "\n", 204, "0.5 for 10m0s"},
		{pin, `{"factor": 1, "for": "168h"}`, 204, "1 for 168h0m0s"},
		{pin, `{"factor": 1, "for": "169h"}`, 400, `up to "168h"`},
		{pin, `{"factor": 0.5, "for": "0s"}`, 400, `"for" is "0s"`},
		{pin, `{"factor": 0.5}`, 400, `"for" is ""`},
		{pin, `{"for": "1m"}`, 400, `"factor" is 0`},
		{pin, `{"factor": 50, "for": "1m"}`, 400, `"factor" is 50`},
		{pin, `{"factor": 0.5, "for": 60}`, 400, pinExample},
		{pin, `{"factor": 0.5, "for": "1m", "priority": "low"}`, 400, "nothing else"},
		{pin, pinExample + "}", 400, "nothing else"},
		{"PUT /api/v1/pin/bd", pinExample, 404, "not in the rules"},
		{"DELETE /api/v1/pin/db", "", 204, "1 for 0s"},
	} {
		g := &governor{}
		method, path, _ := strings.Cut(c.request, " ")
		curl := visit{headers: []string{"Content-Type: application/x-www-form-urlencoded"}}
		w := curl.send(Private(Sources{Governor: g}, Token{}, quiet), method, path, c.body)
		ok := g.told == c.want
		if c.status != http.StatusNoContent {
			ok = g.told == "" && strings.Contains(w.Body.String(), c.want)
		}
		if w.Code != c.status || !ok {
			t.Errorf("%s %.50q: %d %q and the change %q, want %d %q", c.request, c.body, w.Code, w.Body, g.told, c.status, c.want)
		}
	}
}

func TestStatusesAreJSON(t *testing.T) {
	g := &governor{}
	handler := Private(Sources{Governor: g}, Token{}, quiet)
	for _, body := range []string{
		visit{}.get(handler, "/api/v1/load").Body.String(),
		"[" + visit{}.get(handler, "/api/v1/load/db").Body.String() + "]",
	} {
		var got []adaptive.Status
		if err := json.Unmarshal([]byte(body), &got); err != nil || !cmp.Equal(got, g.Status()) {
			t.Errorf("%v: %s", err, body)
		}
	}
}

func TestPinsNeedTheTokenAndAreLogged(t *testing.T) {
	token, err := readToken(t, secret)
	if err != nil {
		t.Fatal(err)
	}
	var log strings.Builder
	g := &governor{}
	handler := Private(Sources{Governor: g}, token, slog.New(slog.NewTextHandler(&log, nil)))
	remote := visit{from: "192.0.2.1:1000"}
	if w := remote.send(handler, http.MethodPut, "/api/v1/pin/db", pinExample); w.Code != http.StatusUnauthorized || g.told != "" {
		t.Errorf("without the token: %d, and the change %q", w.Code, g.told)
	}
	remote.headers = []string{"Authorization: Bearer " + secret}
	remote.send(handler, http.MethodPut, "/api/v1/pin/db", pinExample)
	visit{}.send(handler, http.MethodDelete, "/api/v1/pin/db", "")
	for _, want := range []string{
		`msg="factor pinned" load=db from=192.0.2.1:1000 with_token=true factor=0.5 for=10m0s` + "\n",
		`msg="pin ended" load=db from=127.0.0.1:6070 with_token=false` + "\n",
	} {
		if !strings.Contains(log.String(), want) {
			t.Errorf("no line %s in:\n%s", want, &log)
		}
	}
}
