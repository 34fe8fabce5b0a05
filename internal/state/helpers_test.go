package state

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"extauthz/internal/counter"
	"extauthz/internal/meter"
)

var (
	start   = meter.At(time.Date(2027, time.January, 4, 0, 0, 0, 0, time.UTC))
	hour    = meter.Period{Count: 1, Unit: meter.Hour}
	sliding = meter.Limit{Amount: 100, Period: hour, Algorithm: meter.SlidingWindow}
	monthly = meter.Limit{Amount: 100, Period: meter.Period{Count: 1, Unit: meter.Month}, Algorithm: meter.FixedWindow}
	tokens  = meter.Limit{Amount: 100, Period: hour, Algorithm: meter.TokenBucket, Burst: 200}
	daily   = meter.Limit{Amount: 100, Period: meter.Period{Count: 1, Unit: meter.Day}, Algorithm: meter.TokenBucket, Burst: 100}
	leaky   = meter.Limit{Amount: 100, Period: hour, Algorithm: meter.LeakyBucket, Burst: 50}
	slots   = meter.Limit{Amount: 4, Period: hour, Algorithm: meter.Concurrent}
)

// A node is a table and its store, on a clock that the test moves.
type node struct {
	*Store
	tb      testing.TB
	table   *counter.Table
	now     meter.Time
	cluster int
	log     strings.Builder
}

var lastID meter.NodeID

func newNode(tb testing.TB, dir string, maxBytes int64) *node {
	lastID++
	n := &node{tb: tb, now: start, table: counter.New(counter.Options{Self: lastID, MaxBytes: maxBytes, Save: true})}
	n.Store = New(Options{
		Dir: func() (string, error) { return dir, nil }, Table: n.table, Log: slog.New(slog.NewTextHandler(&n.log, nil)),
		Now: func() meter.Time { return n.now }, Members: func() int { return n.cluster },
	})
	tb.Cleanup(n.close)
	return n
}

func boot(tb testing.TB, dir string) *node {
	n := newNode(tb, dir, 4<<30)
	n.Restore()
	return n
}

// crash starts another node on the folder, with no last save.
func (n *node) crash() *node {
	n.close()
	next := newNode(n.tb, n.dir, 4<<30)
	next.now = n.now
	next.Restore()
	return next
}

// tick is one turn of Run, long after the one before.
func (n *node) tick() {
	n.notBefore = time.Time{}
	n.report(n.save(context.Background()))
}

func (n *node) with(id int, limit meter.Limit, changed bool, use func(*meter.Count, *meter.View)) {
	var x counter.Txn
	x.Add(counter.Name(nil).Text(strconv.Itoa(id)).Digest().For(limit.Identity()), limit)
	n.table.Open(n.now, &x)
	defer n.table.Close(&x)
	use(x.Refs[0].Count, x.View)
	x.Refs[0].Changed = changed
}

func (n *node) spend(id int, limit meter.Limit, cost uint64) {
	n.with(id, limit, true, func(c *meter.Count, v *meter.View) { c.Spend(n.now, v, cost) })
}

func (n *node) refund(id int, limit meter.Limit, cost uint64) {
	n.with(id, limit, true, func(c *meter.Count, v *meter.View) { c.Refund(n.now, v, cost) })
}

func (n *node) used(id int, limit meter.Limit) (used uint64) {
	n.with(id, limit, false, func(c *meter.Count, v *meter.View) { used = c.Used(n.now, v) })
	return used
}

func (n *node) fill(keys int, limit meter.Limit) {
	for id := range keys {
		n.spend(id, limit, 1)
	}
}

func (n *node) read(name string) []byte {
	data, err := os.ReadFile(n.path(name))
	must(n.tb, err)
	return data
}

func (n *node) logged(text string, times int) {
	n.tb.Helper()
	if got := strings.Count(n.log.String(), text); got != times {
		n.tb.Fatalf("%q is logged %d times, want %d:\n%s", text, got, times, &n.log)
	}
}

func folderWith(tb testing.TB, data []byte) string {
	dir := tb.TempDir()
	must(tb, os.WriteFile(filepath.Join(dir, fileName), data, 0o600))
	return dir
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func equal[T comparable](tb testing.TB, what string, got, want T) {
	tb.Helper()
	if got != want {
		tb.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}
