// Package spelling gives each part of a request one spelling, so that no client
// escapes a limit by another. Rule files are spelt by the same code.
package spelling

import (
	"strings"
	"unicode/utf8"
	"unsafe"
)

// An Arena holds the strings that a call makes. They last until it is emptied.
type Arena []byte

// since returns what has been appended from start on.
func (a *Arena) since(start int) string {
	b := (*a)[start:]
	return unsafe.String(unsafe.SliceData(b), len(b))
}

// Mapped is strings.Map, but keeps invalid UTF-8 as it is.
func (a *Arena) Mapped(text string, mapping func(rune) rune) string {
	start := len(*a)
	for i, r := range text {
		if r == utf8.RuneError && !strings.HasPrefix(text[i:], "\uFFFD") {
			*a = append(*a, text[i])
		} else {
			*a = utf8.AppendRune(*a, mapping(r))
		}
	}
	return a.since(start)
}

// Unescape decodes a parameter's name or value. Unlike url.QueryUnescape it keeps
// a broken escape, as most backends do.
func (a *Arena) Unescape(text string) string {
	if !strings.ContainsAny(text, "%+") {
		return text
	}
	start := len(*a)
	for text != "" {
		c, size := firstByte(text)
		if text[0] == '+' {
			c = ' '
		}
		*a, text = append(*a, c), text[size:]
	}
	return a.since(start)
}

// firstByte decodes the byte that text begins with, escaped or not.
func firstByte(text string) (c byte, size int) {
	if text[0] == '%' && len(text) >= 3 {
		if high, low := hexValue(text[1]), hexValue(text[2]); high|low < 16 {
			return high<<4 | low, 3
		}
	}
	return text[0], 1
}

// hexValue returns 16 for what is not a digit.
func hexValue(c byte) byte {
	switch lower := c | 0x20; {
	case '0' <= c && c <= '9':
		return c - '0'
	case 'a' <= lower && lower <= 'f':
		return lower - 'a' + 10
	}
	return 16
}

// Trim drops the space that HTTP allows around a value.
func Trim(text string) string { return strings.Trim(text, " \t") }
