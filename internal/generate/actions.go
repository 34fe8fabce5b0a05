package generate

import (
	"fmt"
	"path"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	networkv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/matching/common_inputs/network/v3"
	exprv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/rate_limit_descriptors/expr/v3"
	metadatav3 "github.com/envoyproxy/go-control-plane/envoy/type/metadata/v3"
	"google.golang.org/protobuf/proto"

	"extauthz/internal/source"
)

type action = routev3.RateLimit_Action

// principal picks the name in a client's certificate as ext_authz does.
const principal = "has(connection.uri_san_peer_certificate) ? connection.uri_san_peer_certificate : " +
	"has(connection.dns_san_peer_certificate) ? connection.dns_san_peer_certificate : connection.subject_peer_certificate"

// raw returns the actions of a raw descriptor, with markers after its first entry.
func (p *plan) raw(markers ...*action) []*action {
	actions := append([]*action{constant(source.RequestKey, strings.Join(p.inputs, ","))}, markers...)
	for _, input := range p.inputs {
		if !strings.HasPrefix(input, source.ResponseHeader) {
			actions = append(actions, read(input))
		}
	}
	return actions
}

// atStreamEnd returns the descriptors that report on a finished call. Each lacks
// its metadata, and so is not sent, unless there is something to report.
func (p *plan) atStreamEnd(grantor string) []*routev3.RateLimit {
	list := []*routev3.RateLimit{{
		ApplyOnStreamDone: true,
		Actions:           []*action{fromMetadata(source.ReleaseKey, grantor, "lease")},
	}}
	for _, name := range p.responseHeaders() {
		list = append(list, &routev3.RateLimit{
			ApplyOnStreamDone: true,
			Actions:           append(p.raw(constant(source.DoneKey, "true")), fromMetadata(source.ResponseHeader+name, costNamespace, name)),
		})
	}
	return list
}

func (p *plan) responseHeaders() (list []string) {
	for _, input := range p.inputs {
		if name, ok := strings.CutPrefix(input, source.ResponseHeader); ok {
			list = append(list, name)
		}
	}
	return list
}

var pseudoHeaders = map[string]string{
	source.Path: ":path", source.Method: ":method", source.Host: ":authority", source.Header + "host": ":authority",
}

// read returns the action that sends an input of the request, if the request has it.
func read(input string) *action {
	switch header := pseudoHeaders[input]; {
	case header != "":
		return &action{ActionSpecifier: &routev3.RateLimit_Action_RequestHeaders_{
			RequestHeaders: &routev3.RateLimit_Action_RequestHeaders{HeaderName: header, DescriptorKey: input, SkipIfAbsent: true},
		}}
	case input == source.Peer:
		// The remote_address action may believe X-Forwarded-For.
		return extension(input, &networkv3.DirectSourceIPInput{})
	case input == source.Principal:
		return expression(input, principal)
	case strings.HasPrefix(input, source.Claim):
		return expression(input, claim(input[len(source.Claim):]))
	default:
		// The request_headers action would send only the first of several values.
		return expression(input, fmt.Sprintf("request.headers[%q]", input[len(source.Header):]))
	}
}

// claim reads jwt_authn's metadata, which no client can write. Dots lead into a
// nested claim, except in a URL or where the token has a claim of the whole name.
func claim(name string) string {
	payload := fmt.Sprintf("metadata.filter_metadata[%q].%s", jwtFilter, payloadKey)
	at := func(keys ...string) string {
		value := payload
		for _, key := range keys {
			value += fmt.Sprintf("[%q]", key)
		}
		// Numbers are doubles there, and Envoy would round them to six digits.
		return fmt.Sprintf("type(%[1]s) == double ? int(%[1]s) : %[1]s", value)
	}
	prefix, rest := path.Split(name)
	keys := strings.Split(rest, ".")
	if len(keys) == 1 {
		return at(name)
	}
	keys[0] = prefix + keys[0]
	return fmt.Sprintf("%q in %s ? (%s) : (%s)", name, payload, at(name), at(keys...))
}

func constant(key, value string) *action {
	return &action{ActionSpecifier: &routev3.RateLimit_Action_GenericKey_{
		GenericKey: &routev3.RateLimit_Action_GenericKey{DescriptorKey: key, DescriptorValue: value},
	}}
}

func expression(key, text string) *action {
	return extension("envoy.rate_limit_descriptors.expr", &exprv3.Descriptor{
		DescriptorKey: key, SkipIfError: true, ExprSpecifier: &exprv3.Descriptor_Text{Text: text},
	})
}

func extension(name string, config proto.Message) *action {
	return &action{ActionSpecifier: &routev3.RateLimit_Action_Extension{
		Extension: &corev3.TypedExtensionConfig{Name: name, TypedConfig: typed(config)},
	}}
}

func fromMetadata(key, namespace, field string) *action {
	return &action{ActionSpecifier: &routev3.RateLimit_Action_Metadata{Metadata: &routev3.RateLimit_Action_MetaData{
		DescriptorKey: key,
		MetadataKey: &metadatav3.MetadataKey{Key: namespace, Path: []*metadatav3.MetadataKey_PathSegment{
			{Segment: &metadatav3.MetadataKey_PathSegment_Key{Key: field}},
		}},
	}}}
}
