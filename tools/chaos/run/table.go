package main

import (
	"fmt"
	"runtime"
	"strings"

	"extauthz/tools/chaos"
)

var cell = strings.NewReplacer("|", `\|`)

func table(cases []chaos.Case, results []chaos.Result) string {
	var b strings.Builder
	b.WriteString("| Case | Fault | Measured | Marks |\n| --- | --- | --- | --- |\n")
	for i, r := range results {
		verdict := "met"
		if len(r.Misses) > 0 {
			first, _, _ := strings.Cut(r.Misses[0], "\n")
			verdict = "**MISS**: " + first
		}
		if r.Tries > 1 {
			verdict += fmt.Sprintf(" (try %d)", r.Tries)
		}
		fmt.Fprintf(&b, "| `%s` | %s | %s | %s |\n", cases[i].Name,
			cell.Replace(cases[i].Title), cell.Replace(strings.Join(r.Figures, "; ")), cell.Replace(verdict))
	}
	fmt.Fprintf(&b, `
The client and all servers share %d cores (%s/%s). A call fails if it gets an error, or no answer within %v.
A case is tried again only if a control node, which no fault touches, was held up within 0.25 s of each miss.
`, runtime.NumCPU(), runtime.GOOS, runtime.GOARCH, chaos.Deadline)
	return b.String()
}
