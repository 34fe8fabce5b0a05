package e2e

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"extauthz/tools/rig"
)

// badRules has its mistake on line 4.
var badRules = userRules("unit: fortnight, requests_per_unit: 1")

const badPlace = "rules.yaml:4:"

// configMap is a directory that changes as the kubelet changes a mounted ConfigMap.
type configMap string

func mountConfigMap(t *testing.T, rules string) configMap {
	t.Helper()
	m := configMap(t.TempDir())
	m.update(t, rules)
	must(t, os.Symlink("..data/rules.yaml", m.path("rules.yaml")))
	return m
}

func (m configMap) path(name string) string { return filepath.Join(string(m), name) }

func (m configMap) update(t *testing.T, rules string) {
	t.Helper()
	old, err := filepath.Glob(m.path("..version*"))
	must(t, err)
	dir, err := os.MkdirTemp(string(m), "..version")
	must(t, err)
	must(t, os.WriteFile(filepath.Join(dir, "rules.yaml"), []byte(rules), 0o600))
	must(t, os.Symlink(filepath.Base(dir), m.path("..data_tmp")))
	must(t, os.Rename(m.path("..data_tmp"), m.path("..data")))
	for _, dir := range old {
		must(t, os.RemoveAll(dir))
	}
}

func TestConfigMapReloadKeepsCounts(t *testing.T) {
	for name, file := range map[string]string{"directory": "", "file": "rules.yaml"} {
		t.Run(name, func(t *testing.T) {
			r := begin(t)
			m := mountConfigMap(t, perHour(3))
			n := startNode(t, r, rig.NodeConfig{Rules: m.path(file)})
			ask(t, n, "user", "ada", 2)

			m.update(t, perHour(1))
			must(t, awaitBalance(t, []*rig.Node{n}, "user", "ada", 0, 1))
			m.update(t, perHour(10))
			must(t, awaitBalance(t, []*rig.Node{n}, "user", "ada", 8, 10))
		})
	}
}

func TestSIGHUPReloadsAndKeepsCounts(t *testing.T) {
	r := begin(t)
	n := startNode(t, r, rig.NodeConfig{Rules: writeRules(t, r, perHour(3))})
	ask(t, n, "user", "ada", 2)
	const loads, succeeded = "extauthz_rules_loads_total", `result="success"`
	before, err := n.Metric(t.Context(), loads, succeeded)
	must(t, err)

	// The file stays as it is, so only the signal can cause a load.
	must(t, n.Signal(syscall.SIGHUP))
	must(t, n.AwaitMetric(t.Context(), before+1, loads, succeeded))
	must(t, balance(t, n, "user", "ada", 1, 3))
}

func TestBadRulesNeverStartANode(t *testing.T) {
	r := begin(t)
	n, err := r.Node(rig.NodeConfig{Rules: writeRules(t, r, badRules)})
	must(t, err)
	err = n.Wait(t.Context())
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 1 {
		t.Errorf("got %v, want exit status 1", err)
	}
	if !strings.Contains(n.Logs(), badPlace) {
		t.Errorf("the error does not name %s", badPlace)
	}
}

func TestBadRulesNeverReplaceGoodOnes(t *testing.T) {
	r := begin(t)
	m := mountConfigMap(t, perHour(3))
	n := startNode(t, r, rig.NodeConfig{Rules: string(m)})
	ask(t, n, "user", "ada", 2)

	m.update(t, badRules)
	const loadedWell = "extauthz_rules_last_load_successful"
	must(t, n.AwaitMetric(t.Context(), 0, loadedWell))
	if !strings.Contains(n.Logs(), badPlace) {
		t.Errorf("the log does not name %s", badPlace)
	}
	must(t, balance(t, n, "user", "ada", 1, 3))
	_, err := rig.Get(t.Context(), n.HTTP, "/healthcheck")
	must(t, err)

	m.update(t, perHour(10))
	must(t, awaitBalance(t, []*rig.Node{n}, "user", "ada", 8, 10))
	must(t, n.AwaitMetric(t.Context(), 1, loadedWell))
}
