package chart

import (
	"fmt"
	"image/color"
	"io"
	"strconv"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// Bar is one figure. Ours are drawn in colour, and the rest in grey.
type Bar struct {
	Name  string
	Value float64
	Ours  bool
}

// Bars is a panel of bars, from the top down. Each shows its value with Digits decimals.
type Bars struct {
	Title  string
	Digits int
	Bars   []Bar
}

// BarSVG draws panels side by side on white.
func BarSVG(w io.Writer, panels []Bars) error {
	var row []*plot.Plot
	for _, panel := range panels {
		p, err := panel.plot()
		if err != nil {
			return fmt.Errorf("panel %q: %w", panel.Title, err)
		}
		row = append(row, p)
	}
	return render(w, [][]*plot.Plot{row}, 1.4*panelWidth)
}

func (panel Bars) plot() (*plot.Plot, error) {
	p := plot.New()
	p.BackgroundColor = nil
	p.Title.Text, p.Title.TextStyle.Font, p.Title.Padding = panel.Title, sans(11), 4
	p.HideX()
	p.Y.Tick.Label.Font = sans(9)
	names := make([]string, len(panel.Bars))
	var values plotter.XYLabels
	for i, b := range panel.Bars {
		at := len(names) - 1 - i
		bar, err := plotter.NewBarChart(plotter.Values{b.Value}, 14)
		if err != nil {
			return nil, err
		}
		bar.Horizontal, bar.XMin, bar.Color, bar.LineStyle = true, float64(at), color.Gray{Y: 170}, draw.LineStyle{}
		if b.Ours {
			bar.Color = solid[0]
		}
		p.Add(bar)
		names[at] = b.Name
		values.XYs = append(values.XYs, plotter.XY{X: b.Value, Y: float64(at)})
		values.Labels = append(values.Labels, strconv.FormatFloat(b.Value, 'f', panel.Digits, 64))
	}
	labels, err := plotter.NewLabels(values)
	if err != nil {
		return nil, err
	}
	for i := range labels.TextStyle {
		labels.TextStyle[i].Font, labels.TextStyle[i].YAlign = sans(9), draw.YCenter
	}
	labels.Offset = vg.Point{X: 3}
	p.Add(labels)
	p.NominalY(names...)
	p.Y.Padding = 20 // for readers whose font is wider
	return p, nil
}
