package main

import (
	"strings"
	"testing"

	"extauthz/internal/sync"
)

func TestTheStateFolderFollowsTheAddress(t *testing.T) {
	t.Setenv("HOME", "/home/ada")
	t.Chdir("/")
	for _, c := range []struct{ state, xdg, grpc, want string }{
		{"", "", "127.0.0.1:8081", "/home/ada/.local/state/extauthz/127.0.0.1_8081"},
		{"", "relative", ":8081", "/home/ada/.local/state/extauthz/_8081"},
		{"", "/state", "unix:run/a.sock", "/state/extauthz/unix_%2Frun%2Fa.sock"},
		{"/data", "/state", "127.0.0.1:0", "/data"},
		{"", "", "127.0.0.1:0", ""},
		{"none", "", ":8081", ""},
	} {
		t.Setenv("XDG_STATE_HOME", c.xdg)
		cmd := serveCmd{State: c.state, GRPC: c.grpc}
		if got, err := cmd.stateDir(); err != nil || cmd.keepsState() != (c.want != "") || c.want != "" && got != c.want {
			t.Errorf("%+v: got %q, kept %v, %v", c, got, cmd.keepsState(), err)
		}
	}
}

func TestAssumedPeersAreNotSavedAsMembers(t *testing.T) {
	for want, peers := range map[int][]sync.Peer{0: {{}, {}}, 1: nil, 2: {{}, {ID: 7}}, 3: {{ID: 7, Live: true}, {ID: 8}}} {
		if got := members(peers); got != want {
			t.Errorf("%d members, want %d", got, want)
		}
	}
}

func TestASecondNodeOnOneFolderServesAndSaysSo(t *testing.T) {
	rules, state := tempFile(t, limitOfTwo), "--state="+t.TempDir()
	first := serveHere(t, rules, state)
	second := serveHere(t, rules, state)
	second.awaitLog("another process is using the folder")
	second.awaitMetric("state_saving 0")
	second.expect("prod", 200, 200, 429)
	if log := first.logged(); strings.Contains(log, "level=ERROR") {
		t.Errorf("the first node complains:\n%s", log)
	}
}
