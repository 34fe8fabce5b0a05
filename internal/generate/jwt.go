package generate

import (
	"cmp"
	"errors"
	"net"
	"net/url"
	"strings"
	"time"
	"unicode/utf8"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	jwtv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/jwt_authn/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/emptypb"
)

// authorities is where Envoy's images keep the public certificate authorities.
const authorities = "/etc/ssl/certs/ca-certificates.crt"

// JWT says which tokens to verify.
type JWT struct {
	Issuer    string
	Audiences []string
	Keys      Keys
}

// Keys is where Envoy finds a JSON Web Key Set: a file, or an HTTP or HTTPS URL.
type Keys struct {
	file   string
	url    *url.URL
	server Address
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (k *Keys) UnmarshalText(text []byte) error {
	// The text stays out of the error, as it may hold a password.
	invalid := errors.New("want a file, or an http or https URL without a user or password")
	if len(text) == 0 || !utf8.Valid(text) {
		return invalid
	}
	if !strings.Contains(string(text), "://") {
		*k = Keys{file: string(text)}
		return nil
	}
	u, err := url.Parse(string(text))
	if err != nil {
		return invalid
	}
	*k = Keys{url: u}
	port, known := map[string]string{"http": "80", "https": "443"}[u.Scheme]
	if !known || u.User != nil || k.server.UnmarshalText([]byte(net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), port)))) != nil {
		return invalid
	}
	return nil
}

// filter answers 401 to a bad token, and lets a request without one through.
func (j JWT) filter() *hcmv3.HttpFilter {
	const name = "issuer"
	provider := &jwtv3.JwtProvider{
		Issuer: j.Issuer, Audiences: j.Audiences, Forward: true, PayloadInMetadata: payloadKey,
		// By default a second token in the query could be counted in its place.
		FromHeaders:         []*jwtv3.JwtHeader{{Name: "Authorization", ValuePrefix: "Bearer "}},
		JwksSourceSpecifier: &jwtv3.JwtProvider_LocalJwks{LocalJwks: file(j.Keys.file)},
	}
	if j.Keys.url != nil {
		provider.JwksSourceSpecifier = &jwtv3.JwtProvider_RemoteJwks{RemoteJwks: &jwtv3.RemoteJwks{
			HttpUri: &corev3.HttpUri{
				Uri: j.Keys.url.String(), HttpUpstreamType: &corev3.HttpUri_Cluster{Cluster: keysCluster},
				Timeout: durationpb.New(5 * time.Second),
			},
			AsyncFetch: &jwtv3.JwksAsyncFetch{},
		}}
	}
	optional := &jwtv3.JwtRequirementOrList{Requirements: []*jwtv3.JwtRequirement{
		{RequiresType: &jwtv3.JwtRequirement_ProviderName{ProviderName: name}},
		{RequiresType: &jwtv3.JwtRequirement_AllowMissing{AllowMissing: &emptypb.Empty{}}},
	}}
	return httpFilter(jwtFilter, &jwtv3.JwtAuthentication{
		Providers: map[string]*jwtv3.JwtProvider{name: provider},
		Rules: []*jwtv3.RequirementRule{{Match: everyPath(), RequirementType: &jwtv3.RequirementRule_Requires{
			Requires: &jwtv3.JwtRequirement{RequiresType: &jwtv3.JwtRequirement_RequiresAny{RequiresAny: optional}},
		}}},
	})
}

func (k Keys) cluster() *clusterv3.Cluster {
	c := cluster(keysCluster, k.server)
	if k.url.Scheme != "https" {
		return c
	}
	kind, sni := tlsv3.SubjectAltNameMatcher_IP_ADDRESS, ""
	if k.server.IsName() {
		kind, sni = tlsv3.SubjectAltNameMatcher_DNS, k.server.host
	}
	// Envoy checks nothing about a server unless it is told to.
	validation := &tlsv3.CertificateValidationContext{
		TrustedCa: file(authorities),
		MatchTypedSubjectAltNames: []*tlsv3.SubjectAltNameMatcher{{
			SanType: kind, Matcher: &matcherv3.StringMatcher{MatchPattern: &matcherv3.StringMatcher_Exact{Exact: k.server.host}},
		}},
	}
	c.TransportSocket = &corev3.TransportSocket{
		Name: "envoy.transport_sockets.tls",
		ConfigType: &corev3.TransportSocket_TypedConfig{TypedConfig: typed(&tlsv3.UpstreamTlsContext{
			Sni: sni,
			CommonTlsContext: &tlsv3.CommonTlsContext{
				TlsParams:             &tlsv3.TlsParameters{TlsMaximumProtocolVersion: tlsv3.TlsParameters_TLSv1_3},
				ValidationContextType: &tlsv3.CommonTlsContext_ValidationContext{ValidationContext: validation},
			},
		})},
	}
	return c
}

func file(path string) *corev3.DataSource {
	return &corev3.DataSource{Specifier: &corev3.DataSource_Filename{Filename: path}}
}
