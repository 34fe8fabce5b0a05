package e2e

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"

	"extauthz/tools/rig"
)

// An identity is a certificate for "extauthz" and 127.0.0.1, and its key.
type identity struct {
	tls.Certificate
	certPEM, keyPEM string
}

// issue makes an authority if by is nil.
func issue(t *testing.T, by *identity, life time.Duration) *identity {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: rand.Text()}, DNSNames: []string{"extauthz"}, IPAddresses: []net.IP{{127, 0, 0, 1}},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(life), IsCA: by == nil, BasicConstraintsValid: true,
	}
	if by == nil {
		by = &identity{Leaf: template, PrivateKey: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, by.Leaf, key.Public(), by.PrivateKey)
	must(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	must(t, err)
	certPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
	keyPEM := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})
	pair, err := tls.X509KeyPair(certPEM, keyPEM)
	must(t, err)
	return &identity{pair, string(certPEM), string(keyPEM)}
}

func (id *identity) asRoot() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(id.Leaf)
	return pool
}

// A tlsMount is a directory that changes as the kubelet changes a mounted Secret.
type tlsMount string

func mountTLS(t *testing.T, id, authority *identity) tlsMount {
	t.Helper()
	m := tlsMount(t.TempDir())
	m.swap(t, id, authority)
	for _, name := range []string{"tls.crt", "tls.key", "ca.crt"} {
		must(t, os.Symlink("..data/"+name, m.path(name)))
	}
	return m
}

func (m tlsMount) path(name string) string { return filepath.Join(string(m), name) }

func (m tlsMount) swap(t *testing.T, id, authority *identity) {
	t.Helper()
	version := t.TempDir()
	for name, text := range map[string]string{"tls.crt": id.certPEM, "tls.key": id.keyPEM, "ca.crt": authority.certPEM} {
		must(t, os.WriteFile(filepath.Join(version, name), []byte(text), 0o600))
	}
	must(t, os.Symlink(version, m.path("..next")))
	must(t, os.Rename(m.path("..next"), m.path("..data")))
}

// flags gives the pair's flags, then that of the authority.
func (m tlsMount) flags() []string {
	return []string{"--tls-cert=" + m.path("tls.crt"), "--tls-key=" + m.path("tls.key"), "--tls-client-ca=" + m.path("ca.crt")}
}

// probe checks a node's health on a new connection.
func probe(ctx context.Context, n *rig.Node, creds credentials.TransportCredentials) error {
	conn, err := grpc.NewClient(n.GRPC.String(), grpc.WithTransportCredentials(creds))
	if err != nil {
		return err
	}
	defer conn.Close()
	_, err = healthv1.NewHealthClient(conn).Check(ctx, &healthv1.HealthCheckRequest{})
	return err
}

// trusting shows its certificate even to a server that names another authority.
func trusting(authority *identity, own tls.Certificate) credentials.TransportCredentials {
	return credentials.NewTLS(&tls.Config{
		RootCAs:              authority.asRoot(),
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &own, nil },
	})
}

func awaitLogged(t *testing.T, n *rig.Node, pattern string) {
	t.Helper()
	must(t, n.Await(t.Context(), func(context.Context) error {
		if !regexp.MustCompile(pattern).MatchString(n.Logs()) {
			return fmt.Errorf("the log lacks %q", pattern)
		}
		return nil
	}))
}

const certificateExpiry = "extauthz_tls_certificate_expiry_timestamp_seconds"

