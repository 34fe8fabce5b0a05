package main

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

// standInWith translates the given variables and no others.
func standInWith(t *testing.T, variables string) (*serveCmd, []string, error) {
	t.Helper()
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); legacyName.MatchString(name) || strings.HasPrefix(name, "EXTAUTHZ_") {
			t.Setenv(name, "") // for its undoing
			os.Unsetenv(name)
		}
	}
	for variable := range strings.FieldsSeq(variables) {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	return standIn()
}

func TestStandInTranslatesVariables(t *testing.T) {
	const headersOn = "LIMIT_RESPONSE_HEADERS_ENABLED=true "
	const pair = "GRPC_SERVER_TLS_CERT=c GRPC_SERVER_TLS_KEY=k "
	for variables, want := range map[string]string{
		"": `rules=["/srv/runtime_data/current/config"] grpc=0.0.0.0:8081 http=0.0.0.0:8080 admin=127.0.0.1:6070 ` +
			`log=WARN,text shadow=false quota=false metadata=false headers=none tls={  } ignored=[]`,
		"RUNTIME_ROOT=/a,b RUNTIME_SUBDIRECTORY=c RUNTIME_APPDIRECTORY=d": `rules=["/a,b/c/d"]`,
		"GRPC_HOST=:: GRPC_PORT=1 HOST=[::1] PORT=2 DEBUG_PORT=3":         "grpc=[::]:1 http=[::1]:2 admin=127.0.0.1:3",
		"DEBUG_HOST=0.0.0.0":                           "admin=127.0.0.1:6070",
		"GRPC_UDS=/run/s":                              "grpc=unix:/run/s",
		"LOG_LEVEL=Trace LOG_FORMAT=JSON":              "log=DEBUG,json",
		"LOG_LEVEL=warning":                            "log=WARN,text",
		"SHADOW_MODE=1":                                "shadow=true quota=false metadata=false",
		"QUOTA_MODE=True":                              "shadow=false quota=true metadata=false",
		"RESPONSE_DYNAMIC_METADATA=true":               "shadow=false quota=false metadata=true",
		"SHADOW_MODE=true EXTAUTHZ_SHADOW=false":       "shadow=false",
		"GRPC_PORT=1 EXTAUTHZ_GRPC=:2":                 "grpc=:2",
		"RUNTIME_ROOT=/a EXTAUTHZ_RULES=/b":            `rules=["/b"]`,
		"PORT=1 EXTAUTHZ_HTTP=:2":                      "ignored=[PORT]",
		"REDIS_PORT=tcp://x:1 REDIS_AUTH=x HOSTNAME=x": "ignored=[REDIS_AUTH]",

		headersOn: "headers=ratelimit",
		headersOn + "LIMIT_LIMIT_HEADER=X-RateLimit-Limit LIMIT_REMAINING_HEADER=x-ratelimit-remaining " +
			"LIMIT_RESET_HEADER=X-RateLimit-Reset": "headers=x-ratelimit",
		pair: "tls={  } ignored=[GRPC_SERVER_TLS_CERT GRPC_SERVER_TLS_KEY]",
		pair + "GRPC_SERVER_USE_TLS=true GRPC_CLIENT_TLS_CACERT=a": "tls={c k a} ignored=[]",
	} {
		t.Run(variables, func(t *testing.T) {
			c, ignored, err := standInWith(t, variables)
			if err != nil {
				t.Fatal(err)
			}
			got := fmt.Sprintf("rules=%q grpc=%s http=%s admin=%s log=%s,%s shadow=%t quota=%t metadata=%t headers=%s tls=%v ignored=%v",
				c.Rules, c.GRPC, c.HTTP, c.Admin, c.LogLevel, c.LogFormat, c.Shadow, c.QuotaMode, c.Metadata, c.Headers, c.TLS, ignored)
			if !strings.Contains(got, want) {
				t.Errorf("got %s\nwant %s", got, want)
			}
		})
	}
}

func TestStandInRefusesWhatItCannotHonour(t *testing.T) {
	for variables, want := range map[string]string{
		"MEMCACHE_HOST_PORT=m:1":                             "MEMCACHE_HOST_PORT is set",
		"CONFIG_TYPE=GRPC_XDS_SOTW":                          "cannot come by xDS",
		"SHADOW_MODE=yes":                                    `SHADOW_MODE="yes": want true or false`,
		"GRPC_PORT=65536":                                    `GRPC_PORT="65536": want a port number`,
		"LOG_LEVEL=loud":                                     `LOG_LEVEL="loud"`,
		"GRPC_SERVER_USE_TLS=true":                           `GRPC_SERVER_TLS_CERT=""`,
		"GRPC_SERVER_USE_TLS=true GRPC_CLIENT_TLS_SAN=envoy": `GRPC_CLIENT_TLS_SAN="envoy"`,
		"LIMIT_RESPONSE_HEADERS_ENABLED=true LIMIT_RESET_HEADER=Wait":              `LIMIT_RESET_HEADER="Wait"`,
		"LIMIT_RESPONSE_HEADERS_ENABLED=true LIMIT_LIMIT_HEADER=X-RateLimit-Limit": "LIMIT_REMAINING_HEADER",
	} {
		t.Run(variables, func(t *testing.T) {
			if _, _, err := standInWith(t, variables); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want an error with %s", err, want)
			}
		})
	}
}
