package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/dustin/go-humanize/english"

	"extauthz/internal/gc"
	"extauthz/internal/rulefiles"
	"extauthz/internal/rules"
)

type checkCmd struct {
	Paths  []string `arg:"" name:"path" help:"Rule files, ConfigMap manifests or directories, checked together as serve would load them."`
	Strict bool     `env:"-" help:"Fail on warnings too."`
	JSON   bool     `env:"-" help:"Report as JSON."`
}

// A checkReport has a version and counts only if the rules load.
type checkReport struct {
	OK       bool           `json:"ok"`
	Version  string         `json:"version,omitempty"`
	Domains  int            `json:"domains"`
	Rules    int            `json:"rules"`
	Limits   int            `json:"limits"`
	Problems rules.Problems `json:"problems"`
}

// Run reports every problem of the rules.
func (c *checkCmd) Run(env *environment) error {
	defer gc.Seldom()()
	set, problems := rulefiles.Load(c.Paths)
	report := checkReport{
		OK:       set != nil && (!c.Strict || len(problems) == 0),
		Problems: append(rules.Problems{}, problems...), // [] in JSON, not null
	}
	if set != nil {
		report.Version, report.Domains, report.Rules = set.Version(), len(set.Domains()), len(set.Rules())
		for _, rule := range set.Rules() {
			report.Limits += len(rule.Limits)
		}
	}

	var err error
	if c.JSON {
		err = printJSON(env.stdout, report)
	} else {
		_, err = io.WriteString(env.stdout, report.String())
	}
	if err == nil && !report.OK {
		return errReported
	}
	return err
}

// String returns a line for each problem, and a verdict.
func (r checkReport) String() string {
	var text strings.Builder
	warnings := 0
	for _, problem := range r.Problems {
		fmt.Fprintln(&text, problem)
		if problem.Warning {
			warnings++
		}
	}
	count := func(n int, noun string) string { return english.Plural(n, noun, "") }
	if r.OK {
		fmt.Fprintf(&text, "ok: %s, %s, %s, version %s\n",
			count(r.Domains, "domain"), count(r.Rules, "rule"), count(r.Limits, "limit"), r.Version)
	} else {
		fmt.Fprintf(&text, "failed: %s, %s\n", count(len(r.Problems)-warnings, "error"), count(warnings, "warning"))
	}
	return text.String()
}
