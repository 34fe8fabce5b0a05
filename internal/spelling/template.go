package spelling

import (
	"math"
	"strings"
	"unicode"
)

// Other is the value of a path that fits no template.
const Other = "other"

const none = math.MaxInt

// Templates finds the first of many path templates that a path fits.
type Templates struct {
	// Lowercase ignores letter case. Set it before Add.
	Lowercase bool

	list []string
	root *node
}

// Add appends a template. If an earlier one fits all of its paths, it returns that.
func (t *Templates) Add(template string) (earlier string) {
	if t.root == nil {
		t.root = &node{ends: none}
	}
	path := t.segments(new(Arena), template, false)
	if i := t.root.first(path, none); i != none {
		earlier = t.list[i]
	}
	n := t.root
	for _, segment := range strings.Split(path, "/")[1:] {
		n = n.child(segment, &node{ends: none, least: len(t.list)})
	}
	n.ends, t.list = min(n.ends, len(t.list)), append(t.list, template)
	return earlier
}

// Fit returns the first template that a request's target fits, or Other.
func (t *Templates) Fit(a *Arena, target string) string {
	if target == Other {
		return Other
	}
	// Backends differ on whether %2F parts segments, so a path that fits nothing
	// as it stands is read that way too.
	for _, loose := range [...]bool{false, true} {
		if i := t.root.first(t.segments(a, target, loose), none); i != none {
			return t.list[i]
		}
		if !strings.Contains(target, "%") {
			break
		}
	}
	return Other
}

// segments returns a path as templates are compared with it: a slash before each segment.
func (t *Templates) segments(a *Arena, target string, loose bool) string {
	path := strings.TrimSuffix(a.Path(target, loose), "/")
	if t.Lowercase {
		return a.Mapped(path, unicode.ToLower)
	}
	return path
}

// A node holds the templates that begin with the same segments.
type node struct {
	literal  map[string]*node
	variable *node
	// ends is the first template that ends here, and least the first at or beneath here.
	ends, least int
}

// first returns the first template that path fits, if it comes before best.
func (n *node) first(path string, best int) int {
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

// child returns the node for a template's segment, which is fresh if there was none.
func (n *node) child(segment string, fresh *node) *node {
	if strings.HasPrefix(segment, "{") && strings.HasSuffix(segment, "}") {
		if n.variable == nil {
			n.variable = fresh
		}
		return n.variable
	}
	if n.literal == nil {
		n.literal = map[string]*node{}
	}
	if n.literal[segment] == nil {
		n.literal[segment] = fresh
	}
	return n.literal[segment]
}
