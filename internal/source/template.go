package source

import (
	"runtime"
	"strings"
	"sync"
	"unicode"
	"weak"

	"extauthz/internal/rules"
)

// other is the value of a path that fits no template.
const other = "other"

// template returns the first of a source's templates that a target fits.
func (d *Deriver) template(source *rules.Source, target string) string {
	if target == other {
		return other
	}
	if d.templatesOf != source {
		d.templates, d.templatesOf = treeOf(source), source
	}
	// Backends differ on whether %2F parts segments, so a path that fits nothing
	// as it stands is read that way too.
	for _, loose := range [...]bool{false, true} {
		none := len(source.Templates)
		if i := d.templates.first(d.text.segments(source, target, loose), none); i < none {
			return source.Templates[i]
		}
		if !strings.Contains(target, "%") {
			break
		}
	}
	return other
}

// segments returns a path as templates are compared with it: a slash before each segment.
func (a *arena) segments(source *rules.Source, target string, loose bool) string {
	path := strings.TrimSuffix(a.path(target, loose), "/")
	if source.Lowercase {
		return a.mapped(path, unicode.ToLower)
	}
	return path
}

// A templateNode holds the templates that begin with the same segments.
type templateNode struct {
	literal  map[string]*templateNode
	variable *templateNode
	// ends is the first template that ends here, and least the first at or beneath here.
	ends, least int
}

// first returns the first template that path fits, if it comes before best.
func (n *templateNode) first(path string, best int) int {
	if n == nil || n.least >= best {
		return best
	}
	if path == "" {
		return min(n.ends, best)
	}
	segment, _, _ := strings.Cut(path[1:], "/")
	rest := path[1+len(segment):]
	return n.variable.first(rest, n.literal[segment].first(rest, best))
}

// trees maps a weak pointer to a source to its tree, for as long as its rules live.
var trees sync.Map

func treeOf(source *rules.Source) *templateNode {
	key := weak.Make(source)
	build, ok := trees.Load(key)
	if !ok {
		// It holds a copy, since the source itself would then never be collected.
		detached := *source
		if build, ok = trees.LoadOrStore(key, sync.OnceValue(func() *templateNode { return newTree(&detached) })); !ok {
			runtime.AddCleanup(source, func(key weak.Pointer[rules.Source]) { trees.Delete(key) }, key)
		}
	}
	return build.(func() *templateNode)()
}

func newTree(source *rules.Source) *templateNode {
	var text arena
	none := len(source.Templates)
	root := &templateNode{ends: none}
	for i, template := range source.Templates {
		n := root
		for _, segment := range strings.Split(text.segments(source, template, false), "/")[1:] {
			n = n.child(segment, &templateNode{ends: none, least: i})
		}
		n.ends = min(n.ends, i)
	}
	return root
}

// child returns the node for a template's segment, which is fresh if there was none.
func (n *templateNode) child(segment string, fresh *templateNode) *templateNode {
	if strings.HasPrefix(segment, "{") && strings.HasSuffix(segment, "}") {
		if n.variable == nil {
			n.variable = fresh
		}
		return n.variable
	}
	if n.literal == nil {
		n.literal = map[string]*templateNode{}
	}
	if n.literal[segment] == nil {
		n.literal[segment] = fresh
	}
	return n.literal[segment]
}
