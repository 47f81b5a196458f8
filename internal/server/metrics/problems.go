package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/muster-hpc/muster/internal/lib/problem"
)

// problemMetrics has a series for each problem, for as long as it lasts.
type problemMetrics struct {
	board *problem.Board
	desc  *prometheus.Desc
}

func newProblemMetrics(board *problem.Board) problemMetrics {
	return problemMetrics{board, prometheus.NewDesc("muster_problem",
		"Always 1, for each problem that `muster status` shows. One of the whole installation has no cluster.",
		[]string{"cluster", "cluster_id", "code", "severity"}, nil)}
}

// Describe implements prometheus.Collector.
func (m problemMetrics) Describe(descs chan<- *prometheus.Desc) { descs <- m.desc }

// Collect implements prometheus.Collector.
func (m problemMetrics) Collect(metrics chan<- prometheus.Metric) {
	for _, p := range m.board.All() {
		metrics <- prometheus.MustNewConstMetric(m.desc, prometheus.GaugeValue, 1, p.Cluster, p.ClusterID, string(p.Code), string(p.Severity))
	}
}
