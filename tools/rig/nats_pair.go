package rig

import (
	"context"
	"net/netip"
	"slices"
)

// NATSPair starts a cluster of two servers whose only route crosses a link. They
// do not tell clients of each other.
func (r *Rig) NATSPair(ctx context.Context) (servers [2]*NATS, route *Link, err error) {
	var listen [2]netip.AddrPort
	if err := r.fillAddrs(&listen[0], &listen[1]); err != nil {
		return servers, nil, err
	}
	if route, err = r.Link(listen[0]); err != nil {
		return servers, nil, err
	}
	for i, routes := range [][]string{nil, {"--routes", "nats://" + route.Addr.String()}} {
		n, err := r.NATS(ctx)
		if err != nil {
			return servers, nil, err
		}
		if err := n.Kill(); err != nil {
			return servers, nil, err
		}
		n.command.Args = slices.Concat(n.command.Args, routes,
			[]string{"--cluster_name", "pair", "--cluster", "nats://" + listen[i].String(), "--no_advertise"})
		if err := n.Start(ctx); err != nil {
			return servers, nil, err
		}
		servers[i] = n
	}
	return servers, route, nil
}
