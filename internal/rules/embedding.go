package rules

import (
	"sort"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// A point is a line and a column, both from 1.
type point struct{ line, column int }

func (at *point) pass(r rune) {
	if at.column++; r == '\n' {
		*at = point{at.line + 1, 1}
	}
}

// An embedding says where the text of a YAML scalar stands in its file. It has a
// landmark wherever the two fall out of step. A nil one is a file's own text.
type embedding []landmark

type landmark struct{ inner, outer point }

// move gives a node, and those beneath it, their positions in the file.
func (e embedding) move(n *yaml.Node) *yaml.Node {
	if e == nil {
		return n
	}
	after := sort.Search(len(e), func(i int) bool {
		return e[i].inner.line > n.Line || e[i].inner.line == n.Line && e[i].inner.column > n.Column
	})
	// Space before a line's first landmark, or on a blank line, has no exact place.
	if after < len(e) && e[after].inner.line == n.Line && e[after-1].inner.line != n.Line {
		after++
	}
	at := e[after-1].project(point{n.Line, n.Column})
	n.Line, n.Column = at.line, at.column
	for _, child := range n.Content {
		e.move(child)
	}
	return n
}

func (l landmark) project(inner point) point {
	if inner.line != l.inner.line {
		return l.outer
	}
	return point{l.outer.line, l.outer.column + max(0, inner.column-l.inner.column)}
}

// A runeText is a file that can be read from any position.
type runeText struct {
	runes []rune
	lines []int // where each starts
}

func newRuneText(text []byte) *runeText {
	t := &runeText{runes: []rune(string(text)), lines: []int{0}}
	for i, r := range t.runes {
		// The YAML library counts all of these as line ends.
		if strings.ContainsRune("\n\u0085\u2028\u2029", r) {
			t.runes[i], t.lines = '\n', append(t.lines, i+1)
		}
	}
	return t
}

func isSpacing(r rune) bool { return strings.ContainsRune(" \t\r\n\u0085\u2028\u2029\ufeff", r) }

// embedding lines up a scalar with its spelling. Whatever the style, YAML changes
// only spacing and escapes, so the other characters correspond one to one.
func (t *runeText) embedding(scalar *yaml.Node) embedding {
	c := cursor{point: point{scalar.Line, scalar.Column}, style: scalar.Style}
	c.rest = t.runes[min(t.lines[min(c.line, len(t.lines))-1]+c.column-1, len(t.runes)):]
	e := embedding{{outer: c.point}}
	c.enter()
	inner := point{1, 1}
	text, _ := plainText([]byte(scalar.Value)) // Whoever reads the text reports its faults.
	for _, r := range string(text) {
		if !isSpacing(r) {
			if outer, last := c.nextVisible(), e[len(e)-1]; last.inner.line != inner.line || last.project(inner) != outer {
				e = append(e, landmark{inner, outer})
			}
		}
		inner.pass(r)
	}
	return e
}

// A cursor reads the spelling of a scalar.
type cursor struct {
	point
	rest  []rune
	style yaml.Style
}

func (c *cursor) take() (r rune) {
	if len(c.rest) > 0 {
		r, c.rest = c.rest[0], c.rest[1:]
		c.pass(r)
	}
	return r
}

// enter passes the opening quote, or the line that opens a block.
func (c *cursor) enter() {
	opener := "\n"
	if c.style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0 {
		opener = `'"`
	} else if c.style&(yaml.LiteralStyle|yaml.FoldedStyle) == 0 {
		return
	}
	for len(c.rest) > 0 {
		if strings.ContainsRune(opener, c.take()) {
			return
		}
	}
}

// nextVisible passes the next character that is not spacing, and says where it began.
func (c *cursor) nextVisible() point {
	for {
		at := c.point
		r := c.take()
		if r == '\'' && c.style&yaml.SingleQuotedStyle != 0 {
			c.take()
		} else if r == '\\' && c.style&yaml.DoubleQuotedStyle != 0 {
			r = c.unescape()
		}
		if !isSpacing(r) {
			return at
		}
	}
}

var hexDigits = map[rune]int{'x': 2, 'u': 4, 'U': 8}

// unescape passes what follows a backslash. Its result is exact only in whether it is spacing.
func (c *cursor) unescape() rune {
	r := c.take()
	if strings.ContainsRune("nrtNLP", r) {
		return ' '
	}
	digits := make([]rune, hexDigits[r])
	for i := range digits {
		digits[i] = c.take()
	}
	if code, err := strconv.ParseInt(string(digits), 16, 32); err == nil {
		return rune(code)
	}
	return r
}
