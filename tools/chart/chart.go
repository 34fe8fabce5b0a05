// Package chart draws time series and bars as an SVG for the docs. The same
// data always gives the same bytes.
package chart

import (
	"bytes"
	"fmt"
	"image/color"
	"io"
	"math"
	"strconv"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"
)

// Line is one series. Solid lines take a colour each, in order. Dashed ones are
// for references, such as a target, and start with grey.
type Line struct {
	Name   string    // shown in the legend, unless empty
	X, Y   []float64 // a Y that the axis cannot show, such as NaN, is a gap
	Dashed bool
}

// Panel is one pair of axes. A linear Y axis includes 0. Neighbours in a row
// that have the same YLabel share their Y range.
type Panel struct {
	Title, XLabel, YLabel string
	LogY                  bool
	Lines                 []Line
}

const (
	panelWidth, panelHeight vg.Length = 270, 170
	gap                     vg.Length = 10
	legendRow               vg.Length = 10
)

// These are Okabe and Ito's colours, which colour-blind readers tell apart.
var (
	solid  = []color.Color{rgb(0, 114, 178), rgb(213, 94, 0), rgb(0, 158, 115), rgb(204, 121, 167), rgb(230, 159, 0)}
	dashed = []color.Color{color.Gray{Y: 90}, rgb(230, 159, 0), rgb(86, 180, 233)}
)

func rgb(r, g, b uint8) color.Color { return color.RGBA{R: r, G: g, B: b, A: 255} }

func sans(size vg.Length) font.Font {
	return font.Font{Typeface: "Liberation", Variant: "Sans", Size: size}
}

// SVG draws rows of panels on white.
func SVG(w io.Writer, rows [][]Panel) error {
	columns := 0
	for _, row := range rows {
		columns = max(columns, len(row))
	}
	plots := make([][]*plot.Plot, len(rows))
	for i, row := range rows {
		plots[i] = make([]*plot.Plot, columns)
		for j, panel := range row {
			var err error
			if plots[i][j], err = panel.plot(); err != nil {
				return fmt.Errorf("panel %q: %w", panel.Title, err)
			}
		}
		scale(row, plots[i])
	}
	return render(w, plots, panelWidth)
}

// render draws rows of equal length, in which nil is a gap.
func render(w io.Writer, plots [][]*plot.Plot, width vg.Length) error {
	tiles := draw.Tiles{Rows: len(plots), Cols: len(plots[0]), PadX: gap, PadY: gap, PadTop: gap, PadBottom: gap, PadLeft: gap, PadRight: gap}
	svg := vgsvg.New(width*vg.Length(tiles.Cols), panelHeight*vg.Length(tiles.Rows))
	page := draw.New(svg)
	page.SetColor(color.White)
	page.Fill(page.Path())
	for i, row := range plot.Align(plots, tiles, page) {
		for j, p := range plots[i] {
			if p != nil {
				p.Draw(row[j])
			}
		}
	}
	var out bytes.Buffer
	if _, err := svg.WriteTo(&out); err != nil {
		return err
	}
	// Few readers have Liberation Sans. Arial has the same metrics.
	_, err := w.Write(bytes.ReplaceAll(out.Bytes(), []byte("font-family:Liberation Sans"), []byte("font-family:Arial,sans-serif")))
	return err
}

func (panel Panel) plot() (*plot.Plot, error) {
	p := plot.New()
	p.BackgroundColor = nil
	p.Title.Text, p.X.Label.Text, p.Y.Label.Text = panel.Title, panel.XLabel, panel.YLabel
	p.Title.TextStyle.Font, p.Title.Padding = sans(11), 4
	p.Legend.TextStyle.Font, p.Legend.Top, p.Legend.ThumbnailWidth = sans(8), true, 14
	for _, axis := range []*plot.Axis{&p.X, &p.Y} {
		axis.Label.TextStyle.Font, axis.Tick.Label.Font = sans(9), sans(8)
		axis.Tick.Length, axis.Padding, axis.Tick.Marker = 3, 2, labelled{plot.DefaultTicks{}}
	}
	if panel.LogY {
		p.Y.Scale, p.Y.Tick.Marker = plot.LogScale{}, labelled{plot.LogTicks{}}
	}
	p.Add(&plotter.Grid{Horizontal: draw.LineStyle{Color: color.Gray{Y: 225}, Width: 0.5}})

	var solids, dashes int
	for _, line := range panel.Lines {
		if len(line.X) != len(line.Y) {
			return nil, fmt.Errorf("line %q has %d X and %d Y", line.Name, len(line.X), len(line.Y))
		}
		style := draw.LineStyle{Color: solid[solids%len(solid)], Width: 1.3}
		if line.Dashed {
			style = draw.LineStyle{Color: dashed[dashes%len(dashed)], Width: 0.9, Dashes: []vg.Length{4, 2}}
			dashes++
		} else {
			solids++
		}
		for _, points := range line.stretches(panel.LogY) {
			p.Add(&plotter.Line{XYs: points, LineStyle: style})
		}
		for _, x := range line.X {
			p.X.Min, p.X.Max = min(p.X.Min, x), max(p.X.Max, x)
		}
		if line.Name != "" {
			p.Legend.Add(line.Name, &plotter.Line{LineStyle: style})
		}
	}
	return p, nil
}

// stretches splits a line at its gaps, and drops the inner points of flat runs.
func (line Line) stretches(logY bool) []plotter.XYs {
	var all []plotter.XYs
	open := false
	for i, y := range line.Y {
		if math.IsNaN(y) || math.IsInf(y, 0) || logY && y <= 0 {
			open = false
			continue
		}
		if !open {
			all, open = append(all, nil), true
		}
		points := all[len(all)-1]
		if n := len(points); n >= 2 && points[n-1].Y == y && points[n-2].Y == y {
			points = points[:n-1]
		}
		all[len(all)-1] = append(points, plotter.XY{X: line.X[i], Y: y})
	}
	return all
}

// scale sets the Y ranges of a row, with room for the legends above the lines.
func scale(row []Panel, plots []*plot.Plot) {
	for start, end := 0, 0; start < len(row); start = end {
		first := row[start]
		low, high, names := math.Inf(1), math.Inf(-1), 0
		for ; end < len(row) && row[end].YLabel == first.YLabel && row[end].LogY == first.LogY; end++ {
			low, high, names = min(low, plots[end].Y.Min), max(high, plots[end].Y.Max), max(names, row[end].names())
		}
		if low > high {
			low, high = 1, 1
		}
		const dataHeight = panelHeight - 55
		grow := 1 / max(0.5, 0.97-float64(vg.Length(names)*legendRow/dataHeight))
		if first.LogY {
			low = math.Pow(10, math.Floor(math.Log10(low)))
			high = low * math.Pow(max(high/low, 10), grow)
		} else {
			if low = min(low, 0); high == low {
				high++
			}
			high = low + (high-low)*grow
		}
		for _, p := range plots[start:end] {
			p.Y.Min, p.Y.Max = low, high
		}
	}
}

func (panel Panel) names() (n int) {
	for _, line := range panel.Lines {
		if line.Name != "" {
			n++
		}
	}
	return n
}

// labelled keeps only the ticks that have a label, written in plain digits.
type labelled struct{ plot.Ticker }

func (l labelled) Ticks(low, high float64) (ticks []plot.Tick) {
	for _, tick := range l.Ticker.Ticks(low, high) {
		if !tick.IsMinor() {
			ticks = append(ticks, plot.Tick{Value: tick.Value, Label: strconv.FormatFloat(tick.Value, 'f', -1, 32)})
		}
	}
	return ticks
}