func TestMutualTLSThroughEnvoy(t *testing.T) {
	r, ctx := begin(t), t.Context()
	authority, other := issue(t, nil, time.Hour), issue(t, nil, time.Hour)
	client, stranger := issue(t, authority, time.Hour), issue(t, other, time.Hour)
	mount, rules := mountTLS(t, issue(t, authority, time.Hour), authority), writeRules(t, r, headerRules("unit: hour, requests_per_unit: 2"))
	c, err := r.Cluster(ctx, rig.External, 1, rig.NodeConfig{Rules: rules, Args: mount.flags()})
	must(t, err)
	n := c.Nodes[0]

	page, err := os.ReadFile("../docs/security.md")
	must(t, err)
	fragment := regexp.MustCompile("(?s)```yaml\n(.*?)\n```").FindStringSubmatch(string(page))[1]
	listen, err := r.Addr()
	must(t, err)
	config, err := c.Generate(ctx, "envoy", "--rules", rules, "--service", n.GRPC.String(), "--timeout", "20s",
		"--listen", listen.String(), "--upstream", mirrorBackend(t, r).String())
	must(t, err)
	fragment = strings.ReplaceAll("\n"+fragment, "/etc/envoy/tls", string(mountTLS(t, client, authority)))
	cluster := regexp.MustCompile(`(?m)^( *)- name: extauthz$`)
	e, err := r.Envoy(ctx, cluster.ReplaceAllString(config, "$0"+strings.ReplaceAll(fragment, "\n", "\n${1}  ")), listen)
	must(t, err)
	must(t, e.AwaitHealthy(ctx, 1))
	_, err = expect(ctx, e, headers{"X-User": "ada"}, 200, 200, 429)
	must(t, err)

	for name, creds := range map[string]credentials.TransportCredentials{
		"no TLS":            insecure.NewCredentials(),
		"no certificate":    trusting(authority, tls.Certificate{}),
		"another authority": trusting(authority, stranger.Certificate),
	} {
		if probe(ctx, n, creds) == nil {
			t.Errorf("a client with %s was answered", name)
		}
	}
	must(t, n.AwaitMetric(ctx, 3, "extauthz_tls_failed_handshakes_total"))
	awaitLogged(t, n, "TLS handshake failed")
	if resp, err := submit(ctx, http.MethodPost, "http://"+n.HTTP.String()+"/json", "{}"); resp.Status != 404 || !strings.Contains(resp.Body, "--tls-client-ca") {
		t.Errorf("/json: %v, %v", resp, err)
	}

	// Envoy's connection carries on while both the certificate and the authority change.
	mount.swap(t, issue(t, other, time.Hour), other)
	must(t, n.Await(ctx, func(ctx context.Context) error { return probe(ctx, n, trusting(other, stranger.Certificate)) }))
	if probe(ctx, n, trusting(other, client.Certificate)) == nil {
		t.Error("a client of the old authority was answered")
	}
	_, err = expect(ctx, e, headers{"X-User": "ada"}, 429)
	must(t, err)
}

func TestBadTLSFilesLeaveTheWorkingOnes(t *testing.T) {
	r, ctx := begin(t), t.Context()
	authority := issue(t, nil, time.Hour)
	first, second := issue(t, authority, time.Hour), issue(t, authority, 2*time.Hour)
	mount := mountTLS(t, first, authority)
	n := startNode(t, r, rig.NodeConfig{Rules: exampleRules, Args: mount.flags()[:2]})
	serves := func(id *identity, loaded float64) {
		t.Helper()
		must(t, n.AwaitMetric(ctx, loaded, "extauthz_tls_last_load_successful"))
		must(t, n.AwaitMetric(ctx, float64(id.Leaf.NotAfter.Unix()), certificateExpiry))
		must(t, probe(ctx, n, trusting(id, tls.Certificate{})))
	}
	serves(first, 1)

	must(t, os.WriteFile(mount.path("tls.key"), []byte(second.keyPEM), 0o600))
	serves(first, 0)
	awaitLogged(t, n, "ERROR.*TLS reload failed.*does not match")
	mount.swap(t, issue(t, authority, -time.Minute), authority)
	awaitLogged(t, n, "ERROR.*TLS reload failed.*valid only from")
	serves(first, 0)

	must(t, os.WriteFile(mount.path("tls.key"), []byte(second.keyPEM), 0o600))
	must(t, os.WriteFile(mount.path("tls.crt"), []byte("\uFEFF"+strings.ReplaceAll(second.certPEM, "\n", "\r\n")), 0o600))
	serves(second, 1)
	if resp, err := postCall(ctx, n, "ada"); resp.Status != http.StatusOK {
		t.Errorf("/json without --tls-client-ca: %v, %v", resp, err)
	}
}
