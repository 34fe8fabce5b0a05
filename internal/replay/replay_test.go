package replay

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"extauthz/internal/rules"
)

const (
	sources = "sources: {address: {from: remote_address}, agent: {from: header.user-agent}, client: {from: header.x-api-key}}\n"
	oneEach = "{unit: second, requests_per_unit: 1}"
)

func limit(key, limit string) string {
	return fmt.Sprintf("descriptors: [{key: %s, rate_limit: %s}]\n", key, limit)
}

func run(tb testing.TB, file, log string, options Options) (Report, error) {
	tb.Helper()
	set, problems := rules.Parse([]rules.File{{Name: "r", Data: []byte("domain: api\n" + file)}})
	if set == nil {
		tb.Fatal(problems)
	}
	if options.Top, options.ShowSecrets = 3, true; options.Window == 0 {
		options.Window = 100_000
	}
	return Run(tb.Context(), set, set.Domain("api"), strings.NewReader(log), options)
}

func at(ms int) string {
	return time.UnixMilli(1.8e12 + int64(ms)).UTC().Format("2006-01-02T15:04:05.000Z")
}

func envoyLine(ms, duration int, address, agent string) string {
	return fmt.Sprintf(`[%s] "GET /orders/7?page=2 HTTP/1.1" 200 - 0 512 %d 2 "%s" "%s" "9f1c1a52-7d0e-4b55-a1f7-3c1b6f0e8d21" "shop.test" "10.0.0.1:80"`+"\n",
		at(ms), duration, address, agent)
}

func istioLine(ms, duration int, address, agent string) string {
	return fmt.Sprintf(`[%s] "GET /a HTTP/2" 200 - via_upstream - "TLS error: none" 0 512 %d 2 "-" "%s" "id" "shop.test" "10.0.0.1:80" `+
		"inbound|80|| 127.0.0.6:4100 10.0.0.1:80 %s:%d - default\n", at(ms), duration, agent, address, 1024+ms%999)
}

func jsonLine(ms, duration int, address, agent string) string {
	return fmt.Sprintf(`{"authority":"shop.test","bytes_sent":512,"downstream_remote_address":"%s:4100","duration":%d,"method":"GET",`+
		`"path":"/orders/7?page=2","response_code":200,"start_time":"%s","upstream":{"path":["}"]},"user_agent":%q,"x_forwarded_for":null}`+"\n",
		address, duration, at(ms), agent)
}

var formats = map[string]func(ms, duration int, address, agent string) string{"envoy": envoyLine, "istio": istioLine, "json": jsonLine}

func zipped(text string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = w.Write([]byte(text))
	w.Close()
	return b.String()
}

func TestFormatsAsPeopleSaveThem(t *testing.T) {
	const agent, file = `Zoë "x" "y`, sources + "descriptors: [{key: address, descriptors: [{key: agent, rate_limit: {concurrent: 1}}]}]"
	want := []Client{{`address=192.0.2.1,agent="Zoë \"x\" \"y"`, "address > agent", 2, 0}}
	for name, line := range formats {
		// The first request to start is logged after those that it keeps out.
		clean := line(100, 5, "192.0.2.1", agent) + line(200, 5, "192.0.2.2", agent) + line(300, 5, "192.0.2.1", agent) +
			line(0, 400, "192.0.2.1", agent) + line(400, 5, "192.0.2.1", agent)
		for variant, log := range map[string]string{
			"clean": clean, "gzip": zipped(clean), "CRLF and blank lines": strings.ReplaceAll(clean, "\n", "\r\n \r\n"),
			"CR": strings.ReplaceAll(clean, "\n", "\r"), "BOM": "\ufeff" + clean, "no last newline": strings.TrimSpace(clean),
			"case": strings.NewReplacer("start_time", "START_TIME", "user_agent", "User-Agent", "T08", "t08", "0Z", "0z", "GET", "get").Replace(clean),
		} {
			r, err := run(t, file, log, Options{})
			if diff := cmp.Diff(want, r.Clients); err != nil || diff != "" || r.Requests != 5 || r.Unreadable != 0 {
				t.Errorf("%s, %s: %+v, %v", name, variant, r, err)
			}
		}
	}
}

