package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Markdown drops the cells that a row has too many of.
func TestTheManualsRowsFitTheirTables(t *testing.T) {
	pages, err := filepath.Glob("../../docs/*.md")
	if err != nil || len(pages) == 0 {
		t.Fatalf("found no pages: %v", err)
	}
	for _, page := range append(pages, "../../README.md") {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		want := 0
		for i, line := range strings.Split(string(text), "\n") {
			switch cells := strings.Count(line, "|") - strings.Count(line, `\|`) - 1; {
			case !strings.HasPrefix(line, "|"):
				want = 0
			case want == 0:
				want = cells
			case cells != want:
				t.Errorf("%s:%d: %d cells, want %d", page, i+1, cells, want)
			}
		}
	}
}
