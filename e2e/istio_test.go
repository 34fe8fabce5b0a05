package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"debug/buildinfo"
	"encoding/pem"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	networkingapi "istio.io/api/networking/v1alpha3"

	"extauthz/tools/rig"
)

func TestNoRequestEscapesASidecar(t *testing.T) {
	r := begin(t)
	escapes := slices.Concat(requestEscapes, claimEscapes)
	rules := writeRules(t, r, escapeRules(escapes))
	c := startCluster(t, r, rig.External, rules)
	patched := startSidecar(t, r, c, patchedSidecar(t, &generateIstio(t, c, "istio", rules, "--workload", "app=api").filter), "null")
	for _, e := range escapes {
		t.Run("istio/"+e.name, func(t *testing.T) { e.try(t, c, patched, patched) })
	}
	out := generateIstio(t, c, "istio-authz", writeRules(t, r, escapeRules(requestEscapes)), "--workload", "app=api")
	authorized := startSidecar(t, r, c, authorizedSidecar(t, out), "null")
	for _, e := range requestEscapes {
		t.Run("istio-authz/"+e.name, func(t *testing.T) { e.try(t, c, authorized, authorized) })
	}
}

func TestEnvoyFilterReportsTheEndOfAStream(t *testing.T) {
	r := begin(t)
	rules := writeRules(t, r, fmt.Sprintf(streamEndRules, meshUpstream))
	c := startCluster(t, r, rig.External, rules)
	out := generateIstio(t, c, "istio", rules, "--workload", "app=api")
	checkStreamEnd(t, c, startSidecar(t, r, c, patchedSidecar(t, &out.filter), "null"))
}

func TestIstioTargetsAgreeOnPrincipals(t *testing.T) {
	r := begin(t)
	client := func(subject, dns, uri string) rawRequest { return rawRequest{cert: selfSigned(t, subject, dns, uri)} }
	escapes := []escape{{
		name: "uri", first: client("a", "a.test", "/ns/shop/sa/a"),
		same: []rawRequest{client("b", "b.test", "/ns/shop/sa/a")}, others: []rawRequest{client("a", "a.test", "/ns/shop/sa/b")},
	}, {
		name: "dns", first: client("a", "a.test", ""),
		same: []rawRequest{client("b", "a.test", "")}, others: []rawRequest{client("a", "b.test", "")},
	}, {
		name: "subject", first: client("a", "", ""),
		same: []rawRequest{client("a", "", "")}, others: []rawRequest{client("b", "", "")},
	}}
	for i := range escapes {
		escapes[i].source = "from: principal"
	}
	server := selfSigned(t, "server", "", "")
	key, err := x509.MarshalPKCS8PrivateKey(server.PrivateKey)
	must(t, err)
	socket := fmt.Sprintf(`{name: tls, typed_config: {
        "@type": type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.DownstreamTlsContext,
        require_client_certificate: true,
        common_tls_context: {
          tls_certificates: [{certificate_chain: {inline_string: %q}, private_key: {inline_string: %q}}],
          validation_context: {trusted_ca: {inline_string: %[1]q}, trust_chain_verification: ACCEPT_UNTRUSTED}}}}`,
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate[0]}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))

	rules := writeRules(t, r, escapeRules(escapes))
	c := startCluster(t, r, rig.External, rules)
	patched := startSidecar(t, r, c, patchedSidecar(t, &generateIstio(t, c, "istio", rules, "--workload", "app=api").filter), socket)
	authorized := startSidecar(t, r, c, authorizedSidecar(t, generateIstio(t, c, "istio-authz", rules, "--workload", "app=api")), socket)
	for _, e := range escapes {
		t.Run(e.name, func(t *testing.T) { e.try(t, c, authorized, patched) })
	}
}

// selfSigned leaves out the names that are empty.
func selfSigned(t *testing.T, subject, dns, spiffePath string) *tls.Certificate {
	t.Helper()
	template := &x509.Certificate{Subject: pkix.Name{CommonName: subject}, DNSNames: strings.Fields(dns), NotAfter: time.Now().Add(time.Hour)}
	if spiffePath != "" {
		template.URIs = []*url.URL{{Scheme: "spiffe", Host: "cluster.local", Path: spiffePath}}
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must(t, err)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}
}

func TestIstioOutputPicksItsProxies(t *testing.T) {
	r := begin(t)
	rules := writeRules(t, r, `domain: Shop_API
sources: {user: {from: header.x-user}}
load: {backend: {envoy: {cluster: "outbound|80||api.shop.svc.cluster.local", error_rate: 5%}}}
descriptors: [{key: user, rate_limit: {unit: second, requests_per_unit: 5, adaptive: {load: backend}}}]
`)
	c, err := r.Cluster(t.Context(), rig.Alone, 1, rig.NodeConfig{Rules: rules})
	must(t, err)

	gateway := &generateIstio(t, c, "istio", rules, "--gateway", "--workload", "istio=ingress,canary=true").filter
	if labels := gateway.GetWorkloadSelector().GetLabels(); len(labels) != 2 || labels["canary"] != "true" || len(gateway.GetConfigPatches()) == 0 {
		t.Errorf("for a gateway: %v", gateway)
	}
	for _, patch := range gateway.GetConfigPatches() {
		if patch.GetMatch().GetContext() != networkingapi.EnvoyFilter_GATEWAY {
			t.Errorf("for a gateway: %v", patch)
		}
	}

	out := generateIstio(t, c, "istio-authz", rules, "--waypoint", "shop-waypoint", "--fail-closed")
	authz, log := out.mesh.GetExtensionProviders()[0], out.mesh.GetExtensionProviders()[1]
	if authz.GetName() != "extauthz-shop-api" || authz.GetEnvoyExtAuthzGrpc().GetFailOpen() || log.GetEnvoyHttpAls().GetService() != meshService {
		t.Errorf("providers: %v", &out.mesh)
	}
	if out.policy.GetSelector() != nil || out.policy.GetTargetRefs()[0].GetName() != "shop-waypoint" ||
		out.telemetry.GetTargetRefs()[0].GetName() != "shop-waypoint" ||
		out.telemetry.GetAccessLogging()[0].GetProviders()[0].GetName() != log.GetName() {
		t.Errorf("for a waypoint: %v\n%v", &out.policy, &out.telemetry)
	}
}

func TestBinaryHasNoMeshLibraries(t *testing.T) {
	begin(t)
	info, err := buildinfo.ReadFile("../bin/extauthz")
	must(t, err)
	for _, module := range info.Deps {
		if strings.Contains(module.Path, "istio.io") || strings.Contains(module.Path, "k8s.io") {
			t.Errorf("the binary has %s", module.Path)
		}
	}
}
