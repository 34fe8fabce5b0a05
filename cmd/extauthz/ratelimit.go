package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/alecthomas/kong"
)

const clusterAdvice = "Set EXTAUTHZ_NATS=nats://HOST:4222 to share counts over an existing NATS, or " +
	"EXTAUTHZ_PEER_LISTEN=:6222, EXTAUTHZ_JOIN=HEADLESS-SERVICE:6222 and EXTAUTHZ_SECRET_FILE=FILE to share them directly"

// standsIn reports whether the process was started as envoyproxy/ratelimit is.
func standsIn(argv []string) bool {
	return len(argv) == 1 && filepath.Base(argv[0]) == "ratelimit"
}

// runStandIn serves by envoyproxy/ratelimit's variables, and returns the exit code.
func runStandIn(env *environment) int {
	c, ignored, err := standIn()
	if err != nil {
		fmt.Fprintln(env.stderr, "ratelimit: error:", err)
		return exitUsage
	}
	if len(ignored) > 0 {
		c.logger(env.stderr).Warn("ignoring variables of envoyproxy/ratelimit; see docs/migration.md", "variables", ignored)
	}
	if err := c.Run(env); err != nil {
		if !errors.Is(err, errReported) {
			fmt.Fprintln(env.stderr, "ratelimit: error:", err)
		}
		return exitFailure
	}
	return 0
}

// standIn returns the serve command that the variables ask for, and those that play no part in it.
func standIn() (c *serveCmd, ignored []string, err error) {
	v := &legacyVariables{read: map[string]bool{}}
	flags := v.flags()
	if v.err != nil {
		return nil, nil, v.err
	}
	c = &serveCmd{}
	if _, err := kong.Must(c, kong.DefaultEnvars("EXTAUTHZ")).Parse(flags); err != nil {
		return nil, nil, err
	}
	for _, store := range []string{"REDIS_URL", "REDIS_PERSECOND_URL", "MEMCACHE_HOST_PORT", "MEMCACHE_SRV"} {
		if os.Getenv(store) != "" && !c.Cluster.options(nil).Enabled() {
			return nil, nil, fmt.Errorf("%[1]s is set, but extauthz does not use that store and has no cluster, "+
				"so each replica would count alone. %[2]s. For a single replica, unset %[1]s", store, clusterAdvice)
		}
	}
	return c, v.ignored(), nil
}
