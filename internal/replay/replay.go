// Package replay runs an access log through the real limiter, on the log's own clock.
//
// It streams, so its memory does not grow with the log. The price is that lines are
// put in order only within a window, and that counts of clients are exact only up to a
// number of them. The report says when either bound was met.
package replay

import (
	"bufio"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"extauthz/internal/rules"
)

const (
	maxLine = 1 << 20
	// maxHeld bounds the bytes of values in the window, and again in requests in flight.
	maxHeld = 128 << 20
	// stride is the lines between looks at the context, and calls of Progress.
	stride = 4096
)

// Options configures a replay.
type Options struct {
	// Window is how many lines a request may be out of place.
	Window int
	// Top is how many clients to report.
	Top int
	// ShowSecrets reports the values of secret keys in place of their digests.
	ShowSecrets bool
	// Progress, if set, is told now and then how many lines have been read.
	Progress func(lines int)
}

var errTooLong = errors.New("it passes the limit of 1 MiB")

// Run replays a log, gzipped or not, against one of set's domains. If reading
// fails or ctx ends, it returns the report so far with the error.
func Run(ctx context.Context, set *rules.Set, domain *rules.Domain, log io.Reader, options Options) (Report, error) {
	p := newPlayer(set, domain, options)
	err := p.read(ctx, log)
	p.play(len(p.window))
	last := p.now
	p.finishUntil(math.MaxInt64)
	return p.report(last), err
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

func (p *player) read(ctx context.Context, log io.Reader) error {
	lines, err := decode(log)
	for number := 1; err == nil; number++ {
		var line []byte
		if line, err = lines.ReadSlice('\n'); errors.Is(err, bufio.ErrBufferFull) {
			for errors.Is(err, bufio.ErrBufferFull) {
				_, err = lines.ReadSlice('\n')
			}
			p.unreadable(number, errTooLong)
		} else {
			number = p.addEach(number, string(line))
		}
		if number%stride == 0 && err == nil {
			if err = ctx.Err(); p.options.Progress != nil {
				p.options.Progress(number)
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
func (p *player) addEach(number int, text string) int {
	for line := range strings.SplitSeq(strings.TrimRight(text, "\r\n"), "\r") {
		// Files that were joined have byte-order marks in the middle.
		if line = strings.TrimSpace(strings.TrimPrefix(line, "\ufeff")); line != "" {
			p.add(number, line)
		}
		number++
	}
	return number - 1
}

// add puts a line's request in the window, and plays the earlier half of a full one.
func (p *player) add(number int, line string) {
	r, err := p.parser.parse(line)
	switch {
	case errors.Is(err, errNotHTTP):
		p.totals.NotHTTP++
	case err != nil:
		p.unreadable(number, err)
	default:
		r.line = number
		p.window, p.held = append(p.window, r), p.held+len(r.values)
		if len(p.window)/2 >= p.options.Window || p.held > maxHeld {
			p.play((len(p.window) + 1) / 2)
		}
	}
}

// play decides the n requests of the window that began first.
func (p *player) play(n int) {
	slices.SortFunc(p.window, func(a, b request) int {
		if a.start != b.start {
			return cmp.Compare(a.start, b.start)
		}
		return a.line - b.line
	})
	for i := range n {
		p.held -= len(p.window[i].values)
		p.decide(&p.window[i])
	}
	p.window = slices.Delete(p.window, 0, n)
}
