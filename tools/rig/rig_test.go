package rig_test

import (
	"net/netip"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"extauthz/tools/rig"
)

func TestRigsNeverShareAPort(t *testing.T) {
	seen := map[netip.AddrPort]bool{}
	for _, r := range []*rig.Rig{rig.ForTest(t), rig.ForTest(t)} {
		for range 300 {
			addr, err := r.Addr()
			if err != nil || seen[addr] {
				t.Fatalf("got %v (seen before: %t), %v", addr, seen[addr], err)
			}
			seen[addr] = true
		}
	}
}

func TestAPortIsFreeWhileChildrenStart(t *testing.T) {
	var starters sync.WaitGroup
	t.Cleanup(starters.Wait)
	for range 4 {
		starters.Go(func() {
			for t.Context().Err() == nil {
				if err := exec.Command("true").Run(); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	for range 20 {
		r := rig.ForTest(t)
		for range 100 {
			if _, err := r.Backend(); err != nil {
				t.Fatal(err)
			}
		}
		if err := r.Close(); err != nil {
			t.Fatal(err)
		}
	}
}

func TestCloseEndsFrozenChildren(t *testing.T) {
	r := rig.ForTest(t)
	p := start(t, r, rig.Command{Path: "sleep", Args: []string{"60"}})
	if err := p.Freeze(); err != nil {
		t.Fatal(err)
	}
	if err := r.Close(); err != nil || p.Running() {
		t.Errorf("after Close: running %t, %v", p.Running(), err)
	}
}

func TestAwaitReportsAChildsLastWords(t *testing.T) {
	t.Setenv("EXTAUTHZ_NATS", "inherited")
	r := rig.ForTest(t)
	addr, err := r.Addr()
	if err != nil {
		t.Fatal(err)
	}
	p := start(t, r, rig.Command{Path: "sh", Args: []string{"-c", `echo "$WORD[$EXTAUTHZ_NATS]" >&2; exit 3`}, Env: []string{"WORD=bye"}})
	err = p.AwaitListening(t.Context(), addr)
	if err == nil || !strings.Contains(err.Error(), "exit status 3") || !strings.Contains(err.Error(), "bye[]") {
		t.Errorf("got %v, want the exit status and bye[]", err)
	}
}

func TestSum(t *testing.T) {
	const page = "# TYPE calls counter\ncalls{code=\"ok\",rule=\"a b\"} 2\ncalls{barcode=\"ok\"} 1e+03\ncalls_late 7\n"
	if got, err := rig.Sum(page, "calls"); got != 1002 || err != nil {
		t.Errorf("all: got %v, %v", got, err)
	}
	if got, err := rig.Sum(page, "calls", `code="ok"`); got != 2 || err != nil {
		t.Errorf("by label: got %v, %v", got, err)
	}
	if _, err := rig.Sum(page, "call"); err == nil {
		t.Error("a missing metric gave no error")
	}
}

func start(t *testing.T, r *rig.Rig, c rig.Command) *rig.Process {
	t.Helper()
	p, err := r.Start(c)
	if err != nil {
		t.Fatal(err)
	}
	return p
}
