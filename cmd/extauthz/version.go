package main

import (
	"fmt"
	"runtime/debug"
)

// A release sets these with -ldflags "-X main.version=... -X main.commit=...".
var (
	version = "0.1.0-dev"
	commit  string
)

type versionCmd struct {
	JSON bool `env:"-" help:"Report as JSON."`
}

type build struct {
	Version string `json:"version"`
	Commit  string `json:"commit"`
}

// Run prints the version and commit.
func (c *versionCmd) Run(env *environment) error {
	b := thisBuild()
	if c.JSON {
		return printJSON(env.stdout, b)
	}
	_, err := fmt.Fprintf(env.stdout, "extauthz %s (commit %s)\n", b.Version, b.Commit)
	return err
}

func thisBuild() build {
	if commit != "" {
		return build{version, commit}
	}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range info.Settings {
			if setting.Key == "vcs.revision" {
				return build{version, setting.Value}
			}
		}
	}
	return build{version, "unknown"}
}
