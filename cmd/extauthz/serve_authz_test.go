package main

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"

	auth "github.com/envoyproxy/go-control-plane/envoy/service/auth/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
)

func TestServeAnswersChecksInTheChosenDomain(t *testing.T) {
	const domain = "---\ndomain: %s\nsources: {k: {from: path}}\ndescriptors: [{key: k, rate_limit: {concurrent: %d}}]\n"
	n := serveHere(t, tempFile(t, fmt.Sprintf(domain+domain, "web", 9, "api", 1)), "--authz-domain=api")
	conn, err := grpc.NewClient(n.grpc, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	for i, path := range []string{"/a", "//%61/?b"} {
		got, err := auth.NewAuthorizationClient(conn).Check(t.Context(), &auth.CheckRequest{Attributes: &auth.AttributeContext{
			Request: &auth.AttributeContext_Request{Http: &auth.AttributeContext_HttpRequest{Path: path}},
		}})
		if denied := got.GetDeniedResponse() != nil; err != nil || denied != (i > 0) {
			t.Errorf("%s: reply %v, error %v", path, got, err)
		}
	}
	n.awaitMetric(`calls_total{door="authz",result="refused"} 1`)
	n.awaitMetric("leases_granted_total 1")
}

func TestUnreleasedLeasesAreLoggedWhenTheyBegin(t *testing.T) {
	var logged strings.Builder
	log, state := slog.New(slog.NewTextHandler(&logged, nil)), false
	for _, now := range []bool{false, true, true, true, false, true} {
		state = logUnreleased(log, state, now)
	}
	if got := strings.Count(logged.String(), "generate"); got != 2 {
		t.Errorf("%d warnings, want 2:\n%s", got, &logged)
	}
}
