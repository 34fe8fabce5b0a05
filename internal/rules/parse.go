package rules

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"hash"
	"slices"

	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/types/known/structpb"
)

const (
	// MaxBytes bounds the size of all rule files together.
	MaxBytes = 64 << 20

	maxRules  = 1_000_000
	maxLevels = 64
	// maxProblems bounds the errors reported, and the warnings apart from them.
	maxProblems = 1000
)

// File is the content of a rule file, or of a Kubernetes manifest with rule files
// in ConfigMaps. Its name appears only in messages.
type File struct {
	Name string
	Data []byte
}

// Checksum tells without parsing whether files have changed. Unlike a version, it
// depends on every byte.
type Checksum [sha256.Size]byte

// ChecksumOf leaves out the files' names.
func ChecksumOf(files []File) Checksum {
	digest := sha256.New()
	for _, file := range files {
		addText(digest, file.Data)
	}
	return Checksum(digest.Sum(nil))
}

func addText(digest hash.Hash, text []byte) {
	digest.Write(binary.BigEndian.AppendUint64(nil, uint64(len(text))))
	digest.Write(text)
}

// Parse reads rule files and reports all their problems together. The set is
// nil if any is an error. Where wildcards overlap, the earlier file wins.
func Parse(files []File) (*Set, Problems) {
	size := 0
	for _, file := range files {
		if size += len(file.Data); size > MaxBytes {
			return nil, Problems{TooLarge(file.Name)}
		}
	}

	p := &parser{
		schema:   newSchema(),
		set:      &Set{byName: map[string]*Domain{}},
		digest:   sha256.New(),
		loads:    map[string]*loadEntry{},
		costs:    map[costUse]place{},
		regexes:  map[string]*expression{},
		reported: map[Problem]bool{},
	}
	order := map[string]int{}
	for i, file := range files {
		if order[file.Name] = cmp.Or(order[file.Name], i+1); !p.stopped {
			p.readFile(file)
		}
	}
	if len(files) > 0 && !p.hasRules && p.errors == 0 {
		p.errorf(position(1, 1), `the manifests hold no rules: want a ConfigMap with a rule file under "data"`)
	}
	if !p.unread && !p.stopped {
		p.link()
	}
	slices.SortStableFunc(p.problems, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(order[a.File], order[b.File]), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Column, b.Column))
	})
	if p.problems.HasErrors() {
		return nil, p.problems
	}
	p.set.version, p.set.input = hex.EncodeToString(p.digest.Sum(nil)[:6]), ChecksumOf(files)
	return p.set, p.problems
}

// link joins what files may say in any order.
func (p *parser) link() {
	p.checkLoadNames()
	p.linkSources()
	for _, domain := range p.set.domains {
		p.linkGroups(domain)
	}
	for _, list := range p.overrides {
		p.linkOverrides(list)
	}
	// After an error, what seems to be missing may not have been understood.
	if p.errors == 0 {
		p.lint()
	}
}

// TooLarge is the problem of the file that takes the rules past MaxBytes.
func TooLarge(file string) Problem {
	return Problem{File: file, Message: fmt.Sprintf("rule files pass the limit of %d MiB in all", MaxBytes>>20)}
}

// A parser carries on after a mistake, to find the others. Only passing an
// input limit stops it.
type parser struct {
	schema   *schema
	set      *Set
	digest   hash.Hash
	expanded int  // size of the documents so far, aliases expanded
	hasRules bool // some document is no Kubernetes resource

	loads     map[string]*loadEntry
	loadOrder []*loadEntry
	groups    map[groupName]*group
	overrides []*overrides
	costs     map[costUse]place // of the first use
	unread    bool              // a file could not be read to its end, and may declare anything

	replacements []replacement

	regexes    map[string]*expression
	regexSteps int

	file     string
	sizes    map[*yaml.Node]int              // of this file's anchored nodes
	metadata map[metadataKey]*structpb.Value // converted once, however many aliases lead there

	problems         Problems
	reported         map[Problem]bool // aliases lead to one mistake many times
	errors, warnings int
	stopped          bool
}

func (p *parser) readFile(file File) {
	p.file, p.sizes, p.metadata = file.Name, map[*yaml.Node]int{}, map[metadataKey]*structpb.Value{}
	p.readText(file.Data, nil)
}

// readText reads a file, or with an embedding, an entry of a ConfigMap.
func (p *parser) readText(data []byte, within embedding) {
	text, err := plainText(data)
	if err != nil {
		p.unread = true
		p.errorf(within.move(position(End(text))), "invalid UTF-8: save the file as UTF-8")
		return
	}
	resources, hasRules := manifest{parser: p}, false
	failure := decodeDocuments(text, func(root *yaml.Node) bool {
		switch {
		case isNull(root) || !p.withinExpansionLimit(within.move(root)):
		case within == nil && isResource(root):
			if resources.text == nil {
				resources.text = newRuneText(text)
			}
			resources.readResource(root)
		default:
			hasRules = true
			p.readDocument(root)
		}
		return !p.stopped
	})
	switch {
	case failure != nil:
		p.unread = true
		p.errorf(within.move(failure.locate(text)), "%s", failure.explain())
		p.warnOfPasting(text[:failure.read], within)
	case hasRules:
		p.hasRules = true
		addText(p.digest, text)
	case resources.text == nil:
		p.errorf(within.move(position(1, 1)), `the file is empty: want a "domain" and its "descriptors"`)
	}
}

func position(line, column int) *yaml.Node { return &yaml.Node{Line: line, Column: column} }

func (p *parser) errorf(at *yaml.Node, format string, args ...any) {
	if p.report(at, false, fmt.Sprintf(format, args...)) {
		if p.errors++; p.errors == maxProblems {
			p.stopf(at, "stopped after %d errors", maxProblems)
		}
	}
}

func (p *parser) warnf(at *yaml.Node, format string, args ...any) {
	if p.warnings < maxProblems && p.report(at, true, fmt.Sprintf(format, args...)) {
		if p.warnings++; p.warnings == maxProblems {
			p.report(at, true, fmt.Sprintf("warnings past the first %d are left out", maxProblems))
		}
	}
}

// stopf reports the last error.
func (p *parser) stopf(at *yaml.Node, format string, args ...any) {
	p.report(at, false, fmt.Sprintf(format, args...))
	p.stopped = true
}

// report records a problem, and says whether it is a new one.
func (p *parser) report(at *yaml.Node, warning bool, message string) bool {
	problem := Problem{File: p.file, Line: at.Line, Column: at.Column, Warning: warning, Message: message}
	if p.stopped || p.reported[problem] {
		return false
	}
	p.reported[problem] = true
	p.problems = append(p.problems, problem)
	return true
}
