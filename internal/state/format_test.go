package state

import (
	"bytes"
	"os"
	"slices"
	"testing"
	"time"

	"extauthz/internal/counter"
	"extauthz/internal/meter"
)

// sample is a file as format 1 was first written. It must never be made again.
func sample(tb testing.TB) []byte {
	data, err := os.ReadFile("testdata/format-1")
	must(tb, err)
	return data
}

func TestFormat1OpensWhole(t *testing.T) {
	n := newNode(t, folderWith(t, sample(t)), 1<<20)
	n.now = start.Add(5 * time.Second)
	equal(t, "members", n.Restore(), 3)
	equal(t, "damaged", n.Stats().Damaged, 0)
	equal(t, "keys", n.table.Stats().Keys, 5)
	for limit, want := range map[meter.Limit]uint64{monthly: 85, sliding: 26, tokens: 50, leaky: 12, slots: 2, daily: 0} {
		if got := n.used(0, limit); got != want {
			t.Errorf("%+v: %d used, want %d", limit, got, want)
		}
	}
	n.with(0, tokens, false, func(c *meter.Count, _ *meter.View) { equal(t, "has a mark", c.Mark != meter.Mark{}, true) })
	n.with(0, slots, true, func(c *meter.Count, _ *meter.View) {
		equal(t, "an old lease frees its slot", c.Release(n.now, meter.Lease{Born: start, Node: 1, Turn: 1, Granted: start}), true)
	})
	equal(t, "slots", n.used(0, slots), 1)
}

// frames returns the bodies that check out.
func frames(tb testing.TB, data []byte) (bodies []string, c contents) {
	c, err := read(bytes.NewReader(data), int64(len(data)), func(body []byte) error {
		bodies = append(bodies, string(body))
		return nil
	})
	must(tb, err)
	return bodies, c
}

// ends returns where the header and each frame end.
func ends(bodies []string) []int {
	ends := []int{headerSize}
	for i, body := range bodies {
		ends = append(ends, ends[i]+frameHeadSize+len(body))
	}
	return ends
}

func TestTruncationAtEveryLengthKeepsTheWholeFrames(t *testing.T) {
	data := sample(t)
	all, whole := frames(t, data)
	for length := range data {
		got, c := frames(t, data[:length])
		i, between := slices.BinarySearch(ends(all), length)
		if !between {
			i = max(i-1, 0)
		}
		// A journal that ends between frames is one that was saved earlier.
		if !slices.Equal(got, all[:i]) || c.damaged() != (!between || int64(length) < whole.snapshot) {
			t.Fatalf("at %d bytes: %d frames, want %d; %+v", length, len(got), i, c)
		}
	}
}

func TestAFlippedBitLosesOnlyItsFrame(t *testing.T) {
	data := sample(t)
	all, _ := frames(t, data)
	for at := range data {
		want := all
		if i, _ := slices.BinarySearch(ends(all), at+1); i > 0 {
			want = slices.Delete(slices.Clone(all), i-1, i)
		}
		for bit := range 8 {
			data[at] ^= 1 << bit
			if got, c := frames(t, data); !slices.Equal(got, want) || !c.damaged() {
				t.Fatalf("bit %d of byte %d: %d frames, want %d; %+v", bit, at, len(got), len(want), c)
			}
			data[at] ^= 1 << bit
		}
	}
}

func FuzzRead(f *testing.F) {
	bodies, _ := frames(f, sample(f))
	for _, body := range bodies {
		f.Add(sample(f), []byte(body))
	}
	f.Fuzz(func(t *testing.T, data, body []byte) {
		// Mutations would never get past a checksum by themselves.
		data = append(slices.Clone(data), endFrame(append(beginFrame(nil), body...))...)
		const bound = 1 << 10
		n := newNode(t, "", bound)
		c, err := n.restore(bytes.NewReader(data), int64(len(data)))
		if err == nil && (c.end < int64(len(data)) || c.skipped > int64(len(data)) || c.members > maxMembers) {
			t.Fatalf("%+v from %d bytes", c, len(data))
		}
		if size := n.table.Stats().Bytes; size > bound {
			t.Fatalf("a table of %d bytes", size)
		}
		records, _ := n.table.Page(start, counter.Cursor{}, counter.Everything, nil, 1<<20)
		must(t, newNode(t, "", bound).table.Merge(start, records))
	})
}
