package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"extauthz/tools/rig"
)

// istioSample is what Istio's sample sets, and what Kubernetes adds for its Service named redis.
var istioSample = []string{
	"LOG_LEVEL=debug", "REDIS_SOCKET_TYPE=tcp", "REDIS_URL=redis:6379", "USE_STATSD=false",
	"RUNTIME_ROOT=/data", "RUNTIME_SUBDIRECTORY=ratelimit", "RUNTIME_WATCH_ROOT=false", "RUNTIME_IGNOREDOTFILES=true",
	"REDIS_SERVICE_HOST=192.0.2.9", "REDIS_PORT=tcp://192.0.2.9:6379", "REDIS_PORT_6379_TCP_PROTO=tcp",
}

// startRatelimit runs the image's /bin/ratelimit, moved to loopback by envoyproxy/ratelimit's own variables.
func (c *container) startRatelimit(t *testing.T, r *rig.Rig, env ...string) {
	t.Helper()
	_, imageEnv, _ := dockerfile(t)
	c.start(t, r, []string{"/bin/ratelimit"}, slices.Concat(imageEnv, env, []string{
		"HOST=127.0.0.1", "GRPC_HOST=127.0.0.1",
		fmt.Sprint("PORT=", c.HTTP.Port()), fmt.Sprint("GRPC_PORT=", c.GRPC.Port()), fmt.Sprint("DEBUG_PORT=", c.Admin.Port()),
	}))
}

func TestStandsInForRatelimitInIstiosSample(t *testing.T) {
	r := begin(t)
	nats, err := r.NATS(t.Context())
	must(t, err)
	rules := mountConfigMap(t, addressRules)
	cluster := &rig.Cluster{}
	for range 3 {
		c := newContainer(t, r)
		c.mount(t, string(rules), "/data/ratelimit/config")
		c.startRatelimit(t, r, append([]string{"EXTAUTHZ_NATS=" + nats.URL(), "REDIS_AUTH=hunter2"}, istioSample...)...)
		cluster.Nodes = append(cluster.Nodes, &c.Node)
	}
	must(t, cluster.AwaitMesh(t.Context()))

	refusal := sharesOneLimit(t, r, cluster)
	if got := refusal.Header.Get("X-RateLimit-Limit") + refusal.Header.Get("RateLimit-Limit"); got != "" {
		t.Errorf("limit headers are on by default: %v", refusal.Header)
	}
	rules.update(t, strings.Replace(addressRules, "5", "50", 1))
	must(t, awaitBalance(t, cluster.Nodes, "remote_address", "192.0.2.1", 47, 50))

	_, err = rig.Get(t.Context(), cluster.Nodes[0].Admin, "/rlconfig")
	must(t, err)
	const ignored = `variables="[REDIS_AUTH REDIS_SOCKET_TYPE REDIS_URL USE_STATSD]"`
	if log := cluster.Nodes[0].Logs(); strings.Count(log, ignored) != 1 || strings.Contains(log, "hunter2") {
		t.Errorf("want %s once in the log, and no password", ignored)
	}
}

func TestStandInWillNotCountAloneInPlaceOfRedis(t *testing.T) {
	r := begin(t)
	c := newContainer(t, r)
	c.mount(t, string(mountConfigMap(t, addressRules)), "/data/ratelimit/config")
	c.startRatelimit(t, r, istioSample...)
	if exit, ok := errors.AsType[*exec.ExitError](c.Wait(t.Context())); !ok || exit.ExitCode() != 2 {
		t.Errorf("got %v, want exit status 2", exit)
	}
	for _, want := range []string{"REDIS_URL", "EXTAUTHZ_NATS", "EXTAUTHZ_PEER_LISTEN", "EXTAUTHZ_JOIN", "EXTAUTHZ_SECRET_FILE"} {
		if !strings.Contains(c.Logs(), want) {
			t.Errorf("the error does not name %s", want)
		}
	}
}

// Outside Kubernetes, rules are released by pointing the default root at a new directory.
func TestStandInFollowsItsRootLink(t *testing.T) {
	r := begin(t)
	c := newContainer(t, r)
	c.mount(t, string(mountConfigMap(t, perHour(3))), "/v1/config")
	c.mount(t, string(mountConfigMap(t, perHour(9))), "/v2/config")
	c.mount(t, c.path("/v1"), "/srv/current")
	c.startRatelimit(t, r, "RUNTIME_ROOT=/srv/current")
	must(t, c.AwaitReady(t.Context()))
	ask(t, &c.Node, "user", "ada", 2)
	c.mount(t, c.path("/v2"), "/srv/next")
	must(t, os.Rename(c.path("/srv/next"), c.path("/srv/current")))
	must(t, awaitBalance(t, []*rig.Node{&c.Node}, "user", "ada", 7, 9))
}
