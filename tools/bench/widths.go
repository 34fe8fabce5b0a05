package main

import (
	"fmt"
	"strconv"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	authv3 "github.com/envoyproxy/go-control-plane/envoy/service/auth/v3"
	"google.golang.org/protobuf/proto"

	"extauthz/tools/load"
)

const (
	manyKeys = 100_000
	// farLimit is one that no spell comes near, a minute.
	farLimit = 100_000_000
	patterns = 5000
)

// door is how requests reach a server. All but the first take HTTP/1.1.
type door int

const (
	grpcDoor door = iota
	jsonDoor
	envoyDoor
)

// width is a kind of traffic. Each is measured on fresh servers.
type width struct {
	// id picks it on the command line.
	id, name string
	rules    string
	// keys is the number of distinct requests, which are sent in turn.
	keys    int
	request func(key int) []byte
	// fresh widths never repeat a request, not even in a later spell.
	fresh bool
	// refusals is set if some calls must be refused. Otherwise none may be.
	refusals bool
	// method is the gRPC call, if it is not the rate-limit one.
	method string
	door   door

	// nodes lists the sizes of cluster to measure, by default one node.
	nodes []int
	// rivals is the limit a minute for each client that other services are given, if
	// they can take part.
	rivals int
	// apart adds three nodes that do not gossip.
	apart bool
	// With ownFloor the floor is sent these requests, and otherwise the plain ones. judged
	// widths are held to it, and timed ones have their latency measured too.
	ownFloor, judged, timed bool
}

func entry(key, value string) load.Descriptor { return load.Descriptor{{Key: key, Value: value}} }

func call(descriptors ...load.Descriptor) []byte { return load.Request("bench", descriptors, 0) }

func client(key int) []byte { return call(entry("client", "client-"+strconv.Itoa(key))) }

func far(more string) string {
	return fmt.Sprintf("rate_limit: {unit: minute, requests_per_unit: %d, %s}", farLimit, more)
}

// lines formats each number below count.
func lines(count int, format string) string {
	var b strings.Builder
	for i := range count {
		fmt.Fprintf(&b, format, i, i/256, i%256)
	}
	return b.String()
}

func rulesOf(top, descriptors string) string {
	return "domain: bench\n" + top + "\ndescriptors:\n" + descriptors
}

func clientRule(limit string) string { return rulesOf("", "- {key: client, "+limit+"}") }

func perMinute(amount int) string {
	return clientRule(fmt.Sprintf("rate_limit: {unit: minute, requests_per_unit: %d}", amount))
}

