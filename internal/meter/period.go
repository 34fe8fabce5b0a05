package meter

import (
	"strconv"
	"time"
)

const day = 24 * time.Hour

const (
	// QuotaPeriod is the shortest period of a quota.
	QuotaPeriod = day
	// MaxPeriod keeps the end of every window within the range of Time.
	MaxPeriod = 100 * 365 * day
)

// Unit is a unit of time. The numbers are those of Envoy's rate-limit replies.
type Unit uint8

// The units.
const (
	Second Unit = iota + 1
	Minute
	Hour
	Day
	Month
	Year
	Week
)

var units = [...]struct {
	name   string
	length time.Duration
}{
	Second: {"second", time.Second},
	Minute: {"minute", time.Minute},
	Hour:   {"hour", time.Hour},
	Day:    {"day", day},
	Week:   {"week", 7 * day},
	Month:  {"month", 30 * day},
	Year:   {"year", 365 * day},
}

// Units lists every unit, shortest first.
func Units() []Unit { return []Unit{Second, Minute, Hour, Day, Week, Month, Year} }

// Valid reports whether u is one of the units.
func (u Unit) Valid() bool { return u >= Second && int(u) < len(units) }

// String returns the name that rule files use.
func (u Unit) String() string {
	if !u.Valid() {
		return "unknown"
	}
	return units[u].name
}

// Period is a whole number of units. Its other methods need it to be Valid.
type Period struct {
	Count uint32
	Unit  Unit
}

// Valid reports whether p is at least one known unit and at most MaxPeriod.
func (p Period) Valid() bool {
	return p.Unit.Valid() && p.Count > 0 && time.Duration(p.Count) <= MaxPeriod/units[p.Unit].length
}

// Duration is the length of p, taking a month as 30 days and a year as 365.
func (p Period) Duration() time.Duration { return time.Duration(p.Count) * units[p.Unit].length }

// String returns "minute" or "15 minutes".
func (p Period) String() string {
	if p.Count == 1 {
		return p.Unit.String()
	}
	return strconv.FormatUint(uint64(p.Count), 10) + " " + p.Unit.String() + "s"
}

// firstMonday is where weeks are counted from: the epoch was a Thursday.
const firstMonday = Time(4 * day)

// End returns the end of the calendar period, in UTC, that holds now. Periods
// of several units are counted from 1970.
func (p Period) End(now Time) Time {
	if months := p.months(); months > 0 {
		year, month, _ := time.Unix(0, int64(now)).UTC().Date()
		end := ((year-1970)*12+int(month)-1)/months*months + months
		return At(time.Date(1970, time.Month(end+1), 1, 0, 0, 0, 0, time.UTC))
	}
	var origin Time
	if p.Unit == Week {
		origin = firstMonday
	}
	length := Time(p.Duration())
	return now - (now-origin)%length + length
}

func (p Period) months() int {
	switch p.Unit {
	case Month:
		return int(p.Count)
	case Year:
		return 12 * int(p.Count)
	default:
		return 0
	}
}

// Identity is equal for limits whose windows always coincide, however their
// periods are spelt: 60 seconds are a minute, but 30 days are no calendar month.
func (l Limit) Identity() uint64 {
	if l.Algorithm == Concurrent {
		return uint64(Concurrent)
	}
	length, calendar := uint64(l.Period.Duration()/time.Second), Second
	if l.Algorithm == FixedWindow {
		if months := l.Period.months(); months > 0 {
			length, calendar = uint64(months), Month
		} else if l.Period.Unit == Week {
			calendar = Week
		}
	}
	return length<<16 | uint64(calendar)<<8 | uint64(l.Algorithm)
}
