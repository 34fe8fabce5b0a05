package replay

import (
	"bufio"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxLine = 1 << 20
	// stride is the lines between looks at the context, and calls of Progress.
	stride = 4096
	// maxExamples bounds the unreadable lines in a report.
	maxExamples = 5
)

var errTooLong = errors.New("it passes the limit of 1 MiB")

// A batch is requests in order of their starts, and the slots as they were by then.
type batch struct {
	requests []request
	slots    []slot
}

// A reader turns a log into batches.
type reader struct {
	options Options
	parser  *parser
	batches chan batch

	window []request
	// held is the bytes in window.
	held int
	// skipped has the totals of lines that are no request.
	skipped Report
}

// run closes batches after the last, which it sends even if reading fails.
func (r *reader) run(ctx context.Context, log io.Reader) error {
	defer close(r.batches)
	err := r.read(ctx, log)
	r.pass(len(r.window))
	return err
}

// decode undoes gzip and a byte-order mark.
func decode(log io.Reader) (*bufio.Reader, error) {
	buffered := bufio.NewReader(log)
	log = buffered
	if magic, _ := buffered.Peek(2); string(magic) == "\x1f\x8b" {
		var err error
		if log, err = gzip.NewReader(buffered); err != nil {
			return nil, err
		}
	}
	return bufio.NewReaderSize(transform.NewReader(log, unicode.BOMOverride(transform.Nop)), maxLine), nil
}

func (r *reader) read(ctx context.Context, log io.Reader) error {
	lines, err := decode(log)
	for number := 1; err == nil; number++ {
		var line []byte
		if line, err = lines.ReadSlice('\n'); errors.Is(err, bufio.ErrBufferFull) {
			for errors.Is(err, bufio.ErrBufferFull) {
				_, err = lines.ReadSlice('\n')
			}
			r.unreadable(number, errTooLong)
		} else {
			number = r.addEach(number, string(line))
		}
		if number%stride == 0 && err == nil {
			if err = ctx.Err(); r.options.Progress != nil {
				r.options.Progress(number)
			}
		}
		if err != nil && !errors.Is(err, io.EOF) {
			return fmt.Errorf("stopped at line %d: %w", number, err)
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// addEach adds the lines of text, which a lone CR ends too, and returns the number of the last.
func (r *reader) addEach(number int, text string) int {
	for line := range strings.SplitSeq(strings.TrimRight(text, "\r\n"), "\r") {
		// Files that were joined have byte-order marks in the middle.
		if line = strings.TrimSpace(strings.TrimPrefix(line, "\ufeff")); line != "" {
			r.add(number, line)
		}
		number++
	}
	return number - 1
}

// add puts a line's request in the window, and passes on the earlier half of a full one.
func (r *reader) add(number int, line string) {
	request, err := r.parser.parse(line)
	switch {
	case errors.Is(err, errNotHTTP):
		r.skipped.NotHTTP++
	case err != nil:
		r.unreadable(number, err)
	default:
		request.line = number
		r.window, r.held = append(r.window, request), r.held+len(request.values)
		if len(r.window)/2 >= r.options.Window || r.held > maxHeld {
			r.pass((len(r.window) + 1) / 2)
		}
	}
}

func (r *reader) unreadable(line int, err error) {
	if r.skipped.Unreadable++; r.skipped.Unreadable <= maxExamples {
		r.skipped.Examples = append(r.skipped.Examples, BadLine{line, err.Error()})
	}
}

// pass gives the n requests of the window that began first to the player.
func (r *reader) pass(n int) {
	slices.SortFunc(r.window, func(a, b request) int {
		if a.start != b.start {
			return cmp.Compare(a.start, b.start)
		}
		return a.line - b.line
	})
	for i := range n {
		r.held -= len(r.window[i].values)
	}
	r.batches <- batch{slices.Clone(r.window[:n]), slices.Clone(r.parser.slots)}
	r.window = slices.Delete(r.window, 0, n)
}