func widths() []width {
	plain := width{rules: perMinute(farLimit), keys: manyKeys, request: client}
	like := func(id, name string, change func(*width)) width {
		w := plain
		w.id, w.name = id, name
		change(&w)
		return w
	}
	under := func(rules string) func(*width) { return func(w *width) { w.rules = rules } }
	matching := func(top, rule string, count int, value func(key int) string) func(*width) {
		return func(w *width) {
			w.rules = rulesOf(top, lines(count, "- {key: client, "+rule+", "+far("")+"}\n"))
			w.request = func(key int) []byte { return call(entry("client", value(key))) }
		}
	}
	tight := func(amount int) func(*width) {
		return func(w *width) {
			w.rules, w.rivals, w.nodes, w.refusals = perMinute(amount), amount, []int{3}, true
			w.fresh, w.keys = true, 5*manyKeys
			// Each key gets twice its limit, among a thousand others.
			w.request = func(i int) []byte { return client(i/(2000*amount)*1000 + i%1000) }
		}
	}
	const byHeader = "sources: {client: {from: header.x-client}}"
	return []width{
		like("plain", "1 descriptor, 100,000 keys", func(w *width) {
			w.nodes, w.rivals = []int{1, 3, 5}, farLimit
			w.ownFloor, w.judged, w.timed = true, true, true
		}),
		like("gossip", "Gossip", func(w *width) { w.nodes, w.apart = []int{3}, true }),
		like("four", "4 descriptors", func(w *width) {
			w.rules, w.ownFloor, w.judged = rulesOf("", lines(4, "- {key: k%[1]d, "+far("")+"}\n")), true, true
			w.request = func(key int) []byte {
				value := "client-" + strconv.Itoa(key)
				return call(entry("k0", value), entry("k1", value), entry("k2", value), entry("k3", value))
			}
		}),
		like("hot", "One hot key", func(w *width) { w.keys, w.nodes = 1, []int{1, 3} }),
		like("new", "Ever-new keys", func(w *width) { w.fresh, w.keys = true, 5*manyKeys }),
		like("thousand", "Limit of 1,000, far from spent", func(w *width) { w.rules, w.nodes = perMinute(1000), []int{1, 3} }),
		like("refused", "Refused", func(w *width) { w.rules, w.refusals = perMinute(1), true }),
		like("fixed", "Fixed window", under(clientRule(far("algorithm: fixed_window")))),
		like("bucket", "Token bucket", under(clientRule(far("algorithm: token_bucket")))),
		like("adaptive", "Adaptive", under(rulesOf("load: {l: {requests_per_second: 10000000}}", "- {key: client, "+far("adaptive: {load: l}")+"}"))),
		like("rules", "100,000 rules", matching("", "value: client-%[1]d", manyKeys, func(key int) string { return "client-" + strconv.Itoa(key) })),
		like("wildcards", "5,000 wildcards", matching("", `value: "/a%[1]d/*"`, patterns, func(key int) string { return fmt.Sprintf("/a%d/%d", key%patterns, key) })),
		like("cidrs", "5,000 networks", matching("", "cidr: 10.%[2]d.%[3]d.0/24", patterns, func(key int) string {
			return fmt.Sprintf("10.%d.%d.%d", key%patterns/256, key%patterns%256, key/patterns)
		})),
		like("templates", "5,000 path templates", func(w *width) {
			w.rules = rulesOf("sources: {client: {from: path, templates: ["+lines(patterns, `"/a%[1]d/{id}", `)+"]}}", "- {key: client, "+far("")+"}")
			w.request = func(key int) []byte { return call(entry("client", fmt.Sprintf("/a%d/%d?page=2", key%patterns, key))) }
		}),
		like("authz", "ext_authz, 8 headers", func(w *width) {
			w.rules, w.method, w.request = rulesOf(byHeader, "- {key: client, "+far("")+"}"), authv3.Authorization_Check_FullMethodName, check
		}),
		like("json", "`/json`", func(w *width) { w.door, w.request = jsonDoor, post }),
		like("envoy", "Through Envoy", func(w *width) {
			w.door, w.nodes, w.ownFloor = envoyDoor, []int{1, 3}, true
			w.request = func(key int) []byte {
				return fmt.Appendf(nil, "GET / HTTP/1.1\r\nhost: api.test\r\nx-client: client-%d\r\n\r\n", key)
			}
		}),
		like("limit5", "Limit of 5, asked twice over", tight(5)),
		like("limit10", "Limit of 10, asked twice over", tight(10)),
		like("leases", "Leases, left to expire", func(w *width) {
			w.rules, w.nodes = clientRule("rate_limit: {concurrent: 20, lease: 1s}"), []int{1, 3}
		}),
		like("queues", "Leaky bucket", func(w *width) { w.rules, w.nodes = clientRule(far("algorithm: leaky_bucket")), []int{1, 3} }),
	}
}

// widthNamed returns the zero width for an unknown name.
func widthNamed(id string) width {
	for _, w := range widths() {
		if w.id == id {
			return w
		}
	}
	return width{}
}

func post(key int) []byte {
	body := fmt.Sprintf(`{"domain":"bench","descriptors":[{"entries":[{"key":"client","value":"client-%d"}]}]}`, key)
	return fmt.Appendf(nil, "POST /json HTTP/1.1\r\nhost: 127.0.0.1\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n%s", len(body), body)
}

func check(key int) []byte {
	headers := []*corev3.HeaderValue{{Key: "x-client", RawValue: []byte("client-" + strconv.Itoa(key))}}
	for i := range 7 {
		headers = append(headers, &corev3.HeaderValue{Key: "x-other-" + strconv.Itoa(i), RawValue: []byte("a value of usual length")})
	}
	message, err := proto.Marshal(&authv3.CheckRequest{Attributes: &authv3.AttributeContext{Request: &authv3.AttributeContext_Request{
		Http: &authv3.AttributeContext_HttpRequest{Method: "GET", Path: "/", Host: "api.test", HeaderMap: &corev3.HeaderMap{Headers: headers}},
	}}})
	if err != nil {
		panic(err) // only invalid UTF-8 fails
	}
	return message
}
