package main

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"extauthz/internal/adaptive"
	"extauthz/internal/admin"
)

func TestStatusSendsTheTokenAndPrintsInertText(t *testing.T) {
	const token = "0123456789abcdef"
	node := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+token {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		_ = json.NewEncoder(w).Encode(admin.Overview{
			Nodes:   []admin.NodeView{{ID: "0000000a"}},
			Loads:   []adaptive.Status{{Load: "db", State: adaptive.Floored, Leader: 0xbeef}},
			Refused: []admin.ClientView{{Entries: []admin.EntryView{{Key: "k", Value: "\x1b[2J\n\u202e"}}}, {}},
		})
	}))
	defer node.Close()
	file := filepath.Join(t.TempDir(), "token")
	if err := os.WriteFile(file, []byte(token+"\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	expect := func(code int, args []string, wants ...string) {
		t.Helper()
		var out strings.Builder
		got := run(append([]string{"status", "--admin", node.Listener.Addr().String()}, args...), &environment{ctx: t.Context(), stdout: &out, stderr: &out})
		for _, want := range wants {
			if got != code || !strings.Contains(out.String(), want) {
				t.Errorf("%v: exit %d, want %d and %s in:\n%s", args, got, code, want, &out)
			}
		}
	}
	expect(exitFailure, nil, "401: give its token with --admin-token-file")
	expect(0, []string{"--admin-token-file", file}, `"k=\x1b[2J\n\u202e"`, "Floors hold db over target", "0000beef", "seen only by other nodes")
	expect(0, []string{"--admin-token-file", file, "--json"}, `"leader": "0000beef"`)
}
