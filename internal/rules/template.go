package rules

import (
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"extauthz/internal/spelling"
)

var placeholder = regexp.MustCompile(`^\{[^{}]+\}$`)

func readTemplates(p *parser, d *sourceDraft, kv pair) {
	if !p.onlyFrom(FromPath, d, kv) {
		return
	}
	d.isTemplate = map[string]bool{spelling.Other: len(kv.value.Content) > 0}
	d.templates.Lowercase = d.Lowercase
	for _, item := range p.items(kv, `a list, such as ["/users/{id}"]`) {
		if !p.expect(item, yaml.ScalarNode, "the template", `a path in quotes, such as "/users/{id}"`) {
			continue
		}
		template := item.Value
		if fix := templateFault(template); fix != "" {
			p.errorf(item, "the template is %s: %s", quote(template), fix)
			continue
		}
		if first := d.templates.Add(template); first != "" {
			p.warnf(item, "template %s is never chosen, since %s fits the same paths first: move it up, or remove it",
				quote(template), quote(first))
		}
		d.Templates, d.isTemplate[template] = append(d.Templates, template), true
	}
}

// templateFault says how to mend a template, or returns "".
func templateFault(template string) string {
	for segment := range strings.SplitSeq(template, "/") {
		if strings.ContainsAny(segment, "{}"+wildcard) && !placeholder.MatchString(segment) {
			return `want each segment to be plain text or a whole {name}, such as "/users/{id}"`
		}
	}
	// Escapes may be spelt either way.
	var a spelling.Arena
	if clean := a.Path(template, false); a.Unescape(clean) != a.Unescape(template) {
		return "no path is spelt so once it is normalised: did you mean " + quote(clean) + "?"
	}
	return ""
}
