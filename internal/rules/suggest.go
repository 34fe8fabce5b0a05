package rules

import (
	"fmt"
	"slices"
	"strings"
)

// suggest names the option that text was likely meant to be, or else all of them.
func suggest(text string, options []string) string {
	best := abbreviated(strings.ToLower(text), options)
	if i := Nearest(text, options); i >= 0 {
		best = options[i]
	}
	if best != "" {
		return fmt.Sprintf("did you mean %q?", best)
	}
	return wantOneOf(options)
}

// abbreviated returns the only option that text is a part of, as "min" is of "minute", or "".
func abbreviated(text string, options []string) string {
	longer := slices.DeleteFunc(slices.Clone(options), func(option string) bool { return !strings.Contains(option, text) })
	if len(text) < len("min") || len(longer) != 1 {
		return ""
	}
	return longer[0]
}

func wantOneOf(options []string) string {
	last := len(options) - 1
	if last == 0 {
		return "want " + options[0]
	}
	return "want " + strings.Join(options[:last], ", ") + " or " + options[last]
}

// editDistance counts the bytes to insert, remove or change to turn a into b.
func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
