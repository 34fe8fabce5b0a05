package rules

import (
	"math"

	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/types/known/structpb"
)

// maxMetadataLevels keeps replies within the 100 nested messages that protobuf
// parsers accept. A level takes three.
const maxMetadataLevels = 24

type metadataKey struct {
	node  *yaml.Node
	level int
}

func readMetadata(p *parser, d *ruleDraft, kv pair) {
	if p.expect(kv.value, yaml.MappingNode, "metadata", "a map") && len(kv.value.Content) > 0 {
		d.Metadata = p.metadataValue(kv.value, 1).GetStructValue()
	}
}

func (p *parser) metadataValue(n *yaml.Node, level int) *structpb.Value {
	n = follow(n)
	key := metadataKey{n, level}
	value := p.metadata[key]
	if value != nil {
		return value
	}
	if level > maxMetadataLevels && n.Kind != yaml.ScalarNode {
		p.errorf(n, "metadata passes the limit of %d levels", maxMetadataLevels)
		return nil
	}
	switch n.Kind {
	case yaml.MappingNode:
		fields := map[string]*structpb.Value{}
		for _, kv := range p.pairs(n, replace) {
			fields[kv.key.Value] = p.metadataValue(kv.value, level+1)
		}
		value = structpb.NewStructValue(&structpb.Struct{Fields: fields})
	case yaml.SequenceNode:
		values := make([]*structpb.Value, len(n.Content))
		for i, item := range n.Content {
			values[i] = p.metadataValue(item, level+1)
		}
		value = structpb.NewListValue(&structpb.ListValue{Values: values})
	default:
		value = metadataScalar(n)
	}
	p.metadata[key] = value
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
