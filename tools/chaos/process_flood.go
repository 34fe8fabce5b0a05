package chaos

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"extauthz/tools/load"
	"extauthz/tools/rig"
)

const (
	mebibyte   = 1 << 20
	floodTable = 8 * mebibyte
	// floodResident allows 64 MiB for the collector's headroom, and as much again
	// for the program, its buffers and its metrics.
	floodResident = floodTable + 128*mebibyte
	// floodSeries allows five series for each of 2,000 callers' values, and 500 for
	// the unknown domains and the node's own.
	floodSeries = 5*2000 + 500

	floodWaves, waveKeys, waveDomains = 20, 100_000, 1000
	// So many clients are refused before the flood, and so many have spent 1 of a quota.
	bystanders, bystanderQuota = 500, 100
)

// The refused have the shortest period and the quotas are hardly spent, so by worth
// alone they would be dropped first.
var floodRules = fmt.Sprintf(`
- {key: refused, rate_limit: {unit: minute, unit_multiplier: 10, requests_per_unit: 1}}
- {key: quota, rate_limit: {unit: month, requests_per_unit: %d}}
- {key: hourly, detailed_metric: true, rate_limit: {unit: hour, requests_per_unit: 1000000}}
- {key: monthly, detailed_metric: true, rate_limit: {unit: month, requests_per_unit: 1000000}}`, bystanderQuota)

// A footprint is the most that any node has shown.
type footprint struct{ table, resident, series float64 }

func (f *footprint) observe(ctx context.Context, nodes []*rig.Node) error {
	for _, n := range nodes {
		page, err := rig.Get(ctx, n.HTTP, "/metrics")
		if err != nil {
			return err
		}
		table, err1 := rig.Sum(page, "extauthz_table_bytes")
		resident, err2 := rig.Sum(page, "process_resident_memory_bytes")
		if err := errors.Join(err1, err2); err != nil {
			return err
		}
		series := strings.Count(page, "\n") - strings.Count("\n"+page, "\n#")
		*f = footprint{max(f.table, table), max(f.resident, resident), max(f.series, float64(series))}
	}
	return nil
}

func flood(ctx context.Context, t *Trial) error {
	c, conns, err := t.durableTrio(ctx, rig.External, floodRules, "--max-memory", strconv.Itoa(floodTable))
	if err != nil {
		return err
	}
	if err := errors.Join(pourKeys(ctx, conns, "refused", 0, bystanders), pourKeys(ctx, conns, "quota", 0, bystanders)); err != nil {
		return err
	}
	for _, n := range c.Nodes {
		if err := n.AwaitMetric(ctx, 2*bystanders, "extauthz_table_keys"); err != nil {
			return err
		}
	}

	var most footprint
	for wave := range floodWaves {
		key := "hourly" // which may be dropped; the later waves may not, and so overflow
		if wave >= floodWaves/2 {
			key = "monthly"
		}
		err := errors.Join(pourKeys(ctx, conns, key, wave*waveKeys, waveKeys), pour(ctx, conns, waveDomains, func(i int) []byte {
			return load.Request(fmt.Sprintf("unknown-%d-%d", wave, i), []load.Descriptor{{{Key: key, Value: "v"}}}, 1)
		}), most.observe(ctx, c.Nodes))
		if err != nil {
			return err
		}
	}
	for _, name := range []string{"extauthz_table_evictions_total", "extauthz_table_overflows_total"} {
		if count, err := c.Metric(ctx, name); err != nil || count == 0 {
			return errors.Join(fmt.Errorf("the flood did not raise %s", name), err)
		}
	}
	t.Notef("at most %.2f MiB of table, %.0f MiB resident and %.0f series", most.table/mebibyte, most.resident/mebibyte, most.series)
	if most.table > floodTable {
		t.Missf("the table took %.0f bytes, want at most %d", most.table, floodTable)
	}
	if most.resident > floodResident {
		t.Missf("%.0f MiB were resident, want at most %d", most.resident/mebibyte, floodResident/mebibyte)
	}
	if most.series > floodSeries {
		t.Missf("a node had %.0f series, want at most %d", most.series, floodSeries)
	}
	return errors.Join(t.countsKept(conns, "refused", 0, "refused clients freed"), t.countsKept(conns, "quota", bystanderQuota-1, "quotas changed"))
}

// countsKept checks that every node still has want left for each bystander.
func (t *Trial) countsKept(conns []*load.Conn, key string, want int, otherwise string) error {
	changed := 0
	for i := range bystanders {
		left, err := Remaining(conns, key, strconv.Itoa(i))
		if err != nil {
			return err
		}
		if slices.Min(left) != want || slices.Max(left) != want {
			changed++
		}
	}
	t.Notef("%d of %d %s", changed, bystanders, otherwise)
	if changed > 0 {
		t.Missf("%d %s", changed, otherwise)
	}
	return nil
}
