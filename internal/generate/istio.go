package generate

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"extauthz/internal/rules"
)

// Workload picks the proxies of a mesh.
type Workload struct {
	Namespace string
	// Labels select pods, unless Waypoint names a Gateway.
	Labels   map[string]string
	Waypoint string
	// Gateway says that the pods are a gateway's, and have no sidecars.
	Gateway bool
}

// An object is a JSON object with its fields in order. Istio's own types would
// add its libraries to the binary, so only the tests hold the output to them.
type object []field

type field struct {
	name  string
	value any
}

func (o object) MarshalJSON() ([]byte, error) {
	var fields []string
	for _, f := range o {
		value, err := json.Marshal(f.value)
		if err != nil {
			return nil, err
		}
		fields = append(fields, fmt.Sprintf("%q:%s", f.name, value))
	}
	return []byte("{" + strings.Join(fields, ",") + "}"), nil
}

// Istio returns an EnvoyFilter that uses the rate-limit door.
func Istio(set *rules.Set, options Options, workload Workload) ([]byte, error) {
	context, clusters := field{"context", "SIDECAR_INBOUND"}, meshClusters("inbound|", "inbound|8080||")
	if workload.Gateway {
		context.value, clusters = "GATEWAY", meshClusters("outbound|", "outbound|80||api.shop.svc.cluster.local")
	}
	p, err := newPlan(set, options, target{name: "generate istio", noLog: clusters})
	if err != nil {
		return nil, err
	}
	service := p.Service[0]
	w := p.wire(RateLimit, &corev3.GrpcService_EnvoyGrpc{
		ClusterName: fmt.Sprintf("outbound|%d||%s", service.port, service.host), Authority: service.host,
	})
	inManager := func(more ...field) object {
		filter := append(object{{"name", managerFilter}}, more...)
		return object{context, {"listener", object{{"filterChain", object{{"filter", filter}}}}}}
	}
	var patches []object
	for _, filter := range w.filters {
		patches = append(patches, patch("HTTP_FILTER", inManager(field{"subFilter", object{{"name", routerFilter}}}), "INSERT_BEFORE", filter))
	}
	patches = append(patches,
		patch("NETWORK_FILTER", inManager(), "MERGE", &listenerv3.Filter{
			Name: managerFilter, ConfigType: &listenerv3.Filter_TypedConfig{TypedConfig: typed(w.manager)},
		}),
		patch("VIRTUAL_HOST", object{context}, "MERGE", w.host),
	)
	comment := p.heading("istio") + "\nApply it with `kubectl apply -f FILE`. See docs/istio.md."
	for _, from := range p.domain.Sources() {
		if from.Part == rules.FromClaim {
			comment += "\nThe workload needs a RequestAuthentication, or every claim is absent."
			break
		}
	}
	return render(document{comment, p.resource("networking.istio.io/v1alpha3", "EnvoyFilter", workload, object{
		{"workloadSelector", object{{"labels", workload.Labels}}},
		{"configPatches", patches},
	})})
}

func patch(applyTo string, match object, operation string, value proto.Message) object {
	return object{{"applyTo", applyTo}, {"match", match}, {"patch", object{{"operation", operation}, {"value", message{value}}}}}
}

// IstioAuthz returns mesh settings and resources that use the ext_authz door.
func IstioAuthz(set *rules.Set, options Options, workload Workload) ([]byte, error) {
	const instead = ": use `generate istio`"
	p, err := newPlan(set, options, target{
		name:        "generate istio-authz",
		noClaims:    "and Istio asks before it verifies tokens" + instead,
		noStreamEnd: "which an AuthorizationPolicy never reports" + instead,
		noLog:       meshClusters("", "inbound|8080||"),
	})
	if err != nil {
		return nil, err
	}
	nodes := func(more ...field) object {
		return append(object{{"service", p.Service[0].host}, {"port", p.Service[0].port}}, more...)
	}
	applyTo := field{"selector", object{{"matchLabels", workload.Labels}}}
	if workload.Waypoint != "" {
		applyTo = field{"targetRefs", []object{{{"group", "gateway.networking.k8s.io"}, {"kind", "Gateway"}, {"name", workload.Waypoint}}}}
	}
	authz, log := field{"name", p.name()}, field{"name", p.name() + "-log"}
	providers := []object{{authz, {"envoyExtAuthzGrpc", nodes(
		field{"timeout", message{durationpb.New(p.deadline())}}, field{"failOpen", !p.FailClosed}, field{"statusOnError", "500"},
	)}}}
	resources := []document{{
		"Then apply the rest. A policy whose provider is unknown denies every request.",
		p.resource("security.istio.io/v1", "AuthorizationPolicy", workload, object{
			applyTo, {"action", "CUSTOM"}, {"provider", object{authz}}, {"rules", []object{{}}},
		}),
	}}
	if p.measured != "" {
		providers = append(providers, object{log, {"envoyHttpAls", nodes(
			field{"logName", logName}, field{"additionalResponseHeadersToLog", []string{serviceTime}},
		)}})
		resources = append(resources, document{
			"If the workload has access logs already, list their providers here too.",
			p.resource("telemetry.istio.io/v1", "Telemetry", workload, object{
				applyTo, {"accessLogging", []object{{{"providers", []object{{log}}}}}},
			}),
		})
	}
	comment := p.heading("istio-authz")
	if len(withSources(set)) > 1 {
		comment += fmt.Sprintf("\nIstio sends no domain, so start the nodes with --authz-domain %q.", p.domain.Name)
	}
	mesh := document{
		comment + "\nFirst add this document to the mesh's settings. See docs/istio.md.",
		object{{"meshConfig", object{{"extensionProviders", providers}}}},
	}
	return render(append([]document{mesh}, resources...)...)
}

// meshClusters accepts the names that Istio gives to a proxy's upstreams.
func meshClusters(prefix, example string) func(cluster, _ string) string {
	return func(cluster, _ string) string {
		if strings.HasPrefix(cluster, prefix) && strings.Count(cluster, "|") == 3 {
			return ""
		}
		return "and this proxy's clusters have names like " + example
	}
}

var notInNames = regexp.MustCompile(`[^a-z0-9]+`)

// name is a DNS label, with room for a suffix.
func (p *plan) name() string {
	name := notInNames.ReplaceAllString("extauthz-"+strings.ToLower(p.domain.Name), "-")
	return strings.TrimSuffix(name[:min(len(name), 59)], "-")
}

func (p *plan) resource(version, kind string, workload Workload, spec object) object {
	return object{
		{"apiVersion", version}, {"kind", kind},
		{"metadata", object{{"name", p.name()}, {"namespace", workload.Namespace}}},
		{"spec", spec},
	}
}
