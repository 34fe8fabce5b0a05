package rulefiles

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"extauthz/internal/rules"
)

// A folder is a temporary directory to arrange rule files in.
type folder struct {
	t    *testing.T
	root string
}

func newFolder(t *testing.T) folder {
	root, err := realPath(t.TempDir())
	f := folder{t, root}
	f.must(err)
	return f
}

func (f folder) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f folder) path(name string) string { return filepath.Join(f.root, name) }

func (f folder) write(name, text string) {
	f.must(os.MkdirAll(filepath.Dir(f.path(name)), 0o700))
	f.must(os.WriteFile(f.path(name), []byte(text), 0o600))
}

func (f folder) rename(from, to string) { f.must(os.Rename(f.path(from), f.path(to))) }

// link makes or replaces a symbolic link in one step.
func (f folder) link(name, target string) {
	f.must(os.Symlink(target, f.path(".link")))
	f.rename(".link", name)
}

// mount publishes rules/a.yaml as the kubelet does a ConfigMap.
func (f folder) mount(stamp, text string) {
	old, _ := filepath.EvalSymlinks(f.path("rules/..data"))
	f.write("rules/"+stamp+"/a.yaml", text)
	f.link("rules/..data", stamp)
	if old == "" {
		f.link("rules/a.yaml", "..data/a.yaml")
	}
	f.must(os.RemoveAll(old))
}

// outcome lists the domains of a set, or else the problems.
func (f folder) outcome(set *rules.Set, problems rules.Problems) string {
	if set == nil {
		return strings.ReplaceAll(fmt.Sprint(problems), f.root+"/", "")
	}
	var names []string
	for _, domain := range set.Domains() {
		names = append(names, domain.Name)
	}
	return strings.Join(names, " ")
}

func (f folder) expectLoad(want string, names ...string) {
	f.t.Helper()
	var paths []string
	for _, name := range names {
		paths = append(paths, f.path(name))
	}
	if got := f.outcome(Load(paths)); got != want {
		f.t.Errorf("loading %q gives %q, want %q", names, got, want)
	}
}

// domain returns a file that would be an error to read twice.
func domain(name string) string { return "descriptors: [{key: k}]\ndomain: " + name + "\n" }

func TestLoadReadsEachFileOnceInOrder(t *testing.T) {
	f := newFolder(t)
	f.mount("..2027_01_01", domain("a"))
	f.write("rules/c", domain("c"))
	f.write("rules/..data/nested/deep/b.yml", domain("b"))
	f.link("rules/b", "..data/nested")
	f.link("rules/loop", ".")
	f.link("rules/same.yaml", "c")
	for _, leftover := range []string{".a.yaml.swp", "a.yaml~", "#a.yaml#", ".git/config"} {
		f.write("rules/"+leftover, "not: [rules")
	}
	f.expectLoad("a b c", "rules")
	f.expectLoad("c a b", "rules/c", "rules", "rules/b")
}

func TestLoadReportsEveryPath(t *testing.T) {
	f := newFolder(t)
	f.write("empty/sub/.keep", "")
	f.write("rules/a.yaml", domain("a"))
	f.write("rules/b.yaml", domain("a"))
	f.link("rules/dangling", "nowhere")
	f.must(syscall.Mkfifo(f.path("pipe"), 0o600))

	f.expectLoad("[empty: the directory holds no rule files]", "rules/a.yaml", "empty")
	f.expectLoad("[pipe: cannot read: not a regular file or a directory]", "pipe")
	f.expectLoad("[rules/dangling: cannot read: no such file or directory "+
		`rules/b.yaml:1:15: duplicate descriptor "k", first at rules/a.yaml:1: merge the two (rate_limit takes a list)]`, "rules")
}

func TestLoadRefusesLargeFilesUnread(t *testing.T) {
	f := newFolder(t)
	f.write("huge.yaml", "")
	f.must(os.Truncate(f.path("huge.yaml"), rules.MaxBytes+1))
	f.expectLoad("[huge.yaml: rule files pass the limit of 64 MiB in all]", "huge.yaml")
	if files, _ := list([]string{f.root}).read(); len(files) > 0 {
		t.Error("the file was read")
	}
}
