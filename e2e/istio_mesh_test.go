package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	bootstrapv3 "github.com/envoyproxy/go-control-plane/envoy/config/bootstrap/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	meshapi "istio.io/api/mesh/v1alpha1"
	networkingapi "istio.io/api/networking/v1alpha3"
	securityapi "istio.io/api/security/v1beta1"
	telemetryapi "istio.io/api/telemetry/v1alpha1"

	_ "extauthz/internal/generate" // registers the types of Envoy's extensions
	"extauthz/tools/rig"
)

// These helpers stand in for Istio's control plane.

const (
	meshService  = "extauthz.limits.svc.cluster.local"
	meshUpstream = "inbound|8080||"
)

// istioOutput is what `generate` printed, in Istio's own types.
type istioOutput struct {
	mesh      meshapi.MeshConfig
	filter    networkingapi.EnvoyFilter
	policy    securityapi.AuthorizationPolicy
	telemetry telemetryapi.Telemetry
}

// generateIstio fails on any field or value that Istio does not know.
func generateIstio(t *testing.T, c *rig.Cluster, target, rules string, args ...string) *istioOutput {
	t.Helper()
	text, err := c.Generate(t.Context(), append([]string{
		target, "--rules", rules, "--service", meshService + ":8081", "--namespace", "shop", "--timeout", "20s",
	}, args...)...)
	must(t, err)
	out, decoder := &istioOutput{}, yaml.NewDecoder(strings.NewReader(text))
	decoder.KnownFields(true)
	for {
		var document struct {
			APIVersion string `yaml:"apiVersion"`
			Kind       string
			Metadata   struct{ Name, Namespace string }
			Spec       yaml.Node
			MeshConfig yaml.Node `yaml:"meshConfig"`
		}
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return out
		}
		must(t, err)
		if document.Kind == "" {
			decodeNode(t, &document.MeshConfig, &out.mesh)
			continue
		}
		spec := map[string]proto.Message{
			"networking.istio.io/v1alpha3 EnvoyFilter": &out.filter,
			"security.istio.io/v1 AuthorizationPolicy": &out.policy,
			"telemetry.istio.io/v1 Telemetry":          &out.telemetry,
		}[document.APIVersion+" "+document.Kind]
		if spec == nil || document.Metadata.Name == "" || document.Metadata.Namespace != "shop" {
			t.Fatalf("unexpected resource in:\n%s", text)
		}
		decodeNode(t, &document.Spec, spec)
	}
}

func decodeNode(t *testing.T, node *yaml.Node, into proto.Message) {
	t.Helper()
	var value any
	must(t, node.Decode(&value))
	text, err := json.Marshal(value)
	must(t, err)
	must(t, protojson.Unmarshal(text, into))
}

func decodeYAML(t *testing.T, text string, into proto.Message) {
	t.Helper()
	var node yaml.Node
	must(t, yaml.Unmarshal([]byte(text), &node))
	decodeNode(t, &node, into)
}

// sidecarManager is an inbound listener's, with the filter of a RequestAuthentication.
func sidecarManager(t *testing.T) *hcmv3.HttpConnectionManager {
	t.Helper()
	manager := &hcmv3.HttpConnectionManager{}
	decodeYAML(t, fmt.Sprintf(`
stat_prefix: inbound
route_config:
  virtual_hosts: [{name: "inbound|http|8080", domains: ["*"], routes: [{name: default, match: {prefix: /}, route: {cluster: %q}}]}]
http_filters:
  - name: envoy.filters.http.jwt_authn
    typed_config:
      "@type": type.googleapis.com/envoy.extensions.filters.http.jwt_authn.v3.JwtAuthentication
      providers:
        origins-0:
          issuer: %q
          local_jwks: {inline_string: %q}
          from_headers: [{name: Authorization, value_prefix: "Bearer "}]
          payload_in_metadata: payload
      rules: [{match: {prefix: /}, requires: {requires_any: {requirements: [{provider_name: origins-0}, {allow_missing: {}}]}}}]
  - name: envoy.filters.http.router
    typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}
`, meshUpstream, tokenIssuer, issuerSet), manager)
	return manager
}

