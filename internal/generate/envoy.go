package generate

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	bootstrapv3 "github.com/envoyproxy/go-control-plane/envoy/config/bootstrap/v3"
	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	routerv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/router/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	upstreamv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/upstreams/http/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"extauthz/internal/rules"
)

// Door is the filter through which Envoy asks for verdicts.
type Door string

// The doors.
const (
	RateLimit Door = "ratelimit"
	Authz     Door = "authz"
)

const (
	nodesCluster = "extauthz"
	keysCluster  = "extauthz_jwks"
	// breaker is far above Envoy's 1,024, since a call past it gets no verdict.
	breaker = 100_000
)

// Proxy describes an Envoy with one listener and one upstream.
type Proxy struct {
	Listen, Upstream Address
	Door             Door
	// JWT is zero if the proxy verifies no tokens.
	JWT JWT
}

// Envoy returns a whole bootstrap configuration.
func Envoy(set *rules.Set, options Options, proxy Proxy) ([]byte, error) {
	t := target{name: "generate envoy", noPrincipal: "and the generated listener has no TLS", noLog: onlyUpstream}
	if proxy.JWT.Issuer == "" {
		t.noClaims = "so give --jwt-issuer and --jwks for Envoy to verify tokens"
	}
	p, err := newPlan(set, options, t)
	if err != nil {
		return nil, err
	}
	upstream := cmp.Or(p.measured, "backend")
	clusters := []*clusterv3.Cluster{p.nodes(), cluster(upstream, proxy.Upstream)}
	if proxy.JWT.Keys.url != nil {
		clusters = append(clusters, proxy.JWT.Keys.cluster())
	}
	bootstrap := &bootstrapv3.Bootstrap{StaticResources: &bootstrapv3.Bootstrap_StaticResources{
		Listeners: []*listenerv3.Listener{{
			Name:    "ingress",
			Address: proxy.Listen.proto(),
			FilterChains: []*listenerv3.FilterChain{{Filters: []*listenerv3.Filter{{
				Name: managerFilter, ConfigType: &listenerv3.Filter_TypedConfig{TypedConfig: typed(p.manager(proxy, upstream))},
			}}}},
		}},
		Clusters: clusters,
	}}
	return render(document{p.heading("envoy") + "\nRun it with `envoy -c FILE`. See docs/envoy.md.", message{bootstrap}})
}

func onlyUpstream(cluster, logged string) string {
	switch {
	case cluster == nodesCluster || cluster == keysCluster:
		return "a name that the generated configuration keeps for itself"
	case logged != "" && logged != cluster:
		return fmt.Sprintf("and the one generated upstream is %q", logged)
	default:
		return ""
	}
}

func (p *plan) manager(proxy Proxy, upstream string) *hcmv3.HttpConnectionManager {
	w := p.wire(proxy.Door, &corev3.GrpcService_EnvoyGrpc{ClusterName: nodesCluster})
	host, manager := w.host, w.manager
	host.Name, host.Domains = "upstream", []string{"*"}
	host.Routes = []*routev3.Route{{
		Name:   "upstream",
		Match:  everyPath(),
		Action: &routev3.Route_Route{Route: &routev3.RouteAction{ClusterSpecifier: &routev3.RouteAction_Cluster{Cluster: upstream}}},
	}}
	manager.StatPrefix = "ingress"
	manager.RouteSpecifier = &hcmv3.HttpConnectionManager_RouteConfig{RouteConfig: &routev3.RouteConfiguration{
		VirtualHosts: []*routev3.VirtualHost{host},
	}}

	// The router adds the peer to X-Forwarded-For, so the nodes see the header as it came.
	manager.UseRemoteAddress, manager.SkipXffAppend = wrapperspb.Bool(true), true
	host.RequestHeadersToAdd = []*corev3.HeaderValueOption{{
		Header: &corev3.HeaderValue{Key: "x-forwarded-for", Value: "%DOWNSTREAM_DIRECT_REMOTE_ADDRESS_WITHOUT_PORT%"},
	}}
	for _, from := range p.domain.Sources() {
		manager.XffNumTrustedHops = max(manager.XffNumTrustedHops, uint32(from.TrustedHops))
	}
	// A queued request is idle, and Envoy ends those after five minutes.
	if idle := 5 * time.Minute; p.deadline() >= idle {
		manager.StreamIdleTimeout = durationpb.New(p.deadline() + idle)
	}

	if proxy.JWT.Issuer != "" {
		manager.HttpFilters = append(manager.HttpFilters, proxy.JWT.filter())
	}
	manager.HttpFilters = append(append(manager.HttpFilters, w.filters...), httpFilter(routerFilter, &routerv3.Router{}))
	return manager
}

