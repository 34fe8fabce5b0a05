package main

import (
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"extauthz/internal/meter"
	"extauthz/internal/state"
	"extauthz/internal/sync"
)

// keepsState is false by default where the system picks the port, since no later
// run would have the same address.
func (c *serveCmd) keepsState() bool {
	_, port, _ := net.SplitHostPort(c.GRPC)
	return c.State != "none" && (c.State != "" || port != "0")
}

func (c *serveCmd) stateDir() (string, error) {
	if c.State != "" {
		return c.State, nil
	}
	base := os.Getenv("XDG_STATE_HOME")
	if !filepath.IsAbs(base) {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", fmt.Errorf("%w: set --state to a folder, or to none", err)
		}
		base = filepath.Join(home, ".local", "state")
	}
	address := c.GRPC
	if socket, isUnix := strings.CutPrefix(address, "unix:"); isUnix {
		socket, err := filepath.Abs(socket)
		if err != nil {
			return "", err
		}
		address = "unix:" + socket
	}
	return filepath.Join(base, "extauthz", url.PathEscape(strings.ReplaceAll(address, ":", "_"))), nil
}

func (s *server) newStore(dir func() (string, error)) *state.Store {
	return state.New(state.Options{
		Dir: dir, Table: s.limiter.Table(), Log: s.log,
		Now:     func() meter.Time { return s.node.At(time.Now()) },
		Members: func() int { return members(s.node.Stats(time.Now()).Peers) },
	})
}

// members is zero while the node has only peers that it assumed, so that the old number stays.
func members(peers []sync.Peer) int {
	assumed := len(peers)
	known := len(slices.DeleteFunc(peers, func(p sync.Peer) bool { return p.ID == 0 }))
	if known == 0 && assumed > 0 {
		return 0
	}
	return 1 + known
}

// keepState restores the counts, and then saves them until stop, which saves once more.
func (s *server) keepState(parts *errgroup.Group) (stop func()) {
	if s.store == nil {
		return func() {}
	}
	s.node.Assume(s.store.Restore())
	return start(parts, infallible(s.store.Run))
}
