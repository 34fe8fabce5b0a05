package rules

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// A manifest is a file of Kubernetes resources, whose ConfigMaps hold rule files.
type manifest struct {
	*parser
	text *runeText
}

// valueOf returns a map's value for key, or an empty node.
func valueOf(mapping *yaml.Node, key string) *yaml.Node {
	for i := 0; mapping.Kind == yaml.MappingNode && i < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return follow(mapping.Content[i+1])
		}
	}
	return &yaml.Node{}
}

// isResource says no to rules with stray keys, which must not be skipped in silence.
func isResource(root *yaml.Node) bool {
	has := func(key string) bool { return valueOf(root, key).Kind != 0 }
	return has("apiVersion") && !has("domain") && !has("descriptors")
}

func (m manifest) readResource(resource *yaml.Node) {
	kind := valueOf(resource, "kind")
	switch name := strings.ToLower(kind.Value); name {
	case "":
		m.errorf(resource, `the resource has no kind: add one, such as "kind: ConfigMap"`)
	case "configmap":
		m.readConfigMap(resource)
	case "list":
		for _, item := range valueOf(resource, "items").Content {
			m.readResource(follow(item))
		}
	default:
		// Skipping a misspelt one would lose its rules in silence.
		if valueOf(resource, "data").Kind != 0 && editDistance(name, "configmap") <= 2 {
			m.errorf(kind, `kind is %s: did you mean "ConfigMap"?`, quote(kind.Value))
		}
	}
}

var configMapKeys = []string{"apiVersion", "kind", "metadata", "immutable", "data"}

// readConfigMap reads the entries as a node would find them mounted: by name,
// and without the hidden ones. So both have the same rules and version.
func (m manifest) readConfigMap(resource *yaml.Node) {
	var entries []pair
	for _, kv := range m.pairs(resource, replace) {
		switch key := kv.key.Value; {
		case isNull(kv.value):
		case key == "binaryData":
			m.errorf(kv.key, `binaryData is not read: save the rules as UTF-8, and put them under "data"`)
		case !slices.Contains(configMapKeys, key):
			m.errorf(kv.key, "unknown key %s in a ConfigMap: %s", quote(key), suggest(key, configMapKeys))
		case key == "data" && m.expect(kv.value, yaml.MappingNode, key, "a map of file names and their text"):
			entries = m.pairs(kv.value, replace)
		}
	}
	slices.SortFunc(entries, func(a, b pair) int { return strings.Compare(a.key.Value, b.key.Value) })
	for _, kv := range entries {
		if m.stopped || strings.HasPrefix(kv.key.Value, ".") {
			continue
		}
		if !m.expect(kv.value, yaml.ScalarNode, "entry "+quote(kv.key.Value), `the text of a rule file, after a "|"`) {
			m.unread = true
			continue
		}
		m.readText([]byte(kv.value.Value), m.text.embedding(kv.value))
	}
}
