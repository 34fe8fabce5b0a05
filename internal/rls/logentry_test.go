package rls

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"testing"
	"time"

	data "github.com/envoyproxy/go-control-plane/envoy/data/accesslog/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"extauthz/internal/adaptive"
)

// entryOf is an entry in JSON, for a request that had all arrived after 1 ms.
func entryOf(common, response string) string {
	return `{"common_properties": {"start_time": "2027-01-01T00:00:00Z", "upstream_cluster": "backend", "duration": "2s",
		"time_to_last_rx_byte": "0.001s", "upstream_request_attempt_count": 1, ` + common + `}, "response": {` + response + `}}`
}

const (
	sentAt100     = `"time_to_first_upstream_tx_byte": "0.1s"`
	answeredAt500 = sentAt100 + `, "time_to_first_upstream_rx_byte": "0.5s"`
)

func okAfter(millis string) string {
	return `"response_code": 200, "response_headers": {"x-envoy-upstream-service-time": "` + millis + `"}`
}

var answeredEntry = entryOf(answeredAt500, okAfter("450"))

func encodedEntry(t testing.TB, text string) []byte {
	t.Helper()
	var entry data.HTTPAccessLogEntry
	if err := protojson.Unmarshal([]byte(text), &entry); err != nil {
		t.Fatal(err)
	}
	encoded, err := proto.Marshal(&entry)
	if err != nil {
		t.Fatal(err)
	}
	return encoded
}

func TestSamples(t *testing.T) {
	type result struct {
		taken             bool
		outcome           adaptive.Outcome
		finished, latency time.Duration
	}
	flagged := func(common, flag string) string { return entryOf(common+`, "response_flags": {"`+flag+`": true}`, "") }
	tests := map[string]result{
		answeredEntry: {true, adaptive.Answered, 500 * ms, 450 * ms},

		entryOf(answeredAt500, `"response_code": 429`): {true, adaptive.Answered, 500 * ms, 400 * ms},
		entryOf(answeredAt500, `"response_code": 504`): {true, adaptive.Errored, 500 * ms, 400 * ms},
		entryOf(answeredAt500, okAfter("9000")):        {true, adaptive.Answered, 500 * ms, 400 * ms},
		entryOf(answeredAt500, okAfter("-1")):          {true, adaptive.Answered, 500 * ms, 400 * ms},

		entryOf(answeredAt500+`, "time_to_last_upstream_tx_byte": "0.48s"`, ""): {true, adaptive.Answered, 500 * ms, 20 * ms},
		entryOf(answeredAt500+`, "time_to_last_upstream_tx_byte": "1s"`, ""):    {true, adaptive.Answered, 500 * ms, 400 * ms},
		entryOf(answeredAt500+`, "intermediate_log_entry": true`, ""):           {},
		entryOf(answeredAt500+`, "access_log_type": "DownstreamPeriodic"`, ""):  {},
		entryOf(answeredAt500+`, "access_log_type": "UpstreamEnd"`, ""):         {},

		flagged(answeredAt500, "downstream_connection_termination"):   {true, adaptive.Answered, 500 * ms, 400 * ms},
		flagged(sentAt100, "downstream_remote_reset"):                 {true, adaptive.Abandoned, 2000 * ms, 1900 * ms},
		flagged(`"route_name": "queued"`, "upstream_request_timeout"): {true, adaptive.TimedOut, 2000 * ms, 1999 * ms},
	}
	for _, flag := range []string{"upstream_request_timeout", "stream_idle_timeout", "upstream_max_stream_duration_reached", "duration_timeout"} {
		tests[flagged(sentAt100, flag)] = result{true, adaptive.TimedOut, 2000 * ms, 1900 * ms}
	}
	for _, flag := range []string{"remote_reset", "connection_failure", "connection_termination", "overflow", "protocol_error"} {
		tests[flagged(sentAt100, "upstream_"+flag)] = result{true, adaptive.Errored, 2000 * ms, 1900 * ms}
	}
	for text, want := range tests {
		var entry logEntry
		var got result
		sound := entry.decode(encodedEntry(t, text))
		if s, ok := entry.sample(); ok {
			got = result{true, s.Outcome, s.Finished.Sub(time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)), s.Latency}
		}
		if !sound || got != want {
			t.Errorf("%s\nwell formed %t, got %+v, want %+v", text, sound, got, want)
		}
	}
}

