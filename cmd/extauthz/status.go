package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"extauthz/internal/admin"
)

const statusTimeout, maxStatusBytes = 10 * time.Second, 16 << 20

type statusCmd struct {
	Admin          string `default:"127.0.0.1:6070" placeholder:"ADDR" help:"The admin address of any node. Default: ${default}."`
	AdminTokenFile string `placeholder:"FILE" help:"Holds the admin token, which a node on another host needs."`
	Reveal         bool   `help:"Show callers' values, not their digests."`
	JSON           bool   `name:"json" help:"Print the overview as JSON."`
}

// Run prints the cluster as one of its nodes sees it.
func (c *statusCmd) Run(env *environment) error {
	overview, err := c.fetch(env.ctx)
	if err != nil {
		return err
	}
	if c.JSON {
		return printJSON(env.stdout, overview)
	}
	return printStatus(env.stdout, overview)
}

func (c *statusCmd) fetch(ctx context.Context) (overview admin.Overview, _ error) {
	token, err := admin.ReadTokenText(c.AdminTokenFile)
	if err != nil {
		return overview, fmt.Errorf("--admin-token-file: %w", err)
	}
	base := strings.TrimSuffix(c.Admin, "/")
	if strings.HasPrefix(base, ":") {
		base = "127.0.0.1" + base
	}
	if !strings.Contains(base, "://") {
		base = "http://" + base
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprintf("%s/api/v1/status?reveal=%t", base, c.Reveal), nil)
	if err != nil {
		return overview, fmt.Errorf("--admin %q: want HOST:PORT", c.Admin)
	}
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	// No proxy variable may send the token elsewhere.
	client := http.Client{Timeout: statusTimeout, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Do(request)
	if err != nil {
		return overview, fmt.Errorf("no node answers at --admin %s: %w", c.Admin, err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		reason, _ := io.ReadAll(io.LimitReader(response.Body, 200)) // The status is reason enough.
		hint := map[int]string{http.StatusUnauthorized: "give its token with --admin-token-file", http.StatusNotFound: "is that the admin port?"}
		return overview, fmt.Errorf("--admin %s answers %d: %s", c.Admin, response.StatusCode,
			cmp.Or(hint[response.StatusCode], inert(strings.TrimSpace(string(reason)))))
	}
	if json.NewDecoder(io.LimitReader(response.Body, maxStatusBytes)).Decode(&overview) != nil || len(overview.Nodes) == 0 {
		return overview, fmt.Errorf("--admin %s gives no overview: is that a node's admin port?", c.Admin)
	}
	return overview, nil
}
