package rls

import (
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"extauthz/internal/limiter"
	"extauthz/internal/wire"
)

// maxMetadataDepth is where a rule's metadata is cut off. A level is three
// messages, and Envoy's protobuf drops a reply that nests more than 100.
const maxMetadataDepth = 24

type object = map[string]*structpb.Value

// appendMetadata appends the dynamic metadata that envoyproxy/ratelimit returns.
func appendMetadata(b []byte, call *limiter.Call) []byte {
	descriptors := make([]*structpb.Value, len(call.Request.Descriptors))
	for i, d := range call.Request.Descriptors {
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

	b, start := wire.Begin(b, responseMetadata)
	b, err := proto.MarshalOptions{}.MarshalAppend(b, &structpb.Struct{Fields: top})
	if err != nil {
		panic(err) // only invalid UTF-8 fails, and there is none left
	}
	return wire.End(b, start)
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
