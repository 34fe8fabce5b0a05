package generate

import (
	"bytes"
	"encoding/json"

	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

// oneLine is the longest that a collection may be and still share a line with its key.
const oneLine = 64

// A document is a comment and what follows it.
type document struct {
	comment string
	body    json.Marshaler
}

// A message is one of Envoy's, with field names as its manual spells them.
type message struct{ proto.Message }

func (m message) MarshalJSON() ([]byte, error) {
	return protojson.MarshalOptions{UseProtoNames: true}.Marshal(m.Message)
}

// render writes YAML by way of JSON, which keeps the order of fields.
func render(documents ...document) ([]byte, error) {
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	for _, d := range documents {
		text, err := json.Marshal(d.body)
		if err != nil {
			return nil, err
		}
		var root yaml.Node
		if err := yaml.Unmarshal(text, &root); err != nil {
			return nil, err
		}
		if _, err := restyle(root.Content[0]); err != nil {
			return nil, err
		}
		root.Content[0].HeadComment = d.comment
		if err := encoder.Encode(&root); err != nil {
			return nil, err
		}
	}
	err := encoder.Close()
	return out.Bytes(), err
}

// restyle makes JSON read as people write YAML, and returns about how long it is on one line.
func restyle(n *yaml.Node) (length int, err error) {
	if n.Kind == yaml.ScalarNode {
		if n.Tag == "!!str" {
			// This quotes only what some reader would not take for a string.
			err = n.Encode(n.Value)
		}
		return len(n.Value), err
	}
	for _, child := range n.Content {
		size, err := restyle(child)
		if err != nil {
			return 0, err
		}
		length += size + len(", ")
	}
	if length > oneLine {
		n.Style = 0
	}
	return length, nil
}
