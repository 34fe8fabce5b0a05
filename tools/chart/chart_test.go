package chart_test

import (
	"encoding/xml"
	"math"
	"strings"
	"testing"

	"extauthz/tools/chart"
)

func draw(t *testing.T, rows ...[]chart.Panel) string {
	t.Helper()
	var b strings.Builder
	if err := chart.SVG(&b, rows); err != nil {
		t.Fatal(err)
	}
	if err := xml.Unmarshal([]byte(b.String()), new(struct{})); err != nil || strings.Contains(b.String(), "NaN") {
		t.Fatalf("%v in:\n%s", err, &b)
	}
	return b.String()
}

func panel(logY bool, y ...float64) chart.Panel {
	return chart.Panel{Title: "a < b", LogY: logY, Lines: []chart.Line{{X: []float64{0, 1, 2, 3, 4}, Y: y}}}
}

func TestSameDataGivesSameBytes(t *testing.T) {
	rows := [][]chart.Panel{{panel(false, 1, 2, 3, 4, 5), panel(true, 1, 20, 300, 4, 5)}, {{Title: "empty", LogY: true}}}
	if first, second := draw(t, rows...), draw(t, rows...); first != second {
		t.Error("two drawings differ")
	}
}

func TestGapsSplitALine(t *testing.T) {
	for want, p := range []chart.Panel{
		panel(true, 0, 0, 0, 0, math.NaN()), panel(false, 1, 2, 0, 4, 5), panel(false, 1, 2, math.NaN(), 4, 5),
	} {
		if got := strings.Count(draw(t, []chart.Panel{p}), "stroke:#0072B2"); got != want {
			t.Errorf("%v: %d stretches, want %d", p.Lines[0].Y, got, want)
		}
	}
}

func TestUnevenLineIsAnError(t *testing.T) {
	if err := chart.SVG(new(strings.Builder), [][]chart.Panel{{panel(false, 1)}}); err == nil {
		t.Error("no error")
	}
}
