package e2e

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"extauthz/tools/rig"
)

// hush is part of every secret in these tests.
const hush = "hunter2hunter2hunter2"

func postCall(ctx context.Context, n *rig.Node, user string) (rig.Response, error) {
	return submit(ctx, http.MethodPost, "http://"+n.HTTP.String()+"/json",
		fmt.Sprintf(`{"domain": "example", "descriptors": [{"entries": [{"key": "user", "value": %q}]}]}`, user))
}

func fileOf(t *testing.T, r *rig.Rig, text string) string {
	t.Helper()
	path, err := r.WriteFile("file", text)
	must(t, err)
	return path
}

func freeAddr(t *testing.T, r *rig.Rig) netip.AddrPort {
	t.Helper()
	addr, err := r.Addr()
	must(t, err)
	return addr
}

// expectDiscretion looks for secrets in all that nodes show.
func expectDiscretion(t *testing.T, nodes ...*rig.Node) {
	t.Helper()
	for _, n := range nodes {
		shown := n.Logs()
		for path, addr := range map[string]netip.AddrPort{"/metrics": n.HTTP, "/rlconfig": n.Admin, "/api/v1/load": n.Admin} {
			page, err := rig.Get(t.Context(), addr, path)
			must(t, err)
			shown += page
		}
		commandLine, _ := rig.Get(t.Context(), n.Admin, "/debug/pprof/cmdline") // Its refusal is as good.
		for line := range strings.Lines(shown + commandLine) {
			if strings.Contains(line, hush) {
				t.Errorf("a secret shows in %q", line)
			}
		}
	}
}

// guardedNATS wants a client certificate and a password.
func guardedNATS(t *testing.T, r *rig.Rig, mount tlsMount) netip.AddrPort {
	t.Helper()
	addr := freeAddr(t, r)
	binary, err := rig.RepoPath(".tools/nats-server")
	must(t, err)
	p, err := r.Start(rig.Command{Path: binary, Args: []string{
		"--addr", addr.Addr().String(), "--port", fmt.Sprint(addr.Port()), "--user", "node", "--pass", hush,
		"--tlsverify", "--tlscert", mount.path("tls.crt"), "--tlskey", mount.path("tls.key"), "--tlscacert", mount.path("ca.crt"),
	}})
	must(t, err)
	must(t, p.AwaitListening(t.Context(), addr))
	return addr
}

func TestGuardedNATSCarriesOnlyDigests(t *testing.T) {
	r, ctx := begin(t), t.Context()
	authority := issue(t, nil, time.Hour)
	id := issue(t, authority, time.Hour)
	mount := mountTLS(t, id, authority)
	server := guardedNATS(t, r, mount).String()
	listener, err := nats.Connect(server, nats.UserInfo("node", hush), nats.Timeout(30*time.Second),
		nats.Secure(&tls.Config{RootCAs: authority.asRoot(), Certificates: []tls.Certificate{id.Certificate}}))
	must(t, err)
	defer listener.Close()
	heard, err := listener.SubscribeSync("extauthz.>")
	must(t, err)
	must(t, listener.Flush())

	prometheus, err := r.Serve(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		_, password, _ := req.BasicAuth()
		http.Error(w, "wrong password "+password, http.StatusUnauthorized)
	}))
	must(t, err)
	rules := writeRules(t, r, fmt.Sprintf(`domain: example
secret_keys: [user]
groups: {user: {staff: [%[1]s-member]}}
load: {db: {prometheus: [{url: "http://reader:%[1]s@%[2]s", query: up, target: 1}]}}
descriptors:
  - key: user
    detailed_metric: true
    rate_limit: {unit: hour, requests_per_unit: 10, adaptive: {load: db}, overrides: [{value: %[1]s-vip, requests_per_unit: 20}]}
`, hush, prometheus))
	start := func(url string, env ...string) *rig.Node {
		n, err := r.Node(rig.NodeConfig{Rules: rules, Env: env, Args: []string{
			"--nats", url, "--log-level=debug", "--admin-token-file", fileOf(t, r, hush),
			"--nats-tls-cert", mount.path("tls.crt"), "--nats-tls-key", mount.path("tls.key"), "--nats-tls-ca", mount.path("ca.crt"),
		}})
		must(t, err)
		return n
	}
	a, b := start("tls://node:"+hush+"@"+server), start(server, "EXTAUTHZ_NATS_USER=node", "EXTAUTHZ_NATS_PASSWORD="+hush)
	refused := []*rig.Node{start("tls://node:" + hush + "-old@" + server), start(server, "EXTAUTHZ_NATS_TOKEN="+hush), start(hush + "@" + server)}
	for _, n := range []*rig.Node{a, b} {
		must(t, n.AwaitReady(ctx))
		must(t, n.AwaitMetric(ctx, 1, "extauthz_peers", `state="live"`))
	}
	for _, n := range refused {
		awaitLogged(t, n, "(?i)WARN.*authorization violation")
	}
	// More than a node's share, so that it asks as well as announces.
	ask(t, a, "user", hush, 4)
	ask(t, a, "user", hush, 1)
	must(t, awaitBalance(t, []*rig.Node{b}, "user", hush, 5, 10))
	must(t, a.AwaitMetric(ctx, 1, "extauthz_load_signal_health", `health="failed"`))
	expectDiscretion(t, append(refused, a, b)...)

	must(t, listener.Flush())
	count, _, err := heard.Pending()
	if must(t, err); count == 0 {
		t.Fatal("nothing crossed NATS")
	}
	for range count {
		m, err := heard.NextMsg(time.Minute)
		must(t, err)
		text := fmt.Sprint(m.Subject, m.Header, string(m.Data))
		for _, plain := range []string{hush, base64.StdEncoding.EncodeToString([]byte(hush)), "example"} {
			if strings.Contains(text, plain) {
				t.Fatalf("NATS carried %q", text)
			}
		}
	}
}

