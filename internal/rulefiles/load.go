// Package rulefiles finds rule files on disk, loads them and watches them.
package rulefiles

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"extauthz/internal/rules"
)

// Load reads the given files and directories, in that order, and each
// directory recursively by name. The set is nil if any problem is an error.
func Load(paths []string) (*rules.Set, rules.Problems) {
	return parse(list(paths).read())
}

// parse checks what could be read even if something else could not.
func parse(files []rules.File, unread rules.Problems) (*rules.Set, rules.Problems) {
	set, problems := rules.Parse(files)
	if len(unread) > 0 {
		return nil, slices.Concat(unread, problems)
	}
	return set, problems
}

// A listing is what the paths led to at one moment.
type listing struct {
	files    []listedFile
	problems rules.Problems
	dirs     []string // a change to the listing shows in one of these

	hasRules map[string]bool // by real path, so that links lead nowhere twice
}

type listedFile struct {
	name string // as the user knows it
	real string // absolute, without links
	info fs.FileInfo
}

func list(paths []string) *listing {
	l := &listing{hasRules: map[string]bool{}}
	for _, path := range paths {
		// The path itself may be replaced, which shows in its parent.
		if parent, err := realPath(filepath.Dir(filepath.Clean(path))); err == nil {
			l.dirs = append(l.dirs, parent)
		}
		if !l.add(path) {
			l.problems = append(l.problems, rules.Problem{File: path, Message: "the directory holds no rule files"})
		}
	}
	slices.Sort(l.dirs)
	l.dirs = slices.Compact(l.dirs)
	return l
}

// add lists a path, and reports whether it led to a file or a problem.
func (l *listing) add(name string) bool {
	file, err := inspect(name)
	if err != nil {
		l.problems = append(l.problems, unreadable(name, err))
		return true
	}
	if found, seen := l.hasRules[file.real]; seen {
		return found
	}
	if file.info.IsDir() {
		l.hasRules[file.real] = false
		l.hasRules[file.real] = l.addDir(file)
	} else {
		l.hasRules[file.real] = true
		l.files = append(l.files, file)
		l.dirs = append(l.dirs, filepath.Dir(file.real))
	}
	return l.hasRules[file.real]
}

func (l *listing) addDir(dir listedFile) (found bool) {
	l.dirs = append(l.dirs, dir.real)
	entries, err := os.ReadDir(dir.real)
	if err != nil {
		l.problems = append(l.problems, unreadable(dir.name, err))
		return true
	}
	for _, entry := range entries {
		if !ignored(entry.Name()) && l.add(filepath.Join(dir.name, entry.Name())) {
			found = true
		}
	}
	return found
}

// ignored names are editors' leftovers and hidden files, among them the copies
// that a ConfigMap mount keeps behind its visible links.
func ignored(name string) bool {
	return strings.HasPrefix(name, ".") || strings.HasSuffix(name, "~") ||
		strings.HasPrefix(name, "#") && strings.HasSuffix(name, "#")
}

func inspect(name string) (listedFile, error) {
	info, err := os.Stat(name)
	if err != nil {
		return listedFile{}, err
	}
	if !info.IsDir() && !info.Mode().IsRegular() {
		// Reading a pipe or a device might never end.
		return listedFile{}, errors.New("not a regular file or a directory")
	}
	path, err := realPath(name)
	return listedFile{name: name, real: path, info: info}, err
}

func realPath(name string) (string, error) {
	absolute, err := filepath.Abs(name)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(absolute)
}

func unreadable(name string, err error) rules.Problem {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return rules.Problem{File: name, Message: "cannot read: " + err.Error()}
}

// read returns the files' content, and every problem of finding and reading them.
func (l *listing) read() ([]rules.File, rules.Problems) {
	problems := slices.Clone(l.problems)
	var size int64
	for _, file := range l.files {
		if size += file.info.Size(); size > rules.MaxBytes {
			return nil, append(problems, rules.TooLarge(file.name))
		}
	}

	var files []rules.File
	room := rules.MaxBytes
	for _, file := range l.files {
		// A file may have grown since. One byte too many makes Parse refuse it.
		data, err := readAtMost(file.real, room+1)
		if err != nil {
			problems = append(problems, unreadable(file.name, err))
			continue
		}
		files = append(files, rules.File{Name: file.name, Data: data})
		room -= len(data)
	}
	return files, problems
}

func readAtMost(path string, size int) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(file, int64(size)))
	return data, errors.Join(err, file.Close())
}

// same reports whether nothing has changed between two listings, as far as
// shows without reading the files.
func (l *listing) same(other *listing) bool {
	return slices.Equal(l.problems, other.problems) && slices.EqualFunc(l.files, other.files, func(a, b listedFile) bool {
		return a.name == b.name && a.real == b.real && os.SameFile(a.info, b.info) &&
			a.info.Size() == b.info.Size() && a.info.Mode() == b.info.Mode() && a.info.ModTime().Equal(b.info.ModTime())
	})
}
