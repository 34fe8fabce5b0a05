package main

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"

	"extauthz/internal/adaptive"
	"extauthz/internal/admin"
	"extauthz/internal/rules"
)

// statusRows bounds the lists that only --json gives in full.
const statusRows = 10

// A statusPrinter writes tables, whose cells are all made inert.
type statusPrinter struct{ *tabwriter.Writer }

func (p statusPrinter) row(cells ...string) {
	for i, cell := range cells {
		cells[i] = inert(cell)
	}
	fmt.Fprintln(p, strings.Join(cells, "\t"))
}

// table prints nothing if it has no rows.
func table[T any](p statusPrinter, heading string, rows []T, print func(T)) {
	if len(rows) > 0 {
		p.row()
		p.row(strings.Split(heading, "|")...)
	}
	for _, row := range rows {
		print(row)
	}
}

func printStatus(w io.Writer, o admin.Overview) error {
	p := statusPrinter{tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)}
	p.row(fmt.Sprintf("Cluster %s at %s, as node %s sees it", o.Cluster, o.Time.Format(time.RFC3339), o.Nodes[0].ID))
	table(p, "NODE|STATE|VERSION|RULES|LAG|SKEW|KEYS|MEMORY|ALLOWED/S|REFUSED/S", o.Nodes, func(n admin.NodeView) {
		p.row(n.ID, n.State, n.Version, n.RulesVersion, shortDuration(n.LagSeconds), shortDuration(n.SkewSeconds), humanize.Comma(n.Keys),
			humanize.IBytes(uint64(n.Bytes))+" of "+humanize.IBytes(uint64(n.MaxBytes)), perSecond(n.Allowed), perSecond(n.Refused))
	})
	table(p, "LOAD|STATE|FACTOR LOW/NORMAL/HIGH|OFFERED/S|ADMITTED/S|LEADER|SIGNALS", o.Loads, func(l adaptive.Status) {
		var signals []string
		for _, s := range l.Signals {
			signals = append(signals, fmt.Sprintf("%s %s of %s (%s)", s.Name, humanize.FtoaWithDigits(s.Value, 3), humanize.Ftoa(s.Target), s.Health))
		}
		p.row(l.Load, string(l.State), fmt.Sprintf("%.2f/%.2f/%.2f", l.Factors[rules.Low], l.Factors[rules.Normal], l.Factors[rules.High]),
			perSecond(l.Offered), perSecond(l.Admitted), l.Leader.String(), strings.Join(signals, ", "))
	})
	for _, l := range o.Loads {
		if l.State == adaptive.Floored {
			p.row(fmt.Sprintf("Floors hold %s over target: lower the floors of its limits, or add capacity.", l.Load))
		}
	}
	table(p, "REFUSALS|LAST|DOMAIN|RULE|CLIENT|ID", o.Refused[:min(len(o.Refused), statusRows)], func(c admin.ClientView) {
		client := "(seen only by other nodes)"
		if len(c.Entries) > 0 {
			client = entriesText(c.Entries)
		}
		p.row(strconv.FormatUint(c.Refusals, 10), max(o.Time.Sub(c.Last), 0).Round(time.Second).String()+" ago", c.Domain, c.Rule, client, c.ID)
	})
	table(p, "UNMATCHED|DOMAIN|DESCRIPTOR|REASON", o.Unmatched[:min(len(o.Unmatched), statusRows)], func(u admin.UnmatchedView) {
		p.row(strconv.FormatUint(u.Count, 10), u.Domain, entriesText(u.Entries), u.Reason)
	})
	table(p, "FAULTS", o.Faults, func(fault string) { p.row("- " + fault) })
	if len(o.Faults) == 0 {
		p.row()
		p.row("No faults.")
	}
	return p.Flush()
}

func entriesText(entries []admin.EntryView) string {
	levels := make([]string, len(entries))
	for i, entry := range entries {
		if levels[i] = entry.Key; entry.Value != "" || !entry.Masked {
			levels[i] += "=" + entry.Value
		}
	}
	return strings.Join(levels, ", ")
}

func shortDuration(seconds float64) string {
	return time.Duration(seconds * float64(time.Second)).Round(100 * time.Microsecond).String()
}

func perSecond(rate float64) string { return humanize.CommafWithDigits(rate, 1) }

// inert quotes text that could steer a terminal. A node sends none, but --admin may not be a node.
func inert(text string) string {
	if text != strings.ToValidUTF8(text, "") || strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}
