package spelling

import (
	"bytes"
	"strings"
)

// Path returns the normal form of a request's target. A byte is escaped only if it
// is unprintable, outside ASCII or would mean something else, and then in capitals.
// With loose set, escaped slashes part segments too.
func (a *Arena) Path(target string, loose bool) string {
	if end := strings.IndexAny(target, "?#"); end >= 0 {
		target = target[:end]
	}
	start := len(*a)
	for rest := withoutOrigin(target); rest != ""; {
		slash := len(*a)
		*a = append(*a, '/')
		rest = a.segment(rest, loose)
		switch string((*a)[slash+1:]) {
		case "", ".":
			*a = (*a)[:slash]
		case "..":
			*a = (*a)[:start+max(bytes.LastIndexByte((*a)[start:slash], '/'), 0)]
		}
	}
	if len(*a) == start {
		return "/"
	}
	return a.since(start)
}

// segment appends text's first segment without its parameters, and returns the rest.
func (a *Arena) segment(text string, loose bool) (rest string) {
	const hex = "0123456789ABCDEF"
	for parameters := false; text != ""; {
		c, size := firstByte(text)
		text = text[size:]
		switch plain := size == 1; {
		case (c == '/' || c == '\\') && (plain || loose):
			return text
		case parameters || c == ';' && plain:
			parameters = true
		case c <= ' ' || c > '~' || c == '%' || c == '/' || c == '\\' || c == '?' || c == '#' || c == ';':
			*a = append(*a, '%', hex[c>>4], hex[c&15])
		default:
			*a = append(*a, c)
		}
	}
	return ""
}

// withoutOrigin drops the scheme and host of a target in absolute form.
func withoutOrigin(target string) string {
	slash := strings.IndexByte(target, '/')
	if slash < 1 || !strings.HasPrefix(target[slash-1:], "://") {
		return target
	}
	rest := target[slash+len("//"):]
	if end := strings.IndexAny(rest, `/\`); end >= 0 {
		return rest[end:]
	}
	return ""
}
