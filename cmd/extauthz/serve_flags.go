package main

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"time"

	"github.com/alecthomas/kong"
	"github.com/dustin/go-humanize"

	"extauthz/internal/bus"
	"extauthz/internal/rls"
)

const (
	// clusterDrainDelay gives Kubernetes time to take a pod out of every proxy.
	clusterDrainDelay = 5 * time.Second

	minTableBytes     = 1 << 20
	defaultTableBytes = 1 << 30
)

type serveCmd struct {
	Rules       []string        `required:"" placeholder:"PATH" help:"A rule file or directory; repeatable. Watched, and reloaded on SIGHUP."`
	Headers     rls.HeaderStyle `enum:"x-ratelimit,ratelimit,none" default:"x-ratelimit" help:"Reply headers: ${enum}."`
	Shadow      bool            `help:"Count and report, but refuse nothing."`
	QuotaMode   bool            `help:"Put every rule in quota mode."`
	Metadata    bool            `help:"Add the request and its rules' metadata to replies, as dynamic metadata."`
	AuthzDomain string          `placeholder:"NAME" help:"Domain of ext_authz calls that name none. Default: the one that has sources."`
	MaxMemory   byteSize        `placeholder:"SIZE" help:"Bound on the counter table. Default: half the container's limit, else 1GiB."`
	State       string          `placeholder:"DIR" help:"Where counts outlive the process, or none. Default: a folder for this gRPC address in ~/.local/state/extauthz."`

	GRPC           string `name:"grpc" default:"127.0.0.1:8081" help:"Address, or unix:PATH, of the rate-limit and ext_authz services."`
	HTTP           string `name:"http" default:"127.0.0.1:8080" help:"Address of /json, /healthcheck, /livez and /metrics."`
	Admin          string `default:"127.0.0.1:6070" help:"Address of the admin API, /rlconfig and pprof. Any but loopback needs --admin-token-file."`
	AdminTokenFile string `placeholder:"FILE" help:"Holds the bearer token that other hosts need for the admin port and /json."`

	DrainDelay *time.Duration `placeholder:"DURATION" help:"How long to keep answering, unready, after SIGTERM. Default: 5s in a cluster, else 0s."`
	LogLevel   slog.Level     `default:"info" help:"debug, info, warn or error."`
	LogFormat  string         `enum:"text,json" default:"text" help:"text or json."`

	TLS     tlsFlags     `embed:"" group:"TLS"`
	Cluster clusterFlags `embed:"" group:"Cluster"`
}

type clusterFlags struct {
	ClusterName string   `default:"default" help:"Keeps installations apart on one NATS."`
	PeerListen  string   `placeholder:"ADDR" help:"Run an embedded NATS server, and accept other nodes here."`
	Join        []string `placeholder:"HOST:PORT" help:"Other nodes' --peer-listen addresses. May be DNS names, and may include this node."`
	SecretFile  string   `placeholder:"FILE" help:"Holds the secret that authenticates and encrypts links between nodes."`

	URLs     []string `name:"nats" placeholder:"URL" help:"Gossip over an existing NATS."`
	User     string   `name:"nats-user" placeholder:"NAME" help:"NATS user."`
	Password secret   `name:"nats-password" placeholder:"SECRET" help:"NATS password. Prefer the variable: other users can read a command line."`
	Token    secret   `name:"nats-token" placeholder:"SECRET" help:"NATS token. Prefer the variable."`
	Creds    string   `name:"nats-creds" placeholder:"FILE" help:"NATS credentials file."`
	NKey     string   `name:"nats-nkey" placeholder:"FILE" help:"NATS NKey seed file."`
	TLSCert  string   `name:"nats-tls-cert" placeholder:"FILE" help:"Client certificate for NATS."`
	TLSKey   string   `name:"nats-tls-key" placeholder:"FILE" help:"Key of that certificate."`
	TLSCA    string   `name:"nats-tls-ca" placeholder:"FILE" help:"Authority that signed the NATS servers' certificates."`
	TLSFirst bool     `name:"nats-tls-first" help:"Start TLS before the NATS server's greeting."`
}

func (f *clusterFlags) options(log *slog.Logger) bus.Options {
	return bus.Options{
		URLs: f.URLs, User: f.User, Password: string(f.Password), Token: string(f.Token), Creds: f.Creds, NKey: f.NKey,
		TLSCert: f.TLSCert, TLSKey: f.TLSKey, TLSCA: f.TLSCA, TLSFirst: f.TLSFirst,
		PeerListen: f.PeerListen, Join: f.Join, SecretFile: f.SecretFile,
		Cluster: f.ClusterName, Log: log,
	}
}

// Validate refuses what the flags' types let through.
func (c *serveCmd) Validate() error {
	if c.DrainDelay != nil && *c.DrainDelay < 0 {
		return fmt.Errorf("--drain-delay %v: want 0s or more", *c.DrainDelay)
	}
	// An empty address would mean any port of every interface.
	for _, flag := range [][2]string{{"--grpc", c.GRPC}, {"--http", c.HTTP}, {"--admin", c.Admin}} {
		if flag[1] == "" {
			return fmt.Errorf("%s is empty: want HOST:PORT", flag[0])
		}
	}
	return c.TLS.check()
}

func (c *serveCmd) logger(w io.Writer) *slog.Logger {
	options := &slog.HandlerOptions{Level: c.LogLevel}
	if c.LogFormat == "json" {
		return slog.New(slog.NewJSONHandler(w, options))
	}
	return slog.New(slog.NewTextHandler(w, options))
}

func (c *serveCmd) drainDelay() time.Duration {
	switch {
	case c.DrainDelay != nil:
		return *c.DrainDelay
	case c.Cluster.options(nil).Enabled():
		return clusterDrainDelay
	default:
		return 0
	}
}

// tableBytes leaves half of a container to rules, connections and the collector.
func (c *serveCmd) tableBytes(containerLimit uint64, limited bool) int64 {
	switch {
	case c.MaxMemory != 0:
		return int64(c.MaxMemory)
	case limited:
		return max(int64(containerLimit/2), minTableBytes)
	default:
		return defaultTableBytes
	}
}

// A secret is a flag whose value no error repeats.
type secret string

// Decode implements kong.MapperValue.
func (s *secret) Decode(ctx *kong.DecodeContext) error {
	if ctx.Scan.PopValueInto("secret", (*string)(s)) != nil {
		return errors.New(`want a value; if it begins with "-", join it to the flag with "="`)
	}
	return nil
}

// A byteSize is a flag such as 512MiB.
type byteSize int64

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *byteSize) UnmarshalText(text []byte) error {
	n, err := humanize.ParseBytes(string(text))
	if err != nil || n < minTableBytes || n > math.MaxInt64 {
		return fmt.Errorf("%q: want a size of at least %s, such as 512MiB", text, humanize.IBytes(minTableBytes))
	}
	*s = byteSize(n)
	return nil
}
