package rig

import (
	"context"
	"fmt"
	"net/netip"
	"path/filepath"
)

// Prometheus is a Prometheus process.
type Prometheus struct {
	*Process
	Addr netip.AddrPort
}

// Prometheus starts a server that scrapes target's /metrics four times a second,
// and waits until it answers queries. Its first scrape comes some seconds later.
func (r *Rig) Prometheus(ctx context.Context, target netip.AddrPort) (*Prometheus, error) {
	binary, err := program("PROMETHEUS", "prometheus")
	if err != nil {
		return nil, err
	}
	config, err := r.WriteFile("prometheus.yaml",
		fmt.Sprintf("scrape_configs: [{job_name: rig, scrape_interval: 250ms, static_configs: [{targets: [%q]}]}]\n", target))
	if err != nil {
		return nil, err
	}
	addr, err := r.Addr()
	if err != nil {
		return nil, err
	}
	p, err := r.Start(Command{Path: binary, Args: []string{
		"--config.file", config, "--storage.tsdb.path", filepath.Join(filepath.Dir(config), "data"),
		"--web.listen-address", addr.String(), "--log.level", "warn",
	}})
	if err != nil {
		return nil, err
	}
	return &Prometheus{Process: p, Addr: addr}, p.awaitPage(ctx, addr, "/-/ready")
}

// URL returns the address as clients write it.
func (p *Prometheus) URL() string { return "http://" + p.Addr.String() }
