// Package architecture_test holds the packages to the layering in
// docs/architecture.md.
package architecture_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// core packages do no I/O and read no clock, so that they can be simulated.
var core = []string{"sync", "limiter", "source", "spelling", "adaptive", "rules", "counter", "meter", "wire"}

// onTheClock lists the core's files that run it on a real clock.
var onTheClock = []string{"sync/node.go", "sync/wall_fault.go"}

var outsideWorld = regexp.MustCompile(`^(os|net|net/http|log.*|google.golang.org/grpc.*|github.com/(nats-io|prometheus)/.*)$`)

// layers returns the packages in the order of the manual's table.
func layers(t *testing.T) (names []string) {
	t.Helper()
	page, err := os.ReadFile("../../docs/architecture.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, row := range regexp.MustCompile("(?m)^\\| `internal/(\\w+)`").FindAllSubmatch(page, -1) {
		names = append(names, string(row[1]))
	}
	return names
}

func TestLayers(t *testing.T) {
	order := layers(t)
	paths, err := filepath.Glob("../*/*.go")
	if err != nil || len(paths) < len(order) {
		t.Fatalf("found %d files: %v", len(paths), err)
	}
	for _, path := range paths {
		if strings.HasSuffix(path, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0)
		if err != nil {
			t.Fatal(err)
		}
		name, pkg := strings.TrimPrefix(filepath.ToSlash(path), "../"), file.Name.Name
		if !slices.Contains(order, pkg) {
			t.Errorf("%s: the package is missing from docs/architecture.md", name)
		}
		pure := slices.Contains(core, pkg) && !slices.Contains(onTheClock, name)
		for _, spec := range file.Imports {
			imported := strings.Trim(spec.Path.Value, `"`)
			switch inner, ours := strings.CutPrefix(imported, "extauthz/internal/"); {
			case ours && inner == "sync":
				t.Errorf("%s imports internal/sync, which only cmd/extauthz may", name)
			case ours && slices.Index(order, inner) < slices.Index(order, pkg):
				t.Errorf("%s imports %s, which lies above it", name, inner)
			case pure && outsideWorld.MatchString(imported):
				t.Errorf("%s imports %s, but the core does no I/O", name, imported)
			}
		}
		if pure && readsTheClock(file) {
			t.Errorf("%s reads the clock, but the core is given the time", name)
		}
	}
}

func readsTheClock(file *ast.File) bool {
	for node := range ast.Preorder(file) {
		if selector, ok := node.(*ast.SelectorExpr); ok {
			from, ok := selector.X.(*ast.Ident)
			if ok && from.Name == "time" && slices.Contains([]string{"Now", "Since", "Until", "Sleep"}, selector.Sel.Name) {
				return true
			}
		}
	}
	return false
}
