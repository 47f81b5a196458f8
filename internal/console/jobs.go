package console

import (
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/pcs/cost"
	"github.com/muster-hpc/muster/internal/pcs/history"
	"github.com/muster-hpc/muster/internal/slurm"
)

// jobList is some jobs, with what each has cost so far.
type jobList struct {
	client.JobList
	costs map[int]cost.Money
}

// listJobs returns none while Slurm does not answer, which the cluster's JobsError then says.
func (v visit) listJobs(c clusterView, request client.JobsRequest) (list jobList, err error) {
	if c.JobsError != "" {
		return list, nil
	}
	request.Cluster = c.ID
	if list.JobList, err = ask(v, client.ListJobs, request); err != nil {
		return list, err
	}
	var earliest time.Time
	for _, job := range list.Jobs {
		if job.Why == "" && (earliest.IsZero() || job.StartedAt.Before(earliest)) {
			earliest = job.StartedAt
		}
	}
	if earliest.IsZero() {
		return list, nil
	}
	report, err := v.costsOf(c.ID, history.ByJob, earliest.Add(-time.Hour).Truncate(time.Hour), 0)
	list.costs = make(map[int]cost.Money, len(report.Rows))
	for _, row := range report.Rows {
		list.costs[row.JobID] += row.Total
	}
	return list, err
}

func (l jobList) cost(job client.JobDetail) string {
	if spent, known := l.costs[job.ID]; known {
		return dollars(spent)
	}
	return "–"
}

// age is how long a job has waited or, once it runs, how long it has run.
func age(job client.JobDetail) string {
	if job.Why != "" {
		return roughly(time.Since(job.SubmittedAt))
	}
	return roughly(time.Since(job.StartedAt))
}

// jobSign gives a job the sign of the nodes that are in the like state.
func jobSign(job client.JobDetail) (sign, label string) {
	switch job.State {
	case slurm.JobPending:
		return "waiting", "Waiting"
	case slurm.JobConfiguring:
		return string(client.NodeBooting), "Starting"
	case "RUNNING":
		return string(client.NodeBusy), "Running"
	}
	return string(client.NodeStopping), words(job.State)
}

func (v visit) jobs() (page, error) {
	c, err := v.findCluster()
	if err != nil {
		return page{}, err
	}
	list, err := v.listJobs(c, client.JobsRequest{State: v.query("state"), Queue: v.query("queue"), Paging: v.paging()})
	return page{title: "Jobs · " + c.Name, section: sectionClusters, body: jobsPage(v, c, list)}, err
}

func (v visit) job() (page, error) {
	id, err := strconv.Atoi(v.request.PathValue("job"))
	if err != nil || id < 1 {
		return page{}, refusal(http.StatusNotFound, "a job's id is a number, not %.40q", v.request.PathValue("job"))
	}
	c, err := v.findCluster()
	if err != nil {
		return page{}, err
	}
	list, err := v.listJobs(c, client.JobsRequest{Job: id})
	p := page{title: "Job " + strconv.Itoa(id) + " · " + c.Name, section: sectionClusters, body: goneJobPage(c, id)}
	if err == nil && len(list.Jobs) > 0 {
		p.body = jobPage(v, c, list.Jobs[0], list.cost(list.Jobs[0]))
	}
	return p, err
}

const mostNodesLinked = 64

// nodeNames is nil for a job on too many nodes to name one by one.
func nodeNames(job client.JobDetail) []string {
	if names, err := slurm.ExpandHostlist(job.Nodes); err == nil && len(names) <= mostNodesLinked {
		return names
	}
	return nil
}

// firstQueue is for a job that may run in any of several.
func firstQueue(queues string) string {
	first, _, _ := strings.Cut(queues, ",")
	return first
}
