package main

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/alecthomas/kong"

	"extauthz/internal/rls"
)

var (
	// legacyName covers envoyproxy/ratelimit's settings, less those whose job a node always does.
	legacyName = regexp.MustCompile(`^((REDIS|MEMCACHE|STATSD|PROMETHEUS|TRACING|XDS_CLIENT|CONFIG_GRPC_XDS|DEBUG|` +
		`GRPC_(MAX|SERVER|CLIENT)|LIMIT_\w+_HEADERS?|USE_(DOG_)?STATSD|USE_PROMETHEUS|USE_CALENDAR|(WEEK|YEAR)_RATE_LIMIT)(_\w+)?|` +
		`(GRPC_)?(HOST|PORT)|GRPC_UDS|LOG_(LEVEL|FORMAT)|RUNTIME_(ROOT|SUBDIRECTORY|APPDIRECTORY)|(SHADOW|QUOTA)_MODE|` +
		`RESPONSE_DYNAMIC_METADATA|BACKEND_TYPE|CACHE_KEY_PREFIX|DISABLE_STATS|EXPIRATION_JITTER_MAX_SECONDS|EXTRA_TAGS|` +
		`FORCE_START_WITHOUT_INITIAL_CONFIG|LOCAL_CACHE_SIZE_IN_BYTES|NEAR_LIMIT_RATIO|SANITIZE_DESCRIPTOR_METRIC_DOTS|` +
		`STATS_FLUSH_INTERVAL|STOP_CACHE_KEY_INCREMENT_WHEN_OVERLIMIT)$`)

	// serviceLink is what Kubernetes adds for each Service, such as one named redis.
	serviceLink = regexp.MustCompile(`^\w+(_SERVICE_(HOST|PORT)\w*=|_PORT_\d+_\w+=|_PORT=(tcp|udp)://)`)

	// The image sets these for `serve`, and they must not hide GRPC_PORT or PORT.
	imageDefaults = []string{"EXTAUTHZ_GRPC=0.0.0.0:8081", "EXTAUTHZ_HTTP=0.0.0.0:8080"}
)

// legacyVariables translates envoyproxy/ratelimit's variables to serve's flags.
type legacyVariables struct {
	read map[string]bool
	err  error // all that was wrong with them
}

func (v *legacyVariables) flags() (flags []string) {
	// A flag would outrank its EXTAUTHZ_ variable, so it is left out where that is set.
	add := func(flag string, value func() string) {
		own := "EXTAUTHZ_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
		if text, set := os.LookupEnv(own); !set || slices.Contains(imageDefaults, own+"="+text) {
			flags = append(flags, "--"+flag+"="+value())
		}
	}
	toggle := func(name string) func() string {
		return func() string { return strconv.FormatBool(v.enabled(name)) }
	}
	add("rules", v.rules)
	add("grpc", v.grpc)
	add("http", func() string { return v.address(v.text("HOST", "0.0.0.0"), "PORT", "8080") })
	add("admin", func() string { return v.address("127.0.0.1", "DEBUG_PORT", "6070") })
	add("log-level", v.logLevel)
	add("log-format", v.logFormat)
	add("shadow", toggle("SHADOW_MODE"))
	add("quota-mode", toggle("QUOTA_MODE"))
	add("metadata", toggle("RESPONSE_DYNAMIC_METADATA"))
	add("headers", v.headers)
	if v.enabled("GRPC_SERVER_USE_TLS") {
		add("tls-cert", func() string { return v.tlsFile("GRPC_SERVER_TLS_CERT") })
		add("tls-key", func() string { return v.tlsFile("GRPC_SERVER_TLS_KEY") })
		add("tls-client-ca", func() string { return v.text("GRPC_CLIENT_TLS_CACERT", "") })
		if v.text("GRPC_CLIENT_TLS_SAN", "") != "" {
			v.refuse("GRPC_CLIENT_TLS_SAN", "clients' names are not checked; give them an authority of their own, and unset it")
		}
	}
	if v.text("CONFIG_TYPE", "FILE") != "FILE" {
		v.refuse("CONFIG_TYPE", "want FILE, since rules cannot come by xDS")
	}
	return flags
}

func (v *legacyVariables) rules() string {
	dir := filepath.Join(v.text("RUNTIME_ROOT", "/srv/runtime_data/current"),
		v.text("RUNTIME_SUBDIRECTORY", ""), v.text("RUNTIME_APPDIRECTORY", "config"))
	return kong.JoinEscaped([]string{dir}, ',')
}

func (v *legacyVariables) grpc() string {
	if socket := v.text("GRPC_UDS", ""); socket != "" {
		return "unix:" + socket
	}
	return v.address(v.text("GRPC_HOST", "0.0.0.0"), "GRPC_PORT", "8081")
}

func (v *legacyVariables) logLevel() string {
	switch level := strings.ToLower(v.text("LOG_LEVEL", "warn")); level {
	case "trace", "debug":
		return "debug"
	case "info":
		return level
	case "warn", "warning":
		return "warn"
	case "error", "fatal", "panic":
		return "error"
	}
	v.refuse("LOG_LEVEL", "want debug, info, warn or error")
	return ""
}

func (v *legacyVariables) logFormat() string {
	if strings.EqualFold(v.text("LOG_FORMAT", ""), "json") {
		return "json"
	}
	return "text"
}

// headers refuses names that it cannot send, since clients would miss them.
func (v *legacyVariables) headers() string {
	if !v.enabled("LIMIT_RESPONSE_HEADERS_ENABLED") {
		return string(rls.NoHeaders)
	}
	style := rls.RateLimit
	if strings.EqualFold(v.text("LIMIT_LIMIT_HEADER", ""), "X-RateLimit-Limit") {
		style = rls.XRateLimit
	}
	for _, part := range []string{"Limit", "Remaining", "Reset"} {
		name := "LIMIT_" + strings.ToUpper(part) + "_HEADER"
		if !strings.EqualFold(v.text(name, "RateLimit-"+part), string(style)+"-"+part) {
			v.refuse(name, "want RateLimit-"+part+", or X-RateLimit-"+part+" with the other two headers named alike")
		}
	}
	return string(style)
}

func (v *legacyVariables) tlsFile(name string) string {
	path := v.text(name, "")
	if path == "" {
		v.refuse(name, "GRPC_SERVER_USE_TLS needs a PEM file here")
	}
	return path
}

func (v *legacyVariables) address(host, portName, fallback string) string {
	port := v.text(portName, fallback)
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		v.refuse(portName, "want a port number")
	}
	return net.JoinHostPort(strings.Trim(host, "[]"), port)
}

func (v *legacyVariables) enabled(name string) bool {
	on, err := strconv.ParseBool(v.text(name, "false"))
	if err != nil {
		v.refuse(name, "want true or false")
	}
	return on
}

func (v *legacyVariables) text(name, fallback string) string {
	v.read[name] = true
	return cmp.Or(strings.TrimSpace(os.Getenv(name)), fallback)
}

func (v *legacyVariables) refuse(name, why string) {
	v.err = errors.Join(v.err, fmt.Errorf("%s=%q: %s", name, os.Getenv(name), why))
}

// ignored gives names alone, since values may be passwords.
func (v *legacyVariables) ignored() (names []string) {
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		if legacyName.MatchString(name) && !v.read[name] && !serviceLink.MatchString(variable) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}