// patchedSidecar applies an EnvoyFilter. A patch that matches nothing fails the test.
func patchedSidecar(t *testing.T, filter *networkingapi.EnvoyFilter) *hcmv3.HttpConnectionManager {
	t.Helper()
	const managerName = "envoy.filters.network.http_connection_manager"
	manager := sidecarManager(t)
	for _, p := range filter.GetConfigPatches() {
		text, err := protojson.Marshal(p.GetPatch().GetValue())
		must(t, err)
		match := p.GetMatch().GetListener().GetFilterChain().GetFilter()
		switch fmt.Sprint(p.GetMatch().GetContext(), p.GetApplyTo(), p.GetPatch().GetOperation()) + " " + match.GetName() {
		case "SIDECAR_INBOUND HTTP_FILTER INSERT_BEFORE " + managerName:
			var value hcmv3.HttpFilter
			must(t, protojson.Unmarshal(text, &value))
			at := slices.IndexFunc(manager.GetHttpFilters(), func(f *hcmv3.HttpFilter) bool { return f.GetName() == match.GetSubFilter().GetName() })
			manager.HttpFilters = slices.Insert(manager.HttpFilters, at, &value)
		case "SIDECAR_INBOUND NETWORK_FILTER MERGE " + managerName:
			var value listenerv3.Filter
			must(t, protojson.Unmarshal(text, &value))
			more, err := value.GetTypedConfig().UnmarshalNew()
			must(t, err)
			proto.Merge(manager, more)
		case "SIDECAR_INBOUND VIRTUAL_HOST MERGE ":
			var value routev3.VirtualHost
			must(t, protojson.Unmarshal(text, &value))
			proto.Merge(manager.GetRouteConfig().GetVirtualHosts()[0], &value)
		default:
			t.Fatalf("the patch matches nothing: %v", p)
		}
	}
	return manager
}

// authorizedSidecar adds the filter that Istio makes of a CUSTOM policy. It comes
// first, and has no context extensions, metadata or raw headers.
func authorizedSidecar(t *testing.T, out *istioOutput) *hcmv3.HttpConnectionManager {
	t.Helper()
	provider := out.mesh.GetExtensionProviders()[0]
	if rules := out.policy.GetRules(); out.policy.GetAction() != securityapi.AuthorizationPolicy_CUSTOM ||
		out.policy.GetProvider().GetName() != provider.GetName() || len(rules) != 1 || proto.Size(rules[0]) != 0 {
		t.Fatalf("the policy %v does not send every request to %v", &out.policy, provider)
	}
	grpc, filter := provider.GetEnvoyExtAuthzGrpc(), &hcmv3.HttpFilter{}
	decodeYAML(t, fmt.Sprintf(`
name: envoy.filters.http.ext_authz
typed_config:
  "@type": type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthz
  grpc_service: {envoy_grpc: {cluster_name: "outbound|%d||%s", authority: %[2]s}, timeout: %vs}
  failure_mode_allow: %t
  status_on_error: {code: %s}
  transport_api_version: V3
`, grpc.GetPort(), grpc.GetService(), grpc.GetTimeout().AsDuration().Seconds(), grpc.GetFailOpen(), grpc.GetStatusOnError()), filter)
	manager := sidecarManager(t)
	manager.HttpFilters = slices.Insert(manager.HttpFilters, 0, filter)
	return manager
}

// startSidecar runs a connection manager among clusters with Istio's names. The socket is a transport_socket, or null.
func startSidecar(t *testing.T, r *rig.Rig, c *rig.Cluster, manager *hcmv3.HttpConnectionManager, socket string) *rig.Envoy {
	t.Helper()
	listen, err := r.Addr()
	must(t, err)
	const address = "{address: {socket_address: {address: 127.0.0.1, port_value: %d}}}"
	var nodes string
	for _, n := range c.Nodes {
		nodes += fmt.Sprintf("{endpoint: "+address+"},", n.GRPC.Port())
	}
	var bootstrap bootstrapv3.Bootstrap
	decodeYAML(t, fmt.Sprintf(`
static_resources:
  listeners:
    - address: {socket_address: {address: 127.0.0.1, port_value: %d}}
      filter_chains: [{transport_socket: %s, filters: [{name: envoy.filters.network.http_connection_manager, typed_config: {}}]}]
  clusters:
    - name: "outbound|8081||%s"
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config: {http2_protocol_options: {}}
      load_assignment: {cluster_name: nodes, endpoints: [{lb_endpoints: [%s]}]}
    - name: %q
      load_assignment: {cluster_name: backend, endpoints: [{lb_endpoints: [{endpoint: `+address+`}]}]}
`, listen.Port(), socket, meshService, nodes, meshUpstream, mirrorBackend(t, r).Port()), &bootstrap)
	must(t, bootstrap.GetStaticResources().GetListeners()[0].GetFilterChains()[0].GetFilters()[0].GetTypedConfig().MarshalFrom(manager))
	config, err := protojson.Marshal(&bootstrap)
	must(t, err)
	e, err := r.Envoy(t.Context(), string(config), listen)
	must(t, err)
	return e
}
