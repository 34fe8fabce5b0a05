package rules

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"sort"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

var newline = []byte("\n")

// plainText returns UTF-8 with Unix line ends, so that neither positions nor
// the version depend on how a file was saved. With an error it returns the text
// up to the fault.
func plainText(data []byte) ([]byte, error) {
	text, _, err := transform.Bytes(transform.Chain(unicode.BOMOverride(transform.Nop), encoding.UTF8Validator), data)
	return bytes.ReplaceAll(bytes.ReplaceAll(text, []byte("\r\n"), newline), []byte("\r"), newline), err
}

// A syntaxError is a complaint of the YAML library.
type syntaxError struct {
	message string
	read    int // bytes that the library had taken by then
}

// decodeDocuments yields the root of each document until yield returns false.
func decodeDocuments(text []byte, yield func(root *yaml.Node) bool) *syntaxError {
	reader := bytes.NewReader(text)
	decoder := yaml.NewDecoder(reader)
	for {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return &syntaxError{message: err.Error(), read: len(text) - reader.Len()}
		case !yield(document.Content[0]):
			return nil
		}
	}
}

// lookahead is more than the library reads beyond a mistake that it can see at once.
const lookahead = 2048

var libraryPrefix = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)

// locate finds the line at fault. The library names no line for some mistakes,
// and for bad indentation names the start of the enclosing block, which may be
// far away. So look for the first line after which it makes the same complaint.
func (e *syntaxError) locate(text []byte) *yaml.Node {
	start := bytes.LastIndex(text[:max(0, e.read-lookahead)], newline) + 1
	ends := []int{start}
	for line := range bytes.Lines(text[start:e.read]) {
		ends = append(ends, ends[len(ends)-1]+len(line))
	}
	i := sort.Search(len(ends)-1, func(i int) bool {
		other := decodeDocuments(text[:ends[i]], func(*yaml.Node) bool { return true })
		return other != nil && other.message == e.message
	})
	if i == 0 {
		// It began earlier, like a quote left open, and those the library places well.
		return position(e.libraryLine(), 1)
	}
	line := text[ends[i-1]:ends[i]]
	indent := len(line) - len(bytes.TrimLeft(line, " "))
	return position(bytes.Count(text[:ends[i-1]], newline)+1, indent+1)
}

func (e *syntaxError) libraryLine() int {
	if match := libraryPrefix.FindStringSubmatch(e.message); match != nil {
		if line, err := strconv.Atoi(match[1]); err == nil {
			return line
		}
	}
	return 1
}

var syntaxFixes = []struct{ symptom, fix string }{
	{"control characters", "save the file as UTF-8 text"},
	{"tab character", "indent with spaces"},
	{"cannot start any token", "indent with spaces, and quote a value that starts with @, % or `"},
	{"unknown anchor", "define it earlier in the file, or quote a value that starts with *"},
	{"alphabetic or numeric", "quote a value that starts with * or &"},
	{"unexpected end of stream", "close the quote"},
	{"expected ',' or", "close the bracket, or quote a value that holds one"},
	{"mapping values", `check the indentation and the colon of the key before, or quote a value that holds ": "`},
	{"expected ':'", "put a colon and a space after the key"},
	{"expected key", "check the indentation"},
	{"'-' indicator", "check the indentation"},
}

func (e *syntaxError) explain() string {
	message := "invalid YAML: " + libraryPrefix.ReplaceAllString(e.message, "")
	for _, known := range syntaxFixes {
		if strings.Contains(message, known.symptom) {
			return message + ": " + known.fix
		}
	}
	return message
}

var pasteMarks = []struct {
	pattern *regexp.Regexp // its group is the culprit
	message string
}{
	{regexp.MustCompile(`(?m)(?:^[ -]*|\w:)(\x{a0})`), "this is a no-break space: type a plain one"},
	{regexp.MustCompile("(?m)^(```)"), "this is a Markdown fence: remove it"},
}

// warnOfPasting points to likely causes of a syntax error in text that was
// copied from a web page. They may lie lines before it, and be invisible.
func (p *parser) warnOfPasting(text []byte, within embedding) {
	for _, mark := range pasteMarks {
		if match := mark.pattern.FindSubmatchIndex(text); match != nil {
			p.warnf(within.move(position(End(text[:match[2]]))), "%s", mark.message)
		}
	}
}
