package rls

import (
	"math"
	"net/http"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"extauthz/internal/limiter"
	"extauthz/internal/wire"
)

// maxMetadataDepth is where a rule's metadata is cut off. A level is three
// messages, and Envoy's protobuf drops a reply that nests more than 100.
const maxMetadataDepth = 24

type object = map[string]*structpb.Value

// appendDynamic appends a reply's dynamic metadata, if it has any. With request set
// it includes the request's.
func appendDynamic(b []byte, number protowire.Number, call *limiter.Call, request bool) []byte {
	v := &call.Verdict
	forbidden := v.Refused && v.Forbidden
	if len(v.Lease) == 0 && !forbidden && !request {
		return b
	}
	b, start := wire.Begin(b, number)
	if request {
		b = appendMetadata(b, call)
	}
	var field, value int
	if len(v.Lease) > 0 {
		b, field, value = beginField(b, "lease")
		b = wire.End(wire.End(protowire.AppendBytes(protowire.AppendVarint(b, valueString), v.Lease), value), field)
	}
	if forbidden {
		b, field, value = beginField(b, "status")
		b = protowire.AppendFixed64(protowire.AppendVarint(b, valueNumber), math.Float64bits(http.StatusForbidden))
		b = wire.End(wire.End(b, value), field)
	}
	return wire.End(b, start)
}

// beginField starts a field of a Struct, and its Value.
func beginField(b []byte, key string) (_ []byte, field, value int) {
	b, field = wire.Begin(b, protowire.Number(structField>>3))
	b, value = wire.Begin(wire.AppendBytes(b, protowire.Number(entryKey>>3), key), protowire.Number(entryValue>>3))
	return b, field, value
}

// appendMetadata appends the fields of the Struct that envoyproxy/ratelimit returns.
func appendMetadata(b []byte, call *limiter.Call) []byte {
	descriptors := make([]*structpb.Value, len(call.Verdict.Descriptors))
	for i, d := range call.Verdict.Descriptors {
		entries := make([]*structpb.Value, len(d.Entries))
		for j, e := range d.Entries {
			entries[j] = textValue(e.Key + "=" + e.Value)
		}
		descriptors[i] = objectValue(object{"entries": listValue(entries)})
	}
	top := object{"domain": textValue(call.Request.Domain), "descriptors": listValue(descriptors)}
	if call.Request.Hits != 0 {
		top["hitsAddend"] = structpb.NewNumberValue(float64(call.Request.Hits))
	}
	merged := object{}
	for _, rule := range call.Verdict.Passed {
		merge(merged, rule.Metadata.GetFields(), maxMetadataDepth)
	}
	if len(merged) > 0 {
		top["metadata"] = objectValue(merged)
	}

	b, err := proto.MarshalOptions{}.MarshalAppend(b, &structpb.Struct{Fields: top})
	if err != nil {
		panic(err) // only invalid UTF-8 fails, and there is none left
	}
	return b
}

// merge adds to into what it lacks, at every level. It copies, so that a later
// merge never writes to a rule.
func merge(into, from object, depth int) {
	for key, value := range from {
		key = validUTF8(key)
		if earlier, ok := into[key]; !ok {
			into[key] = copyValue(value, depth)
		} else if nested := earlier.GetStructValue(); nested != nil {
			merge(nested.GetFields(), value.GetStructValue().GetFields(), depth-1)
		}
	}
}

func copyValue(v *structpb.Value, depth int) *structpb.Value {
	if depth == 0 || v.GetKind() == nil {
		return structpb.NewNullValue()
	}
	switch kind := v.GetKind().(type) {
	case *structpb.Value_StringValue:
		return textValue(kind.StringValue)
	case *structpb.Value_StructValue:
		fields := object{}
		merge(fields, kind.StructValue.GetFields(), depth-1)
		return objectValue(fields)
	case *structpb.Value_ListValue:
		items := make([]*structpb.Value, len(kind.ListValue.GetValues()))
		for i, item := range kind.ListValue.GetValues() {
			items[i] = copyValue(item, depth-1)
		}
		return listValue(items)
	default:
		return v
	}
}

func validUTF8(s string) string { return strings.ToValidUTF8(s, "\uFFFD") }

func textValue(s string) *structpb.Value { return structpb.NewStringValue(validUTF8(s)) }

func objectValue(fields object) *structpb.Value {
	return structpb.NewStructValue(&structpb.Struct{Fields: fields})
}

func listValue(items []*structpb.Value) *structpb.Value {
	return structpb.NewListValue(&structpb.ListValue{Values: items})
}
