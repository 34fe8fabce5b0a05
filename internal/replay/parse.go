package replay

import (
	"encoding/binary"
	"errors"
	"math"
	"strconv"
	"strings"
	"time"

	"extauthz/internal/meter"
	"extauthz/internal/source"
	"extauthz/internal/spelling"
)

// These quote nothing of a line, which may hold a credential.
var (
	errFormat   = errors.New("it is neither Envoy's default format, Istio's, nor a JSON object")
	errJSON     = errors.New("its JSON is malformed or cut short")
	errNoTime   = errors.New("it has no start_time or timestamp")
	errTime     = errors.New("its time is not like 2027-01-31T09:30:00.000Z, or a Unix time")
	errDuration = errors.New("its duration is not a number of milliseconds")
	errNotHTTP  = errors.New("it is a TCP connection")
)

// A request is what the rules need of a line.
type request struct {
	start meter.Time
	// duration is negative if the line has none.
	duration time.Duration
	line     int
	// values has, for each input's slot, a length and the value. Packed, a window of
	// requests neither pins their lines nor keeps the collector busy.
	values string
	json   bool
	// forwarded is set if the peer's address came from X-Forwarded-For.
	forwarded bool
}

// lacking is the length of a value whose field the line does not have.
const lacking = math.MaxUint32

// A cell is a slot's value in the line in hand.
type cell struct {
	value   string
	rank    int
	present bool
}

type parser struct {
	layout
	text textTargets
	// fields holds the last JSON line's fields, which the next nearly always repeats.
	fields []field
	cells  []cell
	packed []byte
}

func newParser(l layout) *parser {
	return &parser{layout: l, text: newTextTargets(l), cells: make([]cell, len(l.slots))}
}

func (p *parser) set(targets []target, value string) {
	if value == "-" {
		value = ""
	}
	for _, t := range targets {
		if c := &p.cells[t.slot]; c.value == "" || value != "" && t.rank < c.rank {
			*c = cell{value, t.rank, true}
		}
	}
}

func (p *parser) parse(line string) (r request, err error) {
	clear(p.cells)
	if r.json = strings.HasPrefix(line, "{"); r.json {
		err = p.parseJSON(line)
	} else {
		err = p.parseText(line)
	}
	if err != nil {
		return r, err
	}
	if r.start, err = parseTime(p.cells[startSlot].value); err != nil {
		return r, err
	}
	if r.duration, err = parseDuration(p.cells[durationSlot].value); err != nil {
		return r, err
	}
	if method := p.cells[methodSlot]; method.present && method.value == "" {
		return r, errNotHTTP
	}
	p.packed = p.packed[:0]
	for i := firstInput; i < len(p.cells); i++ {
		c, s := p.cells[i], &p.slots[i]
		if s.part == source.Peer {
			if list := p.cells[forwardedSlot].value; c.value == "" && list != "" {
				c.value, r.forwarded = spelling.Trim(list[strings.LastIndexByte(list, ',')+1:]), true
			}
			c.value = withoutPort(c.value)
		}
		size := uint32(len(c.value))
		if size == 0 && (!c.present || s.part != "") {
			size = lacking
		}
		s.logged = s.logged || r.json && c.present && s.part == ""
		p.packed = append(binary.LittleEndian.AppendUint32(p.packed, size), c.value...)
	}
	r.values = string(p.packed)
	return r, nil
}

// unpack fills cells with a request's values.
func (l *layout) unpack(r *request, cells []cell) {
	rest := r.values
	for i := firstInput; i < len(cells); i++ {
		size := binary.LittleEndian.Uint32([]byte(rest[:4]))
		if rest = rest[4:]; size == lacking {
			cells[i] = cell{present: r.json && l.slots[i].logged}
		} else {
			cells[i], rest = cell{value: rest[:size], present: true}, rest[size:]
		}
	}
}

func withoutPort(address string) string {
	if inner, ok := strings.CutPrefix(address, "["); ok {
		address, _, _ = strings.Cut(inner, "]")
	} else if host, port, _ := strings.Cut(address, ":"); !strings.Contains(port, ":") {
		return host
	}
	return address
}

// timeLayouts are those of START_TIME's usual formats. One without a zone is UTC.
var timeLayouts = []string{time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05", "2006-01-02 15:04:05Z07:00", time.DateTime}

func parseTime(text string) (meter.Time, error) {
	if text == "" {
		return 0, errNoTime
	}
	if strings.Contains(text, ":") {
		if last := text[len(text)-1]; last != 'Z' {
			text = strings.ToUpper(text)
		}
		for _, layout := range timeLayouts {
			if t, err := time.Parse(layout, text); err == nil && t.Unix() > 0 && t.Unix() < latest {
				return meter.Time(t.UnixNano()), nil
			}
		}
		return 0, errTime
	}
	// Its size tells seconds from milliseconds and finer units.
	n, _ := strconv.ParseFloat(text, 64)
	for _, perSecond := range [...]float64{1, 1e3, 1e6, 1e9} {
		if seconds := n / perSecond; seconds >= 1e8 && seconds < latest {
			return meter.Time(math.Round(seconds*1e6)) * meter.Time(time.Microsecond), nil
		}
	}
	return 0, errTime
}

const (
	// latest, in Unix seconds, and longest keep a request's end within a meter.Time.
	latest  = 7e9
	longest = 365 * 24 * time.Hour
)

func parseDuration(text string) (time.Duration, error) {
	if text == "" {
		return -1, nil
	}
	if ms, err := strconv.ParseFloat(text, 64); err == nil && ms >= 0 {
		return time.Duration(min(ms*float64(time.Millisecond), float64(longest))), nil
	}
	if d, err := time.ParseDuration(text); err == nil && d >= 0 {
		return min(d, longest), nil
	}
	return 0, errDuration
}
