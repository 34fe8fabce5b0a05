package main

import (
	"fmt"
	"io"
	"strings"

	"extauthz/internal/explain"
	"extauthz/internal/rulefiles"
	"extauthz/internal/rules"
)

type explainCmd struct {
	Rules   []string `env:"-" required:"" placeholder:"PATH" help:"A rule file or directory; repeatable."`
	Call    []string `arg:"" optional:"" sep:"none" name:"descriptor" help:"The domain, unless only one could be meant, and then descriptors as k=v[,k=v]..."`
	Request string   `env:"-" placeholder:"'GET /path'" help:"Explain an HTTP request in place of descriptors."`
	Header  []string `env:"-" short:"H" sep:"none" placeholder:"'NAME: VALUE'" help:"A header of the request; repeatable."`
	Peer    string   `env:"-" placeholder:"ADDRESS" help:"The IP address that the request comes from."`
	Claim   []string `env:"-" sep:"none" placeholder:"NAME=VALUE" help:"A claim of the request's verified token; repeatable."`
	JSON    bool     `env:"-" help:"Report as JSON."`
}

// Run says which rules a call meets.
func (c *explainCmd) Run(env *environment) error {
	set, err := loadRules(env, c.Rules)
	if err != nil {
		return err
	}
	query := explain.Query{Descriptors: c.Call, Request: c.Request, Headers: c.Header, Peer: c.Peer, Claims: c.Claim}
	if len(c.Call) > 0 && (!strings.Contains(c.Call[0], "=") || set.Domain(c.Call[0]) != nil) {
		query.Domain, query.Descriptors = c.Call[0], c.Call[1:]
	}
	report, err := explain.Explain(set, query)
	if err != nil {
		return usageError{err}
	}
	if c.JSON {
		return printJSON(env.stdout, report)
	}
	var text strings.Builder
	for _, result := range report.Results {
		fmt.Fprintf(&text, "%s: %s\n", report.Domain, result.Descriptor)
		if result.Rule != "" {
			fmt.Fprintf(&text, "  rule      %s (%s)\n", result.Rule, result.Place)
		}
		for _, limit := range result.Limits {
			fmt.Fprintf(&text, "  limit     %s\n", limit)
		}
		if result.Reason != "" {
			fmt.Fprintf(&text, "  no limit  %s\n", result.Reason)
		}
	}
	for _, note := range report.Notes {
		fmt.Fprintf(&text, "note: %s\n", note)
	}
	_, err = io.WriteString(env.stdout, text.String())
	return err
}

// loadRules prints the rules' problems, and fails if any is an error.
func loadRules(env *environment, paths []string) (*rules.Set, error) {
	set, problems := rulefiles.Load(paths)
	for _, problem := range problems {
		fmt.Fprintln(env.stderr, problem)
	}
	if set == nil {
		return nil, errReported
	}
	return set, nil
}
