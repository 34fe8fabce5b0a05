package chaos

import (
	"context"
	"crypto/rand"
	"errors"
	"net/netip"
	"slices"
	"strings"
	"time"

	"extauthz/tools/rig"
)

const slowBy = 100 * time.Millisecond

// form starts a node for each list of flags, and waits until they see each other.
func (t *Trial) form(ctx context.Context, rules string, flags ...[]string) (*rig.Cluster, error) {
	c := new(rig.Cluster)
	for _, args := range flags {
		n, err := t.Node(rig.NodeConfig{Rules: rules, Args: args})
		if err != nil {
			return nil, err
		}
		c.Nodes = append(c.Nodes, n)
	}
	return c, c.AwaitMesh(ctx)
}

func natsFlags(nodes int, servers ...netip.AddrPort) [][]string {
	return slices.Repeat([][]string{{"--nats", addressList("nats://", servers)}}, nodes)
}

// embeddedFlags returns the flags of nodes that join the first few of them, and their addresses.
func (t *Trial) embeddedFlags(nodes, seeds int) (flags [][]string, addrs []netip.AddrPort, err error) {
	secret, err := t.WriteFile("secret", rand.Text()+rand.Text())
	if err != nil {
		return nil, nil, err
	}
	addrs = make([]netip.AddrPort, nodes)
	for i := range addrs {
		if addrs[i], err = t.Addr(); err != nil {
			return nil, nil, err
		}
	}
	for _, addr := range addrs {
		args := []string{"--peer-listen", addr.String(), "--secret-file", secret}
		if seeds > 0 {
			args = append(args, "--join", addressList("", addrs[:seeds]))
		}
		flags = append(flags, args)
	}
	return flags, addrs, nil
}

func addressList(scheme string, addrs []netip.AddrPort) string {
	var list []string
	for _, addr := range addrs {
		list = append(list, scheme+addr.String())
	}
	return strings.Join(list, ",")
}

func (t *Trial) threeNodes(ctx context.Context, bus rig.Bus, rules string) (*rig.Cluster, error) {
	return t.Cluster(ctx, bus, 3, rig.NodeConfig{Rules: rules})
}

func natsFrozen(ctx context.Context, t *Trial, rules string) (stage, error) {
	c, err := t.threeNodes(ctx, rig.External, rules)
	if err != nil {
		return stage{}, err
	}
	return stage{Cluster: c, strike: c.NATS.Freeze, heal: c.NATS.Thaw}, nil
}

func natsKilled(ctx context.Context, t *Trial, rules string) (stage, error) {
	c, err := t.threeNodes(ctx, rig.External, rules)
	return stage{Cluster: c, strike: func() error { return c.NATS.Kill() }, heal: func() error { return c.NATS.Start(ctx) }}, err
}

func natsStopped(ctx context.Context, t *Trial, rules string) (stage, error) {
	s, err := natsKilled(ctx, t, rules)
	s.strike = func() error { return s.NATS.Stop(ctx) }
	return s, err
}

func natsFailover(ctx context.Context, t *Trial, rules string) (stage, error) {
	servers, _, err := t.NATSPair(ctx)
	if err != nil {
		return stage{}, err
	}
	// Nodes choose a server at random, and all must be on the one that fails.
	if err := servers[1].Kill(); err != nil {
		return stage{}, err
	}
	c, err := t.form(ctx, rules, natsFlags(3, servers[0].Addr, servers[1].Addr)...)
	return stage{Cluster: c, strike: servers[0].Kill}, errors.Join(err, servers[1].Start(ctx))
}

// acrossLink is a stage whose fault is done to a link.
func acrossLink(c *rig.Cluster, link *rig.Link, harm func(*rig.Link)) stage {
	return stage{Cluster: c, strike: func() error { harm(link); return nil }, heal: func() error { link.Mend(); return nil }}
}

func slow(link *rig.Link) { link.Slow(slowBy) }

func natsSlow(ctx context.Context, t *Trial, rules string) (stage, error) {
	server, err := t.NATS(ctx)
	if err != nil {
		return stage{}, err
	}
	link, err := t.Link(server.Addr)
	if err != nil {
		return stage{}, err
	}
	c, err := t.form(ctx, rules, natsFlags(3, link.Addr)...)
	return acrossLink(c, link, slow), err
}

// natsSplit gives each side a server of its own, which it reaches throughout.
func natsSplit(few, many int) stager {
	return func(ctx context.Context, t *Trial, rules string) (stage, error) {
		servers, route, err := t.NATSPair(ctx)
		if err != nil {
			return stage{}, err
		}
		c, err := t.form(ctx, rules, append(natsFlags(few, servers[0].Addr), natsFlags(many, servers[1].Addr)...)...)
		return acrossLink(c, route, (*rig.Link).Cut), err
	}
}

// embeddedPair has only two nodes, since a third would tell them how to get round the link.
func embeddedPair(harm func(*rig.Link)) stager {
	return func(ctx context.Context, t *Trial, rules string) (stage, error) {
		flags, addrs, err := t.embeddedFlags(2, 0)
		if err != nil {
			return stage{}, err
		}
		link, err := t.Link(addrs[0])
		if err != nil {
			return stage{}, err
		}
		c, err := t.form(ctx, rules, flags[0], append(flags[1], "--join", link.Addr.String()))
		return acrossLink(c, link, harm), err
	}
}

func nodeKilled(bus rig.Bus) stager {
	return func(ctx context.Context, t *Trial, rules string) (stage, error) {
		c, err := t.threeNodes(ctx, bus, rules)
		if err != nil {
			return stage{}, err
		}
		last := c.Nodes[2]
		return stage{Cluster: c, down: 1, strike: last.Kill, heal: func() error {
			if err := last.Start(); err != nil {
				return err
			}
			return last.AwaitReady(ctx)
		}}, nil
	}
}

func nodeFrozen(bus rig.Bus) stager {
	return func(ctx context.Context, t *Trial, rules string) (stage, error) {
		c, err := t.threeNodes(ctx, bus, rules)
		if err != nil {
			return stage{}, err
		}
		return stage{Cluster: c, down: 1, strike: c.Nodes[2].Freeze, heal: c.Nodes[2].Thaw}, nil
	}
}