func everyPath() *routev3.RouteMatch {
	return &routev3.RouteMatch{PathSpecifier: &routev3.RouteMatch_Prefix{Prefix: "/"}}
}

func (p *plan) nodes() *clusterv3.Cluster {
	c := cluster(nodesCluster, p.Service...)
	c.TypedExtensionProtocolOptions = map[string]*anypb.Any{
		"envoy.extensions.upstreams.http.v3.HttpProtocolOptions": typed(&upstreamv3.HttpProtocolOptions{
			UpstreamProtocolOptions: &upstreamv3.HttpProtocolOptions_ExplicitHttpConfig_{
				ExplicitHttpConfig: &upstreamv3.HttpProtocolOptions_ExplicitHttpConfig{
					ProtocolConfig: &upstreamv3.HttpProtocolOptions_ExplicitHttpConfig_Http2ProtocolOptions{
						Http2ProtocolOptions: &corev3.Http2ProtocolOptions{},
					},
				},
			},
		}),
	}
	c.CircuitBreakers = &clusterv3.CircuitBreakers{Thresholds: []*clusterv3.CircuitBreakers_Thresholds{{
		MaxRequests: wrapperspb.UInt32(breaker), MaxPendingRequests: wrapperspb.UInt32(breaker),
	}}}
	// Nodes that are catching up or draining get no calls, however few are left.
	c.HealthChecks = []*corev3.HealthCheck{{
		HealthChecker:      &corev3.HealthCheck_GrpcHealthCheck_{GrpcHealthCheck: &corev3.HealthCheck_GrpcHealthCheck{}},
		Interval:           durationpb.New(time.Second),
		NoTrafficInterval:  durationpb.New(time.Second),
		Timeout:            durationpb.New(max(time.Second, p.Timeout)),
		HealthyThreshold:   wrapperspb.UInt32(1),
		UnhealthyThreshold: wrapperspb.UInt32(2),
	}}
	c.CommonLbConfig = &clusterv3.Cluster_CommonLbConfig{HealthyPanicThreshold: &typev3.Percent{}}
	return c
}

func cluster(name string, addresses ...Address) *clusterv3.Cluster {
	hosts := &endpointv3.LocalityLbEndpoints{}
	for _, address := range addresses {
		hosts.LbEndpoints = append(hosts.LbEndpoints, &endpointv3.LbEndpoint{
			HostIdentifier: &endpointv3.LbEndpoint_Endpoint{Endpoint: &endpointv3.Endpoint{Address: address.proto()}},
		})
	}
	c := &clusterv3.Cluster{Name: name, LoadAssignment: &endpointv3.ClusterLoadAssignment{
		ClusterName: name, Endpoints: []*endpointv3.LocalityLbEndpoints{hosts},
	}}
	if slices.ContainsFunc(addresses, Address.IsName) {
		c.ClusterDiscoveryType = &clusterv3.Cluster_Type{Type: clusterv3.Cluster_STRICT_DNS}
		c.DnsLookupFamily = clusterv3.Cluster_V4_PREFERRED
	}
	return c
}
