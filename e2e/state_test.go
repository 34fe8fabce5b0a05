package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"extauthz/tools/rig"
)

// savingNodes keep their state where they would by default, under a home of the test's own.
func savingNodes(t *testing.T, r *rig.Rig) (config rig.NodeConfig, home string) {
	t.Helper()
	// The budget must not be renewed in the middle of the test.
	if left := time.Until(time.Now().Truncate(24 * time.Hour).Add(24 * time.Hour)); left < time.Minute {
		must(t, rig.Sleep(t.Context(), left))
	}
	home, err := r.TempDir()
	must(t, err)
	return rig.NodeConfig{
		Rules: writeRules(t, r, userRules("unit: day, requests_per_unit: 100")),
		Env:   []string{"EXTAUTHZ_STATE=", "XDG_STATE_HOME=", "HOME=" + home},
	}, home
}

func stateMetric(t *testing.T, n *rig.Node, name string) float64 {
	t.Helper()
	value, err := n.Metric(t.Context(), "extauthz_state_"+name)
	must(t, err)
	return value
}

func TestADailyBudgetOutlivesEveryProcess(t *testing.T) {
	onEachBus(t, func(t *testing.T, bus rig.Bus) {
		r := begin(t)
		config, _ := savingNodes(t, r)
		c, err := r.Cluster(t.Context(), bus, 3, config)
		must(t, err)
		for _, n := range c.Nodes {
			ask(t, n, "user", "ada", 30)
		}
		must(t, awaitBalance(t, c.Nodes, "user", "ada", 10, 100))
		// Each replacement has another address, and so an empty folder.
		for _, old := range c.Running() {
			_, err := c.Add()
			must(t, err)
			must(t, c.AwaitMesh(t.Context()))
			must(t, old.Stop(t.Context()))
		}
		nodes := c.Running()
		for _, n := range nodes {
			must(t, balance(t, n, "user", "ada", 10, 100))
			must(t, n.Stop(t.Context()))
		}
		for _, n := range nodes {
			must(t, n.Start())
		}
		must(t, c.AwaitMesh(t.Context()))
		must(t, awaitBalance(t, nodes, "user", "ada", 10, 100))
	})
}

func TestALoneNodeKeepsItsCountsThroughAStopAndACrash(t *testing.T) {
	r := begin(t)
	config, _ := savingNodes(t, r)
	n := startNode(t, r, config)
	ask(t, n, "user", "ada", 90)
	must(t, n.Restart(t.Context()))
	must(t, balance(t, n, "user", "ada", 10, 100))

	ask(t, n, "user", "ada", 3)
	must(t, n.Await(t.Context(), func(context.Context) error {
		if stateMetric(t, n, "written_bytes_total") == 0 {
			return fmt.Errorf("nothing saved by %s", n.GRPC)
		}
		return nil
	}))
	must(t, n.Kill())
	must(t, n.Start())
	must(t, n.AwaitReady(t.Context()))
	must(t, balance(t, n, "user", "ada", 7, 100))
}

func TestATornStateFileIsReportedAndHoldsNoValue(t *testing.T) {
	r := begin(t)
	config, home := savingNodes(t, r)
	n := startNode(t, r, config)
	ask(t, n, "user", "a-secret-key", 90)
	must(t, n.Stop(t.Context()))

	path := filepath.Join(home, ".local/state/extauthz", strings.ReplaceAll(n.GRPC.String(), ":", "_"), "counts")
	data, err := os.ReadFile(path)
	must(t, err)
	if strings.Contains(string(data), "a-secret-key") {
		t.Error("a caller's value is on disk")
	}
	must(t, os.WriteFile(path, append(data, "half a frame"...), 0o600))
	must(t, n.Start())
	must(t, n.AwaitReady(t.Context()))
	must(t, balance(t, n, "user", "a-secret-key", 10, 100))
	must(t, n.AwaitMetric(t.Context(), 1, "extauthz_state_damaged_files_total"))
}

func TestANodeWithNoHomeStillLimits(t *testing.T) {
	r := begin(t)
	config, _ := savingNodes(t, r)
	config.Env = append(config.Env, "HOME=")
	n := startNode(t, r, config)
	ask(t, n, "user", "ada", 90)
	must(t, balance(t, n, "user", "ada", 10, 100))
	if stateMetric(t, n, "saving") != 0 || !strings.Contains(n.Logs(), "set --state") {
		t.Errorf("the fault is not reported:\n%s", n.Logs())
	}
	must(t, n.Stop(t.Context()))
}
