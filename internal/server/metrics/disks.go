package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/provider"
)

// NodeDisk is one of an instance's own disks.
type NodeDisk struct {
	Cluster, ClusterID, Node string
	provider.DiskUsage
}

// Disks is where the metrics of disk space come from.
type Disks struct {
	// Free is the room on the state folder's disk.
	Free    func() (int64, error)
	OfNodes func() []NodeDisk
	// Largest is what holds most of that disk, while its room is short.
	Largest func() []*client.StorageItem
}

type diskMetrics struct {
	disks                  Disks
	free, used, size, held *prometheus.Desc
}

func newDiskMetrics(disks Disks) diskMetrics {
	ofNode := []string{"cluster", "cluster_id", "node", "path"}
	return diskMetrics{
		disks: disks,
		free:  prometheus.NewDesc("muster_disk_free_bytes", "Room on the state folder's disk.", nil, nil),
		used:  prometheus.NewDesc("muster_node_disk_used_bytes", "What an instance has written to a disk of its own.", ofNode, nil),
		size:  prometheus.NewDesc("muster_node_disk_size_bytes", "The size of that disk.", ofNode, nil),
		held: prometheus.NewDesc("muster_disk_held_bytes",
			"While the state folder's disk is low or full, its largest items, each with the user or node that has most of it.",
			[]string{"id", "region", "owner", "holder"}, nil),
	}
}

// Describe implements prometheus.Collector.
func (m diskMetrics) Describe(descs chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{m.free, m.used, m.size, m.held} {
		descs <- desc
	}
}

// Collect implements prometheus.Collector.
func (m diskMetrics) Collect(metrics chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, bytes int64, labels ...string) {
		metrics <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(bytes), labels...)
	}
	if free, err := m.disks.Free(); err == nil {
		gauge(m.free, free)
	}
	for _, d := range m.disks.OfNodes() {
		gauge(m.used, d.Used, d.Cluster, d.ClusterID, d.Node, d.Path)
		gauge(m.size, d.Size, d.Cluster, d.ClusterID, d.Node, d.Path)
	}
	for _, item := range m.disks.Largest() {
		var holder string
		if len(item.Holders) > 0 {
			holder = item.Holders[0].Name
		}
		gauge(m.held, *item.Bytes, item.ID, item.Region, item.Owner, holder)
	}
}