func TestVerdicts(t *testing.T) {
	lines := func(fields ...string) (log string) {
		for i, field := range fields {
			log += fmt.Sprintf("{\"timestamp\": %d, %s}\n", 1_800_000_000_000+100*i, field)
		}
		return log
	}
	const a, b, rows = `"api_key":"a"`, `"apiKey":"b"`, "{unit: hour, requests_per_unit: 10, cost: {from: response_header.x-rows}}"
	for name, c := range map[string]struct{ file, log, want string }{
		"the log's clock":         {sources + limit("address", oneEach), envoyLine(0, 1, "::1", "") + envoyLine(900, 1, "::1", "") + envoyLine(1100, 1, "::1", ""), "1 0 []"},
		"no merging of addresses": {sources + limit("address", oneEach), strings.Repeat(envoyLine(0, 1, "-", ""), 3), "0 0 [{peer 3}]"},
		"no merging of clients":   {sources + limit("client", oneEach), strings.Repeat(envoyLine(0, 1, "::1", ""), 3), "0 0 [{header.x-api-key 3}]"},
		"omitted is absent":       {sources + limit("client", oneEach), lines(`"x":1`, `"x":1`, a, b), "1 0 []"},
		"nested headers":          {sources + limit("client", oneEach), lines(`"request":{"headers":{"X-Api-Key":"a"}}`, a), "1 0 []"},
		"cost at the end":         {sources + limit("client", rows), lines(a+`,"x_rows":10,"duration":150`, a, a, a, b), "2 0 []"},
		"no cost":                 {sources + limit("client", rows), lines(a, a), "0 0 [{response_header.x-rows 2}]"},
		"no duration":             {sources + limit("client", "{concurrent: 1}"), lines(a, a), "0 0 [{duration 2}]"},
		"a queue":                 {sources + limit("client", "{unit: second, requests_per_unit: 1, algorithm: leaky_bucket}"), lines(a, a, a), "1 1 []"},
		"fields as keys":          {limit("Tenant", oneEach), lines(`"tenant":7`, `"TENANT":"7"`, `"tenant":null`, `"tenant":"-"`), "1 0 []"},
		"a part as a key":         {limit("remote_address", oneEach), istioLine(0, 1, "[::1]", "") + istioLine(1, 1, "[::1]", ""), "1 0 []"},
		"no field for a key":      {limit("tenant", oneEach), lines(a, a), "0 0 [{tenant 2}]"},
	} {
		r, err := run(t, c.file, c.log, Options{})
		if got := fmt.Sprint(r.Refused, r.Delayed, r.Missing); err != nil || got != c.want || r.Unreadable > 0 {
			t.Errorf("%s: refused, delayed and missing are %s, want %s: %+v, %v", name, got, c.want, r, err)
		}
	}
}

func TestLinesThatAreLeftOut(t *testing.T) {
	var log string
	for _, ms := range []int{10, 20, 30, 40, 0} {
		log += envoyLine(ms*1000, 1, "::1", "")
	}
	log += strings.Repeat("x", 3*maxLine) + "\n" + `{"time":"soon"}` + "\n" + strings.Replace(envoyLine(0, 1, "-", "-"), "GET /orders/7?page=2 HTTP/1.1", "- - -", 1)
	r, err := run(t, sources+limit("address", oneEach), log, Options{Window: 1})
	want := []BadLine{{6, errTooLong.Error()}, {7, errTime.Error()}}
	if err != nil || r.Requests != 4 || r.Refused != 0 || r.OutOfOrder != 1 || r.NotHTTP != 1 || !cmp.Equal(r.Examples, want) {
		t.Errorf("%+v, %v", r, err)
	}
	whole := zipped(log)
	if r, err := run(t, sources+limit("address", oneEach), whole[:len(whole)/2], Options{}); err == nil || r.Requests != 5 {
		t.Errorf("half of a gzip file gives %+v, %v", r, err)
	}
}

func TestLinesCutShortAreUnreadable(t *testing.T) {
	for _, name := range []string{"envoy", "json"} {
		line, log := strings.TrimSpace(formats[name](0, 1, "192.0.2.1", "curl")), ""
		for end := 1; end < len(line); end++ {
			log += line[:end] + "\n"
		}
		if r, err := run(t, sources+limit("address", oneEach), log, Options{}); err != nil || r.Unreadable != len(line)-1 {
			t.Errorf("%s: %+v, %v", name, r, err)
		}
	}
}

func TestTheMostRefusedOutlastAFlood(t *testing.T) {
	var log strings.Builder
	for i := range maxClients + 10 {
		fmt.Fprintf(&log, "{\"ts\":1800000000,\"user\":%d}\n", max(i, 4))
	}
	r, err := run(t, limit("user", "{unit: second, requests_per_unit: 0}"), log.String(), Options{})
	if err != nil || r.Refused != maxClients+10 || r.Clients[0] != (Client{"user=4", "user", 5, 0}) || len(r.Notes) != 1 {
		t.Errorf("%+v, %v", r, err)
	}
}

// BenchmarkRun replays 1,000 requests a second from 10,000 addresses, an eighth of them from one that is over its limit.
func BenchmarkRun(b *testing.B) {
	const lines = 400_000
	for name, line := range formats {
		b.Run(name, func(b *testing.B) {
			var log strings.Builder
			for i := range lines {
				client, duration := i*7919%10_000*min(i%8, 1), i*31%200
				log.WriteString(line(i-duration, duration, fmt.Sprintf("10.0.%d.%d", client/256, client%256), "curl/8.5.0"))
			}
			for b.Loop() {
				if r, err := run(b, "sources: {address: {from: remote_address}}\n"+limit("address", "{unit: minute, requests_per_unit: 600}"), log.String(), Options{}); err != nil || r.Requests != lines {
					b.Fatal(r, err)
				}
			}
			b.ReportMetric(float64(lines*b.N)/b.Elapsed().Seconds(), "lines/s")
		})
	}
}
