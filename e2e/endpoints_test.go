package e2e

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"

	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	reflectionv1 "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/protobuf/encoding/protojson"

	"extauthz/tools/rig"
)

const rateLimitService = "envoy.service.ratelimit.v3.RateLimitService"

func TestHealthFollowsTheDrain(t *testing.T) {
	n := startNode(t, begin(t), rig.NodeConfig{Rules: exampleRules, Env: []string{"EXTAUTHZ_DRAIN_DELAY=10m"}})
	client := healthv1.NewHealthClient(dial(t, n))
	awaitHealth := func(want healthv1.HealthCheckResponse_ServingStatus, wantHTTP bool) {
		t.Helper()
		must(t, n.Await(t.Context(), func(ctx context.Context) error {
			for _, service := range []string{"", "ratelimit"} {
				if got, err := client.Check(ctx, &healthv1.HealthCheckRequest{Service: service}); got.GetStatus() != want {
					return fmt.Errorf("service %q is %v, want %v: %w", service, got, want, err)
				}
			}
			if _, err := rig.Get(ctx, n.HTTP, "/healthcheck"); (err == nil) != wantHTTP {
				return fmt.Errorf("/healthcheck disagrees with %v: %w", want, err)
			}
			return nil
		}))
		_, err := rig.Get(t.Context(), n.HTTP, "/livez")
		must(t, err)
		must(t, balance(t, n, "remote_address", "192.0.2.1", 5, 5))
	}

	awaitHealth(healthv1.HealthCheckResponse_SERVING, true)
	must(t, n.Signal(syscall.SIGTERM))
	awaitHealth(healthv1.HealthCheckResponse_NOT_SERVING, false)
}

func TestReflection(t *testing.T) {
	n := startNode(t, begin(t), rig.NodeConfig{Rules: exampleRules})
	stream, err := reflectionv1.NewServerReflectionClient(dial(t, n)).ServerReflectionInfo(t.Context())
	must(t, err)
	exchange := func(req *reflectionv1.ServerReflectionRequest) *reflectionv1.ServerReflectionResponse {
		must(t, stream.Send(req))
		resp, err := stream.Recv()
		must(t, err)
		return resp
	}

	list := exchange(&reflectionv1.ServerReflectionRequest{MessageRequest: &reflectionv1.ServerReflectionRequest_ListServices{}})
	if !slices.ContainsFunc(list.GetListServicesResponse().GetService(), func(s *reflectionv1.ServiceResponse) bool {
		return s.GetName() == rateLimitService
	}) {
		t.Errorf("%s is not in %v", rateLimitService, list)
	}
	files := exchange(&reflectionv1.ServerReflectionRequest{
		MessageRequest: &reflectionv1.ServerReflectionRequest_FileContainingSymbol{FileContainingSymbol: rateLimitService},
	})
	if len(files.GetFileDescriptorResponse().GetFileDescriptorProto()) == 0 {
		t.Errorf("no schema: %v", files)
	}
}

func TestJSONSharesCountsWithGRPC(t *testing.T) {
	r := begin(t)
	n := startNode(t, r, rig.NodeConfig{Rules: writeRules(t, r, perHour(3))})
	post := func(body string) rig.Response {
		req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+n.HTTP.String()+"/json", strings.NewReader(body))
		must(t, err)
		req.Header.Set("Content-Type", "application/json")
		resp, err := rig.Do(req)
		must(t, err)
		return resp
	}

	ask(t, n, "user", "ada", 2)
	for _, want := range []struct {
		status int
		code   rlsv3.RateLimitResponse_Code
	}{{200, rlsv3.RateLimitResponse_OK}, {429, rlsv3.RateLimitResponse_OVER_LIMIT}} {
		resp := post(`{"domain": "example", "descriptors": [{"entries": [{"key": "user", "value": "ada"}]}]}`)
		var verdict rlsv3.RateLimitResponse
		must(t, protojson.Unmarshal([]byte(resp.Body), &verdict))
		if resp.Status != want.status || verdict.GetOverallCode() != want.code {
			t.Errorf("got %+v, want %v", resp, want)
		}
	}
	if resp := post(`{"domain":`); resp.Status != http.StatusBadRequest {
		t.Errorf("broken JSON: got %+v, want 400", resp)
	}
}

func TestRLConfigListsTheLimits(t *testing.T) {
	n := startNode(t, begin(t), rig.NodeConfig{Rules: exampleRules})
	page, err := rig.Get(t.Context(), n.Admin, "/rlconfig")
	must(t, err)
	if want := "example: remote_address: 5 per minute"; !strings.Contains(page, want) {
		t.Errorf("%q is not in:\n%s", want, page)
	}
}
