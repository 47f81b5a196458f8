package metrics

import (
	"cmp"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/muster-hpc/muster/internal/pcs/history"
)

// clusterMetrics makes its series anew at each scrape, so they go with what they are about.
type clusterMetrics struct {
	readings func() []history.Reading
	descs    map[string]*prometheus.Desc
}

func newClusterMetrics(readings func() []history.Reading) clusterMetrics {
	m := clusterMetrics{readings, map[string]*prometheus.Desc{}}
	define := func(name, help string, labels ...string) {
		m.descs[name] = prometheus.NewDesc("muster_"+name, help, append([]string{"cluster", "cluster_id"}, labels...), nil)
	}
	define("scheduler_up", "Whether Slurm answered when it was last asked for its queue.")
	define("actual_capacity", "Instances that have joined Slurm: PCS's ActualCapacity.")
	define("desired_capacity", "Instances that have joined Slurm or are booting: PCS's DesiredCapacity.")
	define("idle_capacity", "Instances that have joined Slurm and run no job: PCS's IdleCapacity.")
	define("utilized_capacity", "Instances that run a job: PCS's UtilizedCapacity.")
	define("capacity_utilization_ratio", "Utilised over actual capacity, or 0 with no instances: PCS's CapacityUtilization.")
	define("group_instances", "A group's instances that are booting, idle or busy.", "group", "state")
	define("group_max_instances", "A group's maximum.", "group")
	define("group_paused", "Whether failed boots or a budget have stopped a group's launches.", "group")
	define("group_hourly_cost_dollars", "The sum of the hourly prices of a group's instances.", "group")
	define("launches_total", "Instances launched.", "group")
	define("launch_duration_seconds", "Time from launch to registration (register), from then until Slurm has the node (join), and both (total).", "group", "phase")
	define("node_failures_total", "Launches that failed and instances that ended unasked, by PCS's reason code.", "group", "reason")
	define("jobs", "Jobs that are pending or running, with each task of an array.", "queue", "state")
	define("jobs_ended_total", "Runs of jobs that have ended, by Slurm's state.", "state")
	define("job_wait_seconds", "Time from a job's submission to its start, counted when it ends.")
	define("budget_limit_dollars", "The limit of a group's budget, or with no group of the cluster's.", "group", "period")
	define("budget_spent_dollars", "What has been spent in a budget's present period.", "group", "period")
	return m
}

// Describe implements prometheus.Collector.
func (m clusterMetrics) Describe(descs chan<- *prometheus.Desc) {
	for _, desc := range m.descs {
		descs <- desc
	}
}

// Collect implements prometheus.Collector.
func (m clusterMetrics) Collect(metrics chan<- prometheus.Metric) {
	for _, r := range m.readings() {
		s := scrape{m.descs, metrics, []string{r.Cluster, r.ClusterID}}
		s.capacity(r)
		s.jobs(r)
		for _, g := range r.Groups {
			s.with(g.Name).group(g, r.SlurmAnswers)
		}
		for _, b := range r.Budgets {
			budget := s.with(b.Group, cmp.Or(string(b.Period), "lifetime"))
			budget.gauge("budget_limit_dollars", b.Limit.Dollars())
			budget.gauge("budget_spent_dollars", b.Spent.Dollars())
		}
	}
}

// scrape sends series whose labels begin with the same values.
type scrape struct {
	descs   map[string]*prometheus.Desc
	metrics chan<- prometheus.Metric
	labels  []string
}

func (s scrape) with(labels ...string) scrape {
	s.labels = slices.Concat(s.labels, labels)
	return s
}

func (s scrape) gauge(name string, value float64) {
	s.metrics <- prometheus.MustNewConstMetric(s.descs[name], prometheus.GaugeValue, value, s.labels...)
}

func (s scrape) flag(name string, set bool) { s.gauge(name, map[bool]float64{true: 1}[set]) }

func (s scrape) counter(name string, value int) {
	s.metrics <- prometheus.MustNewConstMetric(s.descs[name], prometheus.CounterValue, float64(value), s.labels...)
}

func (s scrape) histogram(name string, h history.Histogram) {
	buckets := map[float64]uint64{}
	for i, bound := range history.HistogramBounds {
		buckets[bound] = h.AtMost[i]
	}
	s.metrics <- prometheus.MustNewConstHistogram(s.descs[name], h.Count, h.Seconds, buckets, s.labels...)
}

// capacity leaves out what only Slurm knows while it does not answer: unknown is not idle.
func (s scrape) capacity(r history.Reading) {
	actual := float64(r.Idle + r.Busy)
	s.flag("scheduler_up", r.SlurmAnswers)
	s.gauge("actual_capacity", actual)
	s.gauge("desired_capacity", actual+float64(r.Booting))
	if r.SlurmAnswers {
		s.gauge("idle_capacity", float64(r.Idle))
		s.gauge("utilized_capacity", float64(r.Busy))
		s.gauge("capacity_utilization_ratio", float64(r.Busy)/max(actual, 1))
	}
}

func (s scrape) jobs(r history.Reading) {
	for queue, counts := range r.Queues {
		s.with(queue, "pending").gauge("jobs", float64(counts.PendingJobs))
		s.with(queue, "running").gauge("jobs", float64(counts.RunningJobs))
	}
	for state, count := range r.JobsEnded {
		s.with(state).counter("jobs_ended_total", count)
	}
	s.histogram("job_wait_seconds", r.JobWaits)
}

func (s scrape) group(g history.GroupReading, slurmAnswers bool) {
	s.with("booting").gauge("group_instances", float64(g.Booting))
	if slurmAnswers {
		s.with("idle").gauge("group_instances", float64(g.Idle))
		s.with("busy").gauge("group_instances", float64(g.Busy))
	}
	s.gauge("group_max_instances", float64(g.Max))
	s.flag("group_paused", g.Paused)
	s.gauge("group_hourly_cost_dollars", g.PerHour.Dollars())
	s.counter("launches_total", g.Launches)
	s.with("register").histogram("launch_duration_seconds", g.Register)
	s.with("join").histogram("launch_duration_seconds", g.Join)
	s.with("total").histogram("launch_duration_seconds", g.Total)
	for reason, count := range g.Failures {
		s.with(string(reason)).counter("node_failures_total", count)
	}
}
