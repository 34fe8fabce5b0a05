package rules

import (
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

// otherPath is the value of a path that fits none of its source's templates.
const otherPath = "other"

var placeholder = regexp.MustCompile(`^\{[^{}]+\}$`)

func readTemplates(p *parser, d *sourceDraft, kv pair) {
	if !p.onlyFrom(FromPath, d, kv) {
		return
	}
	d.isTemplate = map[string]bool{otherPath: len(kv.value.Content) > 0}
	var earlier templateTree
	for _, item := range p.items(kv, `a list, such as ["/users/{id}"]`) {
		if !p.expect(item, yaml.ScalarNode, "the template", `a path in quotes, such as "/users/{id}"`) {
			continue
		}
		template := item.Value
		if fix := templateFault(template); fix != "" {
			p.errorf(item, "the template is %s: %s", quote(template), fix)
			continue
		}
		segments := strings.Split(d.cased(template), "/")
		if first := earlier.covering(segments); first != "" {
			p.warnf(item, "template %s is never chosen, since %s fits the same paths first: move it up, or remove it",
				quote(template), quote(first))
		}
		earlier.add(template, segments)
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
	if clean := cleanPath(template); clean != template {
		return "no path is spelt so once it is normalised: did you mean " + quote(clean) + "?"
	}
	return ""
}

// A templateTree holds templates by their segments.
type templateTree struct {
	template string // that ends here
	next     map[string]*templateTree
}

const anySegment = "{}"

func (t *templateTree) add(template string, segments []string) {
	for _, segment := range segments {
		t = ensure(&t.next, placeholder.ReplaceAllString(segment, anySegment))
	}
	t.template = template
}

// covering returns a template that fits every path that segments do, or "".
func (t *templateTree) covering(segments []string) string {
	switch {
	case t == nil:
		return ""
	case len(segments) == 0:
		return t.template
	}
	if found := t.next[segments[0]].covering(segments[1:]); found != "" || segments[0] == "" {
		return found
	}
	return t.next[anySegment].covering(segments[1:])
}