func TestPeersWithoutTheSecretNeitherJoinNorRead(t *testing.T) {
	r, ctx := begin(t), t.Context()
	rules, seed := writeRules(t, r, perHour(100)), freeAddr(t, r)
	start := func(listen netip.AddrPort, secret string) *rig.Node {
		n, err := r.Node(rig.NodeConfig{Rules: rules, Args: []string{
			"--peer-listen", listen.String(), "--join", seed.String(), "--secret-file", fileOf(t, r, secret), "--log-level=debug",
		}})
		must(t, err)
		return n
	}
	first, second, outsider := start(seed, hush), start(freeAddr(t, r), hush), start(freeAddr(t, r), hush+"-old")
	for _, n := range []*rig.Node{first, second, outsider} {
		must(t, n.AwaitReady(ctx))
	}
	awaitLogged(t, outsider, "(?i)handshake")
	ask(t, outsider, "user", "ada", 1)
	ask(t, first, "user", "ada", 10)
	must(t, awaitBalance(t, []*rig.Node{first, second}, "user", "ada", 90, 100))
	must(t, balance(t, outsider, "user", "ada", 99, 100))
	must(t, outsider.AwaitMetric(ctx, 0, "extauthz_bus_messages_total", `direction="in"`))
	must(t, first.AwaitMetric(ctx, 1, "extauthz_peers"))
	if client, err := nats.Connect(seed.String()); err == nil {
		client.Close()
		t.Error("the peer port took a NATS client")
	}
	expectDiscretion(t, first, second, outsider)
}

// Connections that are not loopback's are tested in internal/admin.
func TestOtherSitesPagesAreRefused(t *testing.T) {
	r := begin(t)
	n := startNode(t, r, rig.NodeConfig{Rules: exampleRules, Args: []string{"--admin-token-file", fileOf(t, r, hush), "--log-level=debug"}})
	for url, admitted := range map[string]int{n.Admin.String() + "/rlconfig": 200, n.Admin.String() + "/debug/pprof/": 200, n.HTTP.String() + "/json": 400} {
		for _, c := range []struct {
			h      headers
			status int
		}{
			{nil, admitted},
			{headers{"Host": "site.test"}, 403},
			{headers{"Host": "site.test", "Authorization": "Bearer " + hush + "-old"}, 403},
			{headers{"Host": "site.test", "Authorization": "Bearer " + hush}, admitted},
			{headers{"Origin": "http://site.test", "Authorization": "Bearer " + hush}, 403},
			{headers{"Origin": "null"}, 403},
			{headers{"Sec-Fetch-Site": "cross-site"}, 403},
		} {
			req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+url, nil)
			must(t, err)
			for name, value := range c.h {
				req.Header.Set(name, value)
			}
			req.Host = cmp.Or(c.h["Host"], req.Host)
			if resp, err := rig.Do(req); resp.Status != c.status {
				t.Errorf("%s with %v: %d, want %d (%v)", url, c.h, resp.Status, c.status, err)
			}
		}
	}
	expectDiscretion(t, n)
}

// lastWords returns the output of a node that must end by itself.
func lastWords(t *testing.T, r *rig.Rig, config rig.NodeConfig) (output string, failed bool) {
	t.Helper()
	n, err := r.Node(config)
	must(t, err)
	if err = n.Wait(t.Context()); n.Running() {
		t.Fatalf("%q: %v", config.Args, err)
	}
	return n.Logs(), err != nil
}

func TestMistakesRepeatNoSecret(t *testing.T) {
	r := begin(t)
	server, secret := freeAddr(t, r).String(), fileOf(t, r, hush)
	for args, says := range map[string]string{
		"--help":                                             "--nats-password",
		"--nats-password -" + hush:                           "--nats-password: want a value",
		"--nats-token --" + hush:                             "--nats-token: want a value",
		"--nats-pasword=" + hush:                             "unknown flag",
		"--nats nats://u:" + hush + "/x@" + server:           "URL 1 is malformed",
		"--nats " + server + " --nats-creds " + hush:         "--nats-creds: cannot read",
		"--nats " + server + " --nats-nkey " + secret:        "--nats-nkey: the file holds no",
		"--admin-token-file " + hush:                         "--admin-token-file: cannot read",
		"--tls-cert " + secret:                               "go together",
		"--tls-client-ca " + secret:                          "needs --tls-cert",
		"--tls-cert " + secret + " --tls-key " + hush:        "--tls-key: cannot read",
		"--tls-cert " + secret + " --tls-key " + secret:      "--tls-cert and --tls-key: ",
		"--peer-listen " + server + " --secret-file " + hush: "--secret-file: cannot read",
		"--peer-listen " + server + " --secret-file " + secret + " --join nats://u:" + hush + "@" + server: "--join",
	} {
		config := rig.NodeConfig{Rules: exampleRules, Args: strings.Fields(args)}
		if args == "--help" {
			config.Env = []string{"EXTAUTHZ_NATS=" + hush + "@" + server, "EXTAUTHZ_NATS_PASSWORD=" + hush, "EXTAUTHZ_NATS_TOKEN=" + hush}
		}
		if output, failed := lastWords(t, r, config); failed == (args == "--help") || !strings.Contains(output, says) || strings.Contains(output, hush) {
			t.Errorf("%s: want %q and no secret in %q", args, says, output)
		}
	}
}