type protoTime interface {
	proto.Message
	GetSeconds() int64
	GetNanos() int32
}

func spanOf(m protoTime) span { return span{m.GetSeconds(), m.GetNanos(), m.ProtoReflect().IsValid()} }

// agreesWithGenerated reports whether the generated code could read the entry too.
func agreesWithGenerated(t *testing.T, encoded []byte) bool {
	var got logEntry
	sound := got.decode(encoded)
	if s, ok := got.sample(); sound && ok && s.Latency < 0 {
		t.Errorf("%x has latency %s", encoded, s.Latency)
	}
	var entry data.HTTPAccessLogEntry
	if proto.Unmarshal(encoded, &entry) != nil {
		return false
	}
	c := entry.GetCommonProperties()
	want := logEntry{
		start: spanOf(c.GetStartTime()), received: spanOf(c.GetTimeToLastRxByte()), ended: spanOf(c.GetDuration()),
		firstSent: spanOf(c.GetTimeToFirstUpstreamTxByte()), lastSent: spanOf(c.GetTimeToLastUpstreamTxByte()),
		answered: spanOf(c.GetTimeToFirstUpstreamRxByte()), attempts: c.GetUpstreamRequestAttemptCount(),
		code: entry.GetResponse().GetResponseCode().GetValue(), kind: int32(c.GetAccessLogType()),
		intermediate: c.GetIntermediateLogEntry(), //nolint:staticcheck // Envoy still sends it
	}
	c.GetResponseFlags().ProtoReflect().Range(func(field protoreflect.FieldDescriptor, _ protoreflect.Value) bool {
		want.flags |= 1 << field.Number() & (timeoutFlags | failureFlags)
		return true
	})
	if millis, err := strconv.ParseUint(entry.GetResponse().GetResponseHeaders()[serviceTimeHeader], 10, 32); err == nil {
		want.serviceTime = time.Duration(millis) * ms
	}
	names, wantNames := [2]string{string(got.cluster), string(got.route)}, [2]string{c.GetUpstreamCluster(), c.GetRouteName()}
	got.cluster, got.route, got.flags = nil, nil, got.flags&(timeoutFlags|failureFlags)
	if !reflect.DeepEqual(got, want) || names != wantNames {
		t.Errorf("%x:\n got %q %+v\nwant %q %+v", encoded, names, got, wantNames, want)
	}
	return true
}

func seedEntries(t testing.TB) [][]byte {
	return [][]byte{
		encodedEntry(t, answeredEntry),
		encodedEntry(t, entryOf(sentAt100+`, "time_to_last_upstream_tx_byte": "1.2s", "intermediate_log_entry": true,
			"access_log_type": "DownstreamEnd", "route_name": "r", "response_flags": {"upstream_overflow": true, "duration_timeout": true}`,
			`"response_code": 503`)),
	}
}

func TestDamagedEntriesDecodeAsWithGeneratedCode(t *testing.T) {
	random, seeds, compared := rand.New(rand.NewPCG(1, 0)), seedEntries(t), 0
	for range 20000 {
		// Two messages on end merge.
		encoded := slices.Concat(seeds[random.IntN(2)], seeds[random.IntN(2)])
		for range random.IntN(3) {
			encoded[random.IntN(len(encoded))] ^= 1 << random.IntN(8)
		}
		if agreesWithGenerated(t, encoded) {
			compared++
		}
	}
	if compared < 10000 {
		t.Errorf("only %d entries could be compared", compared)
	}
}

func FuzzLogEntry(f *testing.F) {
	for _, seed := range seedEntries(f) {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, encoded []byte) { agreesWithGenerated(t, encoded) })
}
