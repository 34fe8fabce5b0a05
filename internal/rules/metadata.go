package rules

import (
	"math"

	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/types/known/structpb"
)

func readMetadata(p *parser, d *ruleDraft, kv pair) {
	if p.expect(kv.value, yaml.MappingNode, "metadata", "a map") && len(kv.value.Content) > 0 {
		d.Metadata = p.metadataValue(kv.value).GetStructValue()
	}
}

func (p *parser) metadataValue(n *yaml.Node) *structpb.Value {
	n = follow(n)
	value := p.metadata[n]
	if value != nil {
		return value
	}
	switch n.Kind {
	case yaml.MappingNode:
		fields := map[string]*structpb.Value{}
		for _, kv := range p.pairs(n, replace) {
			fields[kv.key.Value] = p.metadataValue(kv.value)
		}
		value = structpb.NewStructValue(&structpb.Struct{Fields: fields})
	case yaml.SequenceNode:
		values := make([]*structpb.Value, len(n.Content))
		for i, item := range n.Content {
			values[i] = p.metadataValue(item)
		}
		value = structpb.NewListValue(&structpb.ListValue{Values: values})
	default:
		value = metadataScalar(n)
	}
	p.metadata[n] = value
	return value
}

// metadataScalar keeps as text whatever JSON has no type for, such as dates and
// infinities.
func metadataScalar(n *yaml.Node) *structpb.Value {
	if isNull(n) {
		return structpb.NewNullValue()
	}
	if value, ok := asBool(n); ok {
		return structpb.NewBoolValue(value)
	}
	var number float64
	if (n.Tag == intTag || n.Tag == floatTag) && n.Decode(&number) == nil && !math.IsInf(number, 0) && !math.IsNaN(number) {
		return structpb.NewNumberValue(number)
	}
	return structpb.NewStringValue(n.Value)
}
