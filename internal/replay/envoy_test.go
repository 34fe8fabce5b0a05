package replay

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"extauthz/tools/rig"
)

// istioFormat has the operators of Istio's default.
const istioFormat = `[%START_TIME%] "%REQ(:METHOD)% %REQ(X-ENVOY-ORIGINAL-PATH?:PATH)% %PROTOCOL%" %RESPONSE_CODE% %RESPONSE_FLAGS% ` +
	`%RESPONSE_CODE_DETAILS% %CONNECTION_TERMINATION_DETAILS% "%UPSTREAM_TRANSPORT_FAILURE_REASON%" %BYTES_RECEIVED% %BYTES_SENT% ` +
	`%DURATION% %RESP(X-ENVOY-UPSTREAM-SERVICE-TIME)% "%REQ(X-FORWARDED-FOR)%" "%REQ(USER-AGENT)%" "%REQ(X-REQUEST-ID)%" ` +
	`"%REQ(:AUTHORITY)%" "%UPSTREAM_HOST%" %UPSTREAM_CLUSTER% %UPSTREAM_LOCAL_ADDRESS% %DOWNSTREAM_LOCAL_ADDRESS% ` +
	`%DOWNSTREAM_REMOTE_ADDRESS% %REQUESTED_SERVER_NAME% %ROUTE_NAME%` + "\n"

const loggingEnvoy = `
static_resources:
  listeners:
  - address: {socket_address: {address: %s, port_value: %d}}
    filter_chains:
    - filters:
      - name: http
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          stat_prefix: http
          use_remote_address: true
          route_config: {virtual_hosts: [{name: all, domains: ["*"], routes: [{match: {prefix: /}, direct_response: {status: 200}}]}]}
          http_filters: [{name: router, typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}}]
          access_log: [%s]
`

func TestLogsOfRealEnvoy(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	r, dir := rig.ForTest(t), t.TempDir()
	logs := map[string]string{
		"envoy": "",
		"istio": fmt.Sprintf("log_format: {text_format_source: {inline_string: %q}}", istioFormat),
		"json": `log_format: {json_format: {start_time: "%START_TIME%", duration: "%DURATION%", path: "%REQ(:PATH)%", ` +
			`user_agent: "%REQ(USER-AGENT)%", downstream_remote_address: "%DOWNSTREAM_REMOTE_ADDRESS%"}}`,
	}
	var loggers string
	for name, format := range logs {
		loggers += fmt.Sprintf(`{name: file, typed_config: {"@type": type.googleapis.com/envoy.extensions.access_loggers.file.v3.FileAccessLog, path: %q, %s}},`,
			filepath.Join(dir, name), format)
	}
	listen, err := r.Addr()
	must(err)
	envoy, err := r.Envoy(t.Context(), fmt.Sprintf(loggingEnvoy, listen.Addr(), listen.Port(), loggers), listen)
	must(err)
	for _, agent := range []string{`Zoë "x" "y`, "curl", `Zoë "x" "y`, `Zoë "x" "y`} {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, envoy.URL()+"/a?user=7", nil)
		must(err)
		request.Header.Set("User-Agent", agent)
		_, err = rig.Do(request)
		must(err)
	}
	must(envoy.Stop(context.Background())) // which flushes the logs

	const file = "sources: {address: {from: remote_address}, agent: {from: header.user-agent}, user: {from: query.user}}\n" +
		"descriptors: [{key: address, descriptors: [{key: user, descriptors: [{key: agent, rate_limit: {unit: hour, requests_per_unit: 1}}]}]}]"
	for name := range logs {
		log, err := os.ReadFile(filepath.Join(dir, name))
		must(err)
		report, err := run(t, file, string(log), Options{})
		must(err)
		// For a client on loopback, Envoy adds the host's own address to X-Forwarded-For.
		if report.Requests != 4 || report.Refused != 2 || name != "envoy" && !strings.HasPrefix(report.Clients[0].Descriptor, "address=127.") ||
			!strings.HasSuffix(report.Clients[0].Descriptor, `,user=7,agent="Zoë \"x\" \"y"`) {
			t.Errorf("%s: %+v of\n%s", name, report, log)
		}
	}
}
