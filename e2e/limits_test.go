package e2e

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	commonv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	authv3 "github.com/envoyproxy/go-control-plane/envoy/service/auth/v3"
	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/encoding/protojson"

	"extauthz/tools/rig"
)

func callOf(descriptors, entries int, value string) *rlsv3.RateLimitRequest {
	d := &commonv3.RateLimitDescriptor{Entries: slices.Repeat([]*commonv3.RateLimitDescriptor_Entry{{Key: "user", Value: value}}, entries)}
	return &rlsv3.RateLimitRequest{Domain: "example", Descriptors: slices.Repeat([]*commonv3.RateLimitDescriptor{d}, descriptors)}
}

func TestCallsPastALimitAreRefusedByName(t *testing.T) {
	r, ctx := begin(t), t.Context()
	n := startNode(t, r, rig.NodeConfig{Rules: writeRules(t, r, headerRules("unit: hour, requests_per_unit: 100000"))})
	conn := dial(t, n)
	nearly, past := strings.Repeat("v", 4<<20-1024), strings.Repeat("v", 4<<20)
	// An empty limit is for a call that must pass.
	verify := func(door, limit string, refused bool, body string) {
		t.Helper()
		if refused != (limit != "") || !strings.Contains(body, limit) {
			t.Errorf("%s: refused is %v with %.200q, for the limit %q", door, refused, body, limit)
		}
	}
	for limit, calls := range map[string][]*rlsv3.RateLimitRequest{
		"4 MiB": {callOf(1, 1, past)}, "1024 descriptors": {callOf(1025, 1, "v")}, "64 entries": {callOf(1, 65, "v")},
		"": {callOf(1, 1, nearly), callOf(1024, 1, "v"), callOf(1, 64, "v")},
	} {
		for _, call := range calls {
			reply, err := rlsv3.NewRateLimitServiceClient(conn).ShouldRateLimit(ctx, call)
			must(t, err)
			verify("ratelimit", limit, reply.GetOverallCode() != rlsv3.RateLimitResponse_OK, string(reply.GetRawBody()))
			text, err := protojson.Marshal(call)
			must(t, err)
			resp, err := submit(ctx, http.MethodPost, "http://"+n.HTTP.String()+"/json", string(text))
			must(t, err)
			verify("json", limit, resp.Status != http.StatusOK, resp.Body)
		}
	}

	users := make([]string, 1025)
	for i := range users {
		users[i] = fmt.Sprint("user", i)
	}
	for limit, values := range map[string][]string{
		"4 MiB": {past}, "1024 descriptors": {strings.Join(users, ",")}, "": {nearly, strings.Join(users[1:], ",")},
	} {
		for _, value := range values {
			reply, err := authv3.NewAuthorizationClient(conn).Check(ctx, &authv3.CheckRequest{Attributes: &authv3.AttributeContext{
				Request: &authv3.AttributeContext_Request{Http: &authv3.AttributeContext_HttpRequest{Headers: headers{"x-user": value}}},
			}})
			must(t, err)
			verify("authz", limit, reply.GetStatus().GetCode() != 0, reply.GetDeniedResponse().GetBody())
		}
	}
}

func TestMalformedOverrideLeavesTheRuleInForce(t *testing.T) {
	r := begin(t)
	n := startNode(t, r, rig.NodeConfig{Rules: writeRules(t, r, perHour(10))})
	for _, unit := range []typev3.RateLimitUnit{typev3.RateLimitUnit_UNKNOWN, 99, -1} {
		call := callOf(1, 1, "ada")
		call.Descriptors[0].Limit = &commonv3.RateLimitDescriptor_RateLimitOverride{RequestsPerUnit: 1000, Unit: unit}
		_, err := rlsv3.NewRateLimitServiceClient(dial(t, n)).ShouldRateLimit(t.Context(), call)
		must(t, err)
	}
	must(t, balance(t, n, "user", "ada", 7, 10))
	must(t, n.AwaitMetric(t.Context(), 3, "extauthz_bad_overrides_total"))
	must(t, n.AwaitMetric(t.Context(), 0, "extauthz_call_faults_total"))
}

// aliasBomb has ten times more rules at each level.
func aliasBomb(levels int) string {
	text := "[{key: k}]"
	for level := range levels {
		text = fmt.Sprintf("[{key: k0, descriptors: &l%d %s}", level, text)
		for i := 1; i < 10; i++ {
			text += fmt.Sprintf(", {key: k%d, descriptors: *l%d}", i, level)
		}
		text += "]"
	}
	return "domain: example\ndescriptors: " + text
}

func TestRulesPastALimitNeitherStartNorReplace(t *testing.T) {
	r := begin(t)
	huge := writeRules(t, r, perHour(1))
	must(t, os.Truncate(huge, 64<<20+1))
	live := writeRules(t, r, perHour(10))
	n := startNode(t, r, rig.NodeConfig{Rules: live})
	for limit, path := range map[string]string{
		"limit of 64 MiB":    huge,
		"limit of 1000000":   writeRules(t, r, aliasBomb(6)),
		"limit of 256 MiB":   writeRules(t, r, aliasBomb(30)),
		"limit of 64 levels": writeRules(t, r, "domain: example\ndescriptors: "+strings.Repeat("[{key: k, descriptors: ", 65)+strings.Repeat("}]", 65)),
	} {
		if output, failed := lastWords(t, r, rig.NodeConfig{Rules: path}); !failed || !strings.Contains(output, limit) {
			t.Errorf("want the %s in %.300q", limit, output)
		}
		must(t, os.Rename(path, live))
		awaitLogged(t, n, "ERROR.*"+limit)
		must(t, balance(t, n, "user", "ada", 10, 10))
	}
}
