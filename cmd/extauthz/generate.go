package main

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"extauthz/internal/generate"
	"extauthz/internal/rules"
)

type generateCmd struct {
	Envoy      envoyCmd      `cmd:"" help:"Print a whole Envoy configuration."`
	Istio      istioCmd      `cmd:"" help:"Print an EnvoyFilter for sidecars or a gateway."`
	IstioAuthz istioAuthzCmd `cmd:"" help:"Print an extension provider and its AuthorizationPolicy, which also suit a waypoint."`
}

type generateFlags struct {
	Rules      []string      `env:"-" required:"" placeholder:"PATH" help:"A rule file or directory; repeatable."`
	Domain     string        `env:"-" placeholder:"NAME" help:"The domain to enforce. Default: the one that has sources."`
	Timeout    time.Duration `env:"-" default:"100ms" help:"How long a decision may take, besides any queueing."`
	FailClosed bool          `env:"-" help:"Answer 500 to a request that gets no verdict, instead of letting it through."`
}

func (f *generateFlags) validate() error {
	// Envoy counts in milliseconds, and takes zero for no timeout at all.
	if f.Timeout < time.Millisecond || f.Timeout > time.Hour {
		return fmt.Errorf("--timeout %v: want 1ms to 1h", f.Timeout)
	}
	return nil
}

// printConfig prints a target's configuration, or nothing if there is any error.
func printConfig[T any](env *environment, f generateFlags, service []generate.Address,
	target func(*rules.Set, generate.Options, T) ([]byte, error), settings T,
) error {
	set, err := loadRules(env, f.Rules)
	if err != nil {
		return err
	}
	text, err := target(set, generate.Options{Domain: f.Domain, Service: service, Timeout: f.Timeout, FailClosed: f.FailClosed}, settings)
	if err != nil {
		fmt.Fprintln(env.stderr, err)
		return errReported
	}
	_, err = env.stdout.Write(text)
	return err
}

type envoyCmd struct {
	Common   generateFlags      `embed:""`
	Service  []generate.Address `env:"-" default:"127.0.0.1:8081" help:"The nodes' --grpc addresses. A DNS name stands for all of its addresses."`
	Listen   generate.Address   `env:"-" default:"127.0.0.1:10000" help:"Where Envoy takes requests."`
	Upstream generate.Address   `env:"-" default:"127.0.0.1:8000" help:"Where Envoy sends those that are admitted."`
	Door     generate.Door      `env:"-" enum:"ratelimit,authz" default:"ratelimit" help:"The filter that asks the nodes: ${enum}."`

	Issuer    string        `env:"-" name:"jwt-issuer" group:"Claims" placeholder:"ISSUER" help:"Verify bearer tokens from this issuer."`
	Keys      generate.Keys `env:"-" name:"jwks" group:"Claims" placeholder:"FILE|URL" help:"Where Envoy finds the issuer's keys."`
	Audiences []string      `env:"-" name:"jwt-audience" group:"Claims" placeholder:"NAME" help:"Accept only tokens for one of these. Default: any."`
}

// Validate refuses what the flags' types let through.
func (c *envoyCmd) Validate() error {
	switch verifies := c.Issuer != ""; {
	case verifies == (c.Keys == generate.Keys{}), !verifies && len(c.Audiences) > 0:
		return errors.New("to verify tokens, give both --jwt-issuer and --jwks")
	case c.Listen.IsName():
		return errors.New("--listen: want an IP address, such as 0.0.0.0:10000, not a name")
	case c.Listen.IsPipe():
		return errors.New("--listen: want IP:PORT, since a Unix socket has no client address")
	case len(c.Service) == 0:
		return errors.New("--service is empty: want HOST:PORT")
	case slices.ContainsFunc(c.Service, generate.Address.IsName) && slices.ContainsFunc(c.Service, generate.Address.IsPipe):
		return errors.New("--service: Envoy cannot mix DNS names and Unix sockets")
	default:
		return c.Common.validate()
	}
}

// Run prints the configuration.
func (c *envoyCmd) Run(env *environment) error {
	return printConfig(env, c.Common, c.Service, generate.Envoy, generate.Proxy{
		Listen: c.Listen, Upstream: c.Upstream, Door: c.Door,
		JWT: generate.JWT{Issuer: c.Issuer, Audiences: c.Audiences, Keys: c.Keys},
	})
}

type meshFlags struct {
	Common    generateFlags     `embed:""`
	Service   generate.Address  `env:"-" required:"" placeholder:"HOST:PORT" help:"The nodes' Service, as NAME.NAMESPACE.svc.cluster.local:PORT."`
	Namespace string            `env:"-" default:"default" help:"The workload's namespace."`
	Workload  map[string]string `env:"-" mapsep:"," placeholder:"LABEL=VALUE" help:"The labels of the workload's pods."`
}

func (f *meshFlags) validate() error {
	switch {
	case !f.Service.IsService():
		// Istio names clusters in full. Any other name would get no verdicts, in silence.
		return errors.New("--service: want the Service's full name, as NAME.NAMESPACE.svc.cluster.local:PORT")
	case f.Namespace == "":
		return errors.New("--namespace is empty")
	default:
		return f.Common.validate()
	}
}

type istioCmd struct {
	Mesh    meshFlags `embed:""`
	Gateway bool      `env:"-" help:"The workload is a gateway, not an application with sidecars."`
}

// Validate refuses what the flags' types let through.
func (c *istioCmd) Validate() error {
	if len(c.Mesh.Workload) == 0 {
		return errors.New("give --workload, such as --workload app=api")
	}
	return c.Mesh.validate()
}

// Run prints the EnvoyFilter.
func (c *istioCmd) Run(env *environment) error {
	return printConfig(env, c.Mesh.Common, []generate.Address{c.Mesh.Service}, generate.Istio,
		generate.Workload{Namespace: c.Mesh.Namespace, Labels: c.Mesh.Workload, Gateway: c.Gateway})
}

type istioAuthzCmd struct {
	Mesh     meshFlags `embed:""`
	Waypoint string    `env:"-" placeholder:"NAME" help:"The Gateway of an ambient waypoint, in place of --workload."`
}

// Validate refuses what the flags' types let through.
func (c *istioAuthzCmd) Validate() error {
	if (len(c.Mesh.Workload) == 0) == (c.Waypoint == "") {
		return errors.New("give either --workload, such as --workload app=api, or --waypoint")
	}
	return c.Mesh.validate()
}

// Run prints the mesh's settings and the resources.
func (c *istioAuthzCmd) Run(env *environment) error {
	return printConfig(env, c.Mesh.Common, []generate.Address{c.Mesh.Service}, generate.IstioAuthz,
		generate.Workload{Namespace: c.Mesh.Namespace, Labels: c.Mesh.Workload, Waypoint: c.Waypoint})
}
