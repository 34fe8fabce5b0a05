package rules

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Problem is a mistake in a rule file. Line and Column count from 1, and are 0
// where the file as a whole is at fault.
type Problem struct {
	File    string `json:"file"`
	Line    int    `json:"line"`
	Column  int    `json:"column"`
	Warning bool   `json:"warning"` // the rules load all the same
	Message string `json:"message"`
}

// String returns "file:line:column: message".
func (p Problem) String() string {
	place := quoteIfUnprintable(p.File)
	if p.Line > 0 {
		place += fmt.Sprintf(":%d:%d", p.Line, p.Column)
	}
	if p.Warning {
		place += ": warning"
	}
	return place + ": " + p.Message
}

func quoteIfUnprintable(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}

// End returns the line and column just after text.
func End(text []byte) (line, column int) {
	return bytes.Count(text, newline) + 1, utf8.RuneCount(text[bytes.LastIndex(text, newline)+1:]) + 1
}

// Problems lists mistakes in the order of their files and lines.
type Problems []Problem

// HasErrors reports whether any problem is more than a warning.
func (ps Problems) HasErrors() bool {
	return slices.ContainsFunc(ps, func(p Problem) bool { return !p.Warning })
}
