package console

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/pcs/history"
)

// window is how far back the charts go.
type window struct {
	label, value string
	length       time.Duration
}

var windows = []window{{"15 min", "15m", 15 * time.Minute}, {"1 h", "1h", time.Hour}, {"24 h", "24h", 24 * time.Hour}, {"7 days", "7d", 7 * 24 * time.Hour}}

// activity is a cluster's nodes and jobs over time.
type activity struct {
	windows []choice
	chosen  window
	charts  []chart
}

func (v visit) activity(c clusterView) (activity, error) {
	read := func(w window) (history.Series, error) {
		return ask(v, client.GetSeries, client.SeriesRequest{Cluster: c.ID, Seconds: int(w.length.Seconds())})
	}
	chosen := 1
	if value := v.query("window"); value != "" {
		chosen = slices.IndexFunc(windows, func(w window) bool { return w.value == value })
		if chosen < 0 {
			return activity{}, refusal(http.StatusBadRequest, "the window must be 15m, 1h, 24h or 7d, not %.40q", value)
		}
	}
	series, err := read(windows[chosen])
	if err == nil && v.query("window") == "" && (len(series.Points) == 0 || time.Since(series.Points[0].Time) < windows[0].length) {
		chosen = 0 // a young cluster would be a sliver
		series, err = read(windows[chosen])
	}
	h := activity{chosen: windows[chosen], charts: []chart{
		plot("Nodes", series,
			measure{"busy", string(client.NodeBusy), func(c history.Counts) int { return c.Busy }},
			measure{"idle", string(client.NodeIdle), func(c history.Counts) int { return c.Idle }},
			measure{"booting", string(client.NodeBooting), func(c history.Counts) int { return c.Booting }}),
		plot("Jobs and array tasks", series,
			measure{"running", string(client.NodeBusy), func(c history.Counts) int { return c.RunningJobs }},
			measure{"waiting", "waiting", func(c history.Counts) int { return c.PendingJobs }}),
	}}
	for i, w := range windows {
		h.windows = append(h.windows, choice{w.label, v.here("window", w.value), i == chosen})
	}
	return h, err
}

// measure is one of the counts that a chart stacks.
type measure struct {
	label, sign string
	of          func(history.Counts) int
}

// chart is drawn in a box that is chartWidth wide and top high, and stretched to fit.
type chart struct {
	title  string
	top    int
	peak   int
	layers []layer
	spells []spell
}

const chartWidth = 1000

type layer struct {
	measure
	// area and edge are SVG paths.
	area, edge string
}

// spell is a time in which no count changed.
type spell struct {
	from, to float64
	began    time.Time
	// heights are those of the stack: 0, and then the top of each layer.
	heights []int
	tip     string
}

func plot(title string, series history.Series, measures ...measure) chart {
	c := chart{title: title, spells: spellsOf(series, measures)}
	for _, s := range c.spells {
		c.peak = max(c.peak, s.heights[len(measures)])
	}
	c.top = roundUp(c.peak)
	for i, m := range measures {
		var area, edge strings.Builder
		joined := false
		for j, s := range c.spells {
			low, high := c.top-s.heights[i], c.top-s.heights[i+1]
			if low == high {
				joined = false
				continue
			}
			fmt.Fprintf(&area, "M%.1f %dV%dH%.1fV%dZ", s.from, low, high, s.to, low)
			if joined && c.spells[j-1].to == s.from {
				fmt.Fprintf(&edge, "V%dH%.1f", high, s.to)
			} else {
				fmt.Fprintf(&edge, "M%.1f %dH%.1f", s.from, high, s.to)
			}
			joined = true
		}
		c.layers = append(c.layers, layer{m, area.String(), edge.String()})
	}
	return c
}

// spellsOf leaves a gap where the series has one: nothing is known of that time.
func spellsOf(series history.Series, measures []measure) (spells []spell) {
	x := func(t time.Time) float64 {
		return min(max(chartWidth*t.Sub(series.Since).Seconds()/series.Until.Sub(series.Since).Seconds(), 0), chartWidth)
	}
	for _, point := range series.Points {
		s := spell{from: x(point.Time), to: x(point.Time.Add(time.Duration(series.StepSeconds) * time.Second)), began: point.Time, heights: []int{0}}
		var counts []string
		for i, m := range measures {
			s.heights, counts = append(s.heights, s.heights[i]+m.of(point.Counts)), append(counts, number(m.of(point.Counts))+" "+m.label)
		}
		if last := len(spells) - 1; last >= 0 && spells[last].to == s.from && slices.Equal(spells[last].heights, s.heights) {
			spells[last].to = s.to
			continue
		}
		s.tip = strings.Join(counts, ", ")
		spells = append(spells, s)
	}
	return spells
}

// roundUp returns a top for the axis whose half is a round number too.
func roundUp(peak int) int {
	for scale := 1; ; scale *= 10 {
		for _, top := range []int{2, 4, 6, 8, 10, 12, 16} {
			if top*scale >= peak {
				return top * scale
			}
		}
	}
}
