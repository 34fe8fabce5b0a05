package rls

import (
	"net/http"
	"slices"
	"strings"

	auth "github.com/envoyproxy/go-control-plane/envoy/service/auth/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"

	"extauthz/internal/limiter"
	"extauthz/internal/rules"
	"extauthz/internal/source"
	"extauthz/internal/wire"
)

// The field numbers of CheckResponse and the messages in it.
const (
	checkStatus   = 1
	checkDenied   = 2
	checkOK       = 3
	checkMetadata = 4

	deniedStatus = 1
	deniedHeader = 2
	deniedBody   = 3
	okHeader     = 6

	optionHeader = 1
	optionAction = 3
	// overwrite is OVERWRITE_IF_EXISTS_OR_ADD.
	overwrite = 2
)

func (s *Server) authzService() *grpc.ServiceDesc {
	return unary(auth.Authorization_ServiceDesc, func(_ any, stream grpc.ServerStream) error {
		x := s.acquire()
		defer s.release(x)
		return s.serve(stream, &s.authzDoor, x, (*checkExchange)(x))
	})
}

// A checkExchange receives a CheckRequest, and leaves it to be read with the rules in hand.
type checkExchange exchange

func (x *checkExchange) receive(data mem.BufferSlice) { x.fault = (*exchange)(x).load(data) }

// readCheck turns a CheckRequest into the call that the rate-limit door would have had.
func (s *Server) readCheck(x *exchange) fault {
	var a attributes
	if !a.decode(x.message) {
		return undecodable
	}
	name := a.domain
	if name == "" {
		name = s.options.AuthzDomain
	}
	plans := s.plans()
	plan := plans.byDomain[name]
	if plan == nil {
		s.warnOfDomain.Do(func() {
			s.options.Log.Warn("ext_authz calls are not limited: "+plans.advice(name), "domain", cut(name))
		})
		return noAuthzDomain
	}
	if !x.describe(&a, plan) {
		return undecodable
	}
	r := &x.call.Request
	*r = limiter.Request{Domain: plan.domain, Descriptors: append(r.Descriptors[:0], limiter.Descriptor{Entries: x.entries})}
	return noFault
}

// cut keeps a caller's text from filling the log.
func cut(text string) string { return text[:min(len(text), 128)] }

// authzPlans is what this door needs to know of one set of rules.
type authzPlans struct {
	set *rules.Set
	// byDomain has the domains with sources. If there is only one, "" names it too.
	byDomain map[string]*authzPlan
}

// An authzPlan says what to take from a CheckRequest for one domain.
type authzPlan struct {
	domain string
	inputs []string
	listed string
	// headers gives the place in inputs of each header that is needed.
	headers map[string]int
}

func (s *Server) plans() *authzPlans {
	if s.options.Rules == nil {
		return &authzPlans{}
	}
	set, plans := s.options.Rules(), s.authzPlans.Load()
	if plans == nil || plans.set != set {
		plans = &authzPlans{set, map[string]*authzPlan{}}
		var last *authzPlan
		for _, domain := range set.Domains() {
			if len(domain.Sources()) > 0 {
				last = newAuthzPlan(domain)
				plans.byDomain[domain.Name] = last
			}
		}
		if len(plans.byDomain) == 1 {
			plans.byDomain[""] = last
		}
		s.authzPlans.Store(plans)
	}
	return plans
}

// newAuthzPlan lists claims whether or not Envoy forwards them. A request without a
// token looks the same as one from an Envoy that does not, and must not go unlimited.
func newAuthzPlan(domain *rules.Domain) *authzPlan {
	inputs := slices.DeleteFunc(source.Inputs(domain), func(input string) bool { return strings.HasPrefix(input, source.ResponseHeader) })
	plan := &authzPlan{domain.Name, inputs, strings.Join(inputs, ","), map[string]int{}}
	for i, input := range inputs {
		if name, ok := strings.CutPrefix(input, source.Header); ok {
			plan.headers[name] = i
		}
	}
	return plan
}

func (p *authzPlans) advice(name string) string {
	switch {
	case name != "":
		return "the rules have no such domain with sources; check --authz-domain and the domain context extension"
	case len(p.byDomain) == 0:
		return "no domain has sources; add them to the rules"
	default:
		return "several domains have sources; choose one with --authz-domain or the domain context extension"
	}
}

// appendCheck appends the CheckResponse for a verdict.
func appendCheck(b []byte, call *limiter.Call, options *Options) []byte {
	var room [maxHeaders]header
	v := &call.Verdict
	headers := options.Headers.headers(room[:0], v)
	var start int
	if v.Refused {
		b, start = beginDenial(b, httpStatus(v))
		b = appendOptions(b, deniedHeader, headers, 0)
	} else {
		b, start = wire.Begin(appendWrapped(b, checkStatus, uint64(codes.OK)), checkOK)
		b = appendOptions(b, okHeader, headers, overwrite)
	}
	return appendDynamic(wire.End(b, start), checkMetadata, call, options.Metadata)
}

// appendCheckFault answers a call that was not decided.
func appendCheckFault(b []byte, f fault) []byte {
	if f == noAuthzDomain {
		return appendWrapped(b, checkStatus, uint64(codes.OK))
	}
	b, start := beginDenial(b, http.StatusTooManyRequests)
	return wire.End(wire.AppendBytes(b, deniedBody, f.explain()+"\n"), start)
}

func beginDenial(b []byte, status int) (_ []byte, start int) {
	code := codes.ResourceExhausted
	if status == http.StatusForbidden {
		code = codes.PermissionDenied
	}
	b, start = wire.Begin(appendWrapped(b, checkStatus, uint64(code)), checkDenied)
	return appendWrapped(b, deniedStatus, uint64(status)), start
}

func appendOptions(b []byte, number protowire.Number, headers []header, action uint64) []byte {
	for _, h := range headers {
		var start int
		b, start = wire.Begin(b, number)
		b = wire.End(wire.AppendUint(appendHeader(b, optionHeader, h), optionAction, action), start)
	}
	return b
}

// httpStatus is the status of a refusal.
func httpStatus(v *limiter.Verdict) int {
	if v.Forbidden {
		return http.StatusForbidden
	}
	return http.StatusTooManyRequests
}
