package source

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"extauthz/internal/rules"
	"extauthz/internal/spelling"
)

// fewValues is as many as are quicker to scan than to hash.
const fewValues = 8

// collect returns a source's distinct values in normal form, or one that is empty.
// It stops once there are more than maxValues.
func (d *Deriver) collect(source *rules.Source) []string {
	first := len(d.values)
	var seen map[string]bool
	for items := itemsAt(d.raw, source.Origin); len(d.values)-first <= maxValues; {
		item, ok := items.next(&d.text)
		if !ok {
			break
		}
		if source.TrustedHops > 0 {
			item = client(item, forwardedFor.value(d.raw), source.TrustedHops)
		}
		value := source.Normalize(&d.text, item)
		few := d.values[first:min(len(d.values), first+fewValues)]
		if value == "" || slices.Contains(few, value) || seen[value] {
			continue
		}
		if len(few) == fewValues {
			if seen == nil {
				seen = map[string]bool{}
			}
			seen[value] = true
		}
		d.values = append(d.values, value)
	}
	if len(d.values) == first {
		d.values = append(d.values, "")
	}
	return d.values[first:]
}

// items walks over the values that a request has at one origin.
type items struct {
	rules.Origin
	rest string
	done bool
}

func itemsAt(raw []rules.Entry, origin rules.Origin) items {
	text := inputOf(origin).value(raw)
	if origin.Part == rules.FromQuery {
		text, _, _ = strings.Cut(text, "#")
		_, text, _ = strings.Cut(text, "?")
	}
	return items{Origin: origin, rest: text}
}

func (it *items) next(text *spelling.Arena) (item string, ok bool) {
	for !it.done {
		switch {
		case it.Part == rules.FromQuery:
			if name, value, _ := strings.Cut(it.cut("&"), "="); text.Unescape(name) == it.Name {
				return text.Unescape(value), true
			}
		case (it.Part == rules.FromHeader || it.Part == rules.FromResponseHeader) && !holdsCommas(it.Name):
			return it.cut(","), true
		default:
			it.done = true
			return it.rest, true
		}
	}
	return "", false
}

func (it *items) cut(separator string) string {
	item, rest, found := strings.Cut(it.rest, separator)
	it.rest, it.done = rest, !found
	return item
}

// holdsCommas reports whether a header's one value may have commas in it. Split,
// every browser would share the counter "like Gecko) Chrome".
func holdsCommas(header string) bool {
	switch header {
	case "user-agent", "sec-ch-ua", "sec-ch-ua-full-version-list", "referer", "cookie",
		"date", "if-modified-since", "if-unmodified-since", "if-range":
		return true
	}
	return false
}

// Cost returns the number that a raw descriptor has at an origin: the highest if it
// has several, and zero if it has none. If the input is not listed, it returns its name.
func (d *Deriver) Cost(raw []rules.Entry, origin rules.Origin) (cost uint64, missing string) {
	if in := inputOf(origin); !in.listed(raw) {
		return 0, in.String()
	}
	items := itemsAt(raw, origin)
	for item, ok := items.next(&d.text); ok; item, ok = items.next(&d.text) {
		cost = max(cost, number(item))
	}
	return cost, ""
}

// number reads as generously as a backend might, so that "+500", "5e2" and "500rows"
// are not free. It rounds up, and saturates.
func number(text string) uint64 {
	text = strings.TrimPrefix(strings.TrimSpace(text), "+")
	digits := text[:len(text)-len(strings.TrimLeft(text, "0123456789"))]
	var whole uint64
	if digits != "" {
		whole, _ = strconv.ParseUint(digits, 10, 64) // out of range gives the highest
	}
	if digits == text || digits == "" && text[0] != '.' {
		return whole
	}
	// Out of range gives infinity, and what is no number gives zero.
	f, _ := strconv.ParseFloat(text, 64)
	if f == 0 {
		n, _ := strconv.ParseUint(text, 0, 64)
		return max(whole, n)
	}
	if f >= math.MaxUint64 {
		return math.MaxUint64
	}
	return uint64(math.Ceil(f))
}
