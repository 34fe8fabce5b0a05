package replay

import "strings"

// textTargets says where the fields of the default formats go.
type textTargets struct{ start, method, path, duration, forwarded, agent, id, authority, peer []target }

func newTextTargets(l layout) textTargets {
	of := func(name string) []target { return l.targets[fold(name)] }
	return textTargets{
		of("start_time"), of("method"), of("path"), of("duration"), of("x-forwarded-for"), of("user-agent"),
		of("x-request-id"), of("authority"), of("downstream_remote_address"),
	}
}

// A cutter takes a line apart from both ends, and remembers if a separator was missing.
type cutter struct {
	rest   string
	failed bool
}

func (c *cutter) before(separator string) string {
	text, rest, found := strings.Cut(c.rest, separator)
	c.rest, c.failed = rest, c.failed || !found
	return text
}

func (c *cutter) afterLast(separator string) string {
	i := len(c.rest) - len(separator)
	for i >= 0 && (c.rest[i] != separator[0] || !strings.HasPrefix(c.rest[i:], separator)) {
		i--
	}
	if i < 0 {
		c.failed = true
		return ""
	}
	text := c.rest[i+len(separator):]
	c.rest = c.rest[:i]
	return text
}

// parseText reads Envoy's default format, and Istio's, which adds the parts in braces:
//
//	[start] "method path protocol" code flags {details termination "failure"} received sent duration upstream_time
//	"forwarded" "agent" "id" "authority" "upstream" {cluster upstream_local local remote server_name route}
//
// Envoy escapes no quotes, and a user agent may have some. So what follows it is cut from the end.
func (p *parser) parseText(line string) error {
	rest, ok := strings.CutPrefix(line, "[")
	c, t := cutter{rest, !ok}, &p.text
	p.set(t.start, c.before(`] "`))
	p.set(t.method, c.before(" "))
	p.set(t.path, c.before(" "))
	c.before(`" `)
	numbers := cutter{rest: c.before(` "`)}
	numbers.before(" ")
	numbers.before(" ")
	istio := numbers.rest == "" || numbers.rest[0] < '0' || numbers.rest[0] > '9'
	if istio {
		c.before(`" `)
		numbers.rest = c.before(` "`)
	}
	numbers.before(" ")
	numbers.before(" ")
	p.set(t.duration, numbers.before(" "))
	p.set(t.forwarded, c.before(`" "`))
	if tail := (cutter{rest: c.afterLast(`"`)}); istio {
		for range 4 { // the spaces before remote
			tail.before(" ")
		}
		p.set(t.peer, tail.before(" "))
		c.failed = c.failed || tail.failed
	}
	c.afterLast(`" "`)
	p.set(t.authority, c.afterLast(`" "`))
	p.set(t.id, c.afterLast(`" "`))
	p.set(t.agent, c.rest)
	if c.failed || numbers.failed {
		return errFormat
	}
	return nil
}
