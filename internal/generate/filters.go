package generate

import (
	"net/http"
	"time"

	accesslogv3 "github.com/envoyproxy/go-control-plane/envoy/config/accesslog/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	rlsconfigv3 "github.com/envoyproxy/go-control-plane/envoy/config/ratelimit/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	grpclogv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/access_loggers/grpc/v3"
	authzv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ext_authz/v3"
	tometadatav3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/header_to_metadata/v3"
	ratelimitv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ratelimit/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

const (
	managerFilter   = "envoy.filters.network.http_connection_manager"
	jwtFilter       = "envoy.filters.http.jwt_authn"
	authzFilter     = "envoy.filters.http.ext_authz"
	rateLimitFilter = "envoy.filters.http.ratelimit"
	routerFilter    = "envoy.filters.http.router"

	// payloadKey is where Istio has jwt_authn put verified claims.
	payloadKey    = "payload"
	costNamespace = "extauthz.cost"
	logName       = "extauthz"
	// serviceTime lets latency include the wait in Envoy's queue for the upstream.
	serviceTime = "x-envoy-upstream-service-time"
)

// A wiring is what a connection manager needs in order to ask the nodes.
type wiring struct {
	// filters go after authentication and before the router.
	filters []*hcmv3.HttpFilter
	// manager and host are merged into the connection manager and its virtual hosts.
	manager *hcmv3.HttpConnectionManager
	host    *routev3.VirtualHost
}

func (p *plan) wire(door Door, nodes *corev3.GrpcService_EnvoyGrpc) wiring {
	w := wiring{manager: &hcmv3.HttpConnectionManager{}, host: &routev3.VirtualHost{TypedPerFilterConfig: map[string]*anypb.Any{}}}
	limiter := &ratelimitv3.RateLimit{
		Domain:           p.domain.Name,
		Timeout:          durationpb.New(p.Timeout),
		RateLimitService: &rlsconfigv3.RateLimitServiceConfig{GrpcService: grpcService(nodes), TransportApiVersion: corev3.ApiVersion_V3},
	}
	var descriptors []*routev3.RateLimit
	if door == Authz {
		w.filters = append(w.filters, p.authz(nodes))
		w.host.TypedPerFilterConfig[authzFilter] = typed(&authzv3.ExtAuthzPerRoute{Override: &authzv3.ExtAuthzPerRoute_CheckSettings{
			CheckSettings: &authzv3.CheckSettings{ContextExtensions: map[string]string{"domain": p.domain.Name}},
		}})
		// ext_authz makes no call when a stream ends, so the rate-limit filter does that alone.
		descriptors = p.atStreamEnd(authzFilter)
	} else {
		limiter.Timeout, limiter.FailureModeDeny = durationpb.New(p.deadline()), p.FailClosed
		limiter.DisableXEnvoyRatelimitedHeader = true // the other door has none
		w.manager.LocalReplyConfig = forbidden()
		descriptors = append([]*routev3.RateLimit{{Actions: p.raw()}}, p.atStreamEnd(rateLimitFilter)...)
	}
	w.filters = append(w.filters, httpFilter(rateLimitFilter, limiter))
	w.host.TypedPerFilterConfig[rateLimitFilter] = typed(&ratelimitv3.RateLimitPerRoute{RateLimits: descriptors})
	if headers := p.responseHeaders(); len(headers) > 0 {
		w.filters = append(w.filters, keepCosts(headers))
	}
	if p.measured != "" {
		w.manager.AccessLog = []*accesslogv3.AccessLog{accessLog(nodes)}
	}
	return w
}

func (p *plan) authz(nodes *corev3.GrpcService_EnvoyGrpc) *hcmv3.HttpFilter {
	service := grpcService(nodes)
	service.Timeout = durationpb.New(p.deadline())
	return httpFilter(authzFilter, &authzv3.ExtAuthz{
		Services:            &authzv3.ExtAuthz_GrpcService{GrpcService: service},
		TransportApiVersion: corev3.ApiVersion_V3,
		FailureModeAllow:    !p.FailClosed,
		// As on the other door. The default, 403, would read as a spent quota.
		StatusOnError:             &typev3.HttpStatus{Code: typev3.StatusCode_InternalServerError},
		EncodeRawHeaders:          true,
		MetadataContextNamespaces: []string{jwtFilter},
	})
}

// keepCosts copies response headers to metadata, where an action can read them.
func keepCosts(headers []string) *hcmv3.HttpFilter {
	config := &tometadatav3.Config{}
	for _, name := range headers {
		config.ResponseRules = append(config.ResponseRules, &tometadatav3.Config_Rule{
			Header: name, OnHeaderPresent: &tometadatav3.Config_KeyValuePair{MetadataNamespace: costNamespace, Key: name},
		})
	}
	return httpFilter("extauthz.cost", config)
}

// forbidden turns a refusal into 403 where the node asks for it. The filter itself has only one status.
func forbidden() *hcmv3.LocalReplyConfig {
	asked := &accesslogv3.MetadataFilter{
		Matcher: &matcherv3.MetadataMatcher{
			Filter: rateLimitFilter,
			Path:   []*matcherv3.MetadataMatcher_PathSegment{{Segment: &matcherv3.MetadataMatcher_PathSegment_Key{Key: "status"}}},
			Value:  &matcherv3.ValueMatcher{MatchPattern: &matcherv3.ValueMatcher_PresentMatch{PresentMatch: true}},
		},
		MatchIfKeyNotFound: wrapperspb.Bool(false),
	}
	return &hcmv3.LocalReplyConfig{Mappers: []*hcmv3.ResponseMapper{{
		Filter:     &accesslogv3.AccessLogFilter{FilterSpecifier: &accesslogv3.AccessLogFilter_MetadataFilter{MetadataFilter: asked}},
		StatusCode: wrapperspb.UInt32(http.StatusForbidden),
	}}}
}

func accessLog(nodes *corev3.GrpcService_EnvoyGrpc) *accesslogv3.AccessLog {
	return &accesslogv3.AccessLog{
		Name: "envoy.access_loggers.http_grpc",
		ConfigType: &accesslogv3.AccessLog_TypedConfig{TypedConfig: typed(&grpclogv3.HttpGrpcAccessLogConfig{
			CommonConfig: &grpclogv3.CommonGrpcAccessLogConfig{
				LogName: logName, GrpcService: grpcService(nodes), TransportApiVersion: corev3.ApiVersion_V3,
				BufferFlushInterval: durationpb.New(100 * time.Millisecond),
			},
			AdditionalResponseHeadersToLog: []string{serviceTime},
		})},
	}
}

func grpcService(nodes *corev3.GrpcService_EnvoyGrpc) *corev3.GrpcService {
	return &corev3.GrpcService{TargetSpecifier: &corev3.GrpcService_EnvoyGrpc_{EnvoyGrpc: nodes}}
}

func httpFilter(name string, config proto.Message) *hcmv3.HttpFilter {
	return &hcmv3.HttpFilter{Name: name, ConfigType: &hcmv3.HttpFilter_TypedConfig{TypedConfig: typed(config)}}
}

func typed(config proto.Message) *anypb.Any {
	packed, err := anypb.New(config)
	if err != nil {
		panic(err) // Only for invalid UTF-8, which neither rules nor flags can hold.
	}
	return packed
}
