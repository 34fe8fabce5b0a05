package rls

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"extauthz/internal/limiter"
	"extauthz/tools/rig"
)

const claimsEnvoy = `
static_resources:
  listeners:
    - address: {socket_address: {address: %s, port_value: %d}}
      filter_chains:
        - filters:
            - name: http
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: in
                route_config: {virtual_hosts: [{name: all, domains: ["*"], routes: [{match: {prefix: /}, route: {cluster: node}}]}]}
                http_filters:
                  - name: envoy.filters.http.jwt_authn
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.jwt_authn.v3.JwtAuthentication
                      providers:
                        test:
                          local_jwks: {inline_string: '{"keys": [{"kty": "oct", "alg": "HS256", "k": "%s"}]}'}
                          payload_in_metadata: payload
                          claim_to_headers: [{header_name: x-claim, claim_name: user.id}]
                      rules: [{match: {prefix: /}, requires: {provider_name: test}}]
                  - name: authz
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthz
                      transport_api_version: V3
                      grpc_service: {envoy_grpc: {cluster_name: node}, timeout: 60s}
                      encode_raw_headers: true
                      metadata_context_namespaces: [envoy.filters.http.jwt_authn]
                  - name: router
                    typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}
  clusters:
    - name: node
      http2_protocol_options: {}
      load_assignment:
        cluster_name: node
        endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: %s, port_value: %d}}}}]}]
`

// A claim keeps its counts when a proxy moves from claim_to_headers to this door.
func TestClaimsAreSpeltAsEnvoyDoes(t *testing.T) {
	key, b64 := []byte("a key that only this test signs with"), base64.RawURLEncoding.EncodeToString
	seen := make(chan map[string]string, 1)
	s := New(decideFunc(func(call *limiter.Call) {
		values := map[string]string{}
		for _, e := range call.Request.Descriptors[0].Entries {
			values[strings.Clone(e.Key)] = strings.Clone(e.Value)
		}
		call.Verdict = limiter.Verdict{Refused: true}
		seen <- values
	}), Options{Rules: rulesOf(t, "domain: api\nsources: {a: {from: claim.user.id}, b: {from: header.x-claim}}\ndescriptors: [{key: a}, {key: b}]")})
	r, node := rig.ForTest(t), netip.MustParseAddrPort(listen(t, s))
	front, err := r.Addr()
	check(t, err)
	envoy, err := r.Envoy(t.Context(), fmt.Sprintf(claimsEnvoy, front.Addr(), front.Port(), b64(key), node.Addr(), node.Port()), front)
	check(t, err)

	for _, claim := range []string{
		`"gold"`, `"a,é"`, `true`, `0`, `12345678`, `1e15`, `9007199254740993`, `18446744073709549568`,
		`["a", "b<", 12345678]`, `[]`, `{"a": "b"}`,
	} {
		token := b64([]byte(`{"alg": "HS256"}`)) + "." + b64([]byte(`{"user": {"id": `+claim+`}}`))
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(token))
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, envoy.URL(), nil)
		check(t, err)
		request.Header.Set("Authorization", "Bearer "+token+"."+b64(mac.Sum(nil)))
		response, err := http.DefaultClient.Do(request)
		check(t, err)
		response.Body.Close()
		if response.StatusCode != http.StatusTooManyRequests {
			t.Fatalf("claim %s: status %d, want 429", claim, response.StatusCode)
		}
		values := <-seen
		if got, want := values["claim.user.id"], values["header.x-claim"]; got == "" || got != want {
			t.Errorf("claim %s is %q, and Envoy's header %q", claim, got, want)
		}
	}
}
