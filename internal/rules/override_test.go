package rules

import (
	"fmt"
	"testing"
	"time"

	"extauthz/internal/meter"
)

const (
	overridden = `domain: d
descriptors:
  - key: tenant
    descriptors:
      - key: user
        rate_limit:
          unit: second
          requests_per_unit: 1
          cost: {from: query.rows}
          overrides:
            - {group: staff, requests_per_unit: 2, until: 1970-01-01T00:00:30Z}
            - {key: user, value: Ann, requests_per_unit: 3, until: 1970-01-01T00:00:20Z}
            - {key: user, value: ann, requests_per_unit: 4, until: 1970-01-01T01:00:10+01:00}
            - {key: tenant, value: big, requests_per_unit: 5}
  - {key: user, rate_limit: {unit: hour, requests_per_unit: 1, cost: {from: query.rows}}}
`
	declared = `domain: d
groups: {user: {staff: [ANN, bob]}}
sources: {user: {from: header.user, lowercase: true}, tenant: {from: claim.tenant}}
`
)

func TestAmountFor(t *testing.T) {
	for _, files := range [][]string{{overridden, declared}, {declared, overridden}} {
		domain := mustParse(t, files...).Domain("d")
		for _, test := range []struct {
			descriptor string
			second     int64
			want       uint64
		}{
			{"tenant=t,user=ann", 9, 4}, // each gives way to the next
			{"tenant=t,user=ann", 10, 3},
			{"tenant=t,user=ann", 20, 2},
			{"tenant=t,user=ann", 30, 1},
			{"tenant=t,user=bob", 0, 2},
			{"tenant=big,user=bob", 0, 5}, // a value outranks a group
			{"tenant=big,user=ann", 0, 4}, // and of two values, the one written first
			{"tenant=big,user=ann", 20, 5},
			{"tenant=t,user=staff", 0, 1}, // a group's name is no member
			{"tenant=ann,user=big", 0, 1},
			{"tenant=,user=", 0, 1},
		} {
			descriptor, now := entries(test.descriptor), meter.At(time.Unix(test.second, 0))
			limit := &domain.Match(descriptor).Limits[0]
			var got uint64
			if n := testing.AllocsPerRun(1, func() { got = limit.AmountFor(now, domain, descriptor) }); got != test.want || n > 0 {
				t.Errorf("%s has %d at second %d with %v allocations, want %d", test.descriptor, got, test.second, n, test.want)
			}
		}
	}
}

func TestDeclarationsReachOtherFiles(t *testing.T) {
	domain := mustParse(t, overridden, declared).Domain("d")
	var keys []string
	for _, parent := range []*Rule{nil, domain.Child(nil, Entry{"tenant", "t"})} {
		for _, source := range domain.SourcesBeneath(parent) {
			keys = append(keys, source.Key)
		}
	}
	got := fmt.Sprintln(keys, domain.Costs(), domain.Group(Entry{"user", "ann"}), domain.Secret("user"), domain.Secret("tenant"))
	if want := "[tenant user user] [query.rows] staff true false\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
