package slurm

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
)

// retired is what has left the cluster and must stay in slurm.conf for now, out of use. When it reads its
// files, Slurm fails every job that names a partition or a node which they lack (_sync_jobs_to_conf,
// in 24.11), though the job may be running elsewhere, as with "-p fast,slow" or a --nodelist to choose from.
type retired struct {
	Queues []string `json:"queues,omitempty"`
	// Nodes has the cores of each, by its name. Slurm also fails a job on a node whose cores have changed.
	Nodes map[string]Settings `json:"nodes,omitempty"`
	// occupied names the Nodes that a job is still on, as when a group was deleted while Slurm was away.
	occupied []string
}

var coreSettings = []string{"CPUs", "Sockets", "CoresPerSocket", "ThreadsPerCore"}

func (r retired) addTo(conf confFile) confFile {
	for _, name := range slices.Sorted(maps.Keys(r.Nodes)) {
		conf.nodes = append(conf.nodes, append(Settings{{"NodeName", name}, {"State", "FUTURE"}}, r.Nodes[name]...))
	}
	for _, name := range r.Queues {
		conf.partitions = append(conf.partitions, Settings{{"PartitionName", name}, {"Nodes", noNodes}, {"Hidden", "YES"}, {"State", "INACTIVE"}})
	}
	return conf
}

// retire works out what the next files must keep. Live is nil if slurmctld cannot be asked.
//
// squeue does not show the other queues of a running job, so a queue always stays for one load more. Deleting
// its partition takes it out of every job's list, the reconfiguration saves that, and the next load finds it gone.
// A node always stays for one load more too, as a job that names it may be submitted at any moment until then.
func (c *Controller) retire(ctx context.Context, earlier retired, before, after confFile, live *liveConfig) (next retired, err error) {
	for _, name := range slices.Concat(earlier.Queues, before.queueNames()) {
		if _, known := live.partition(name); after.partition(name) == nil && (known || live == nil) {
			next.Queues = append(next.Queues, name)
		}
	}

	next.Nodes = map[string]Settings{}
	staying := after.nodeLines()
	for _, lines := range []map[string]Settings{earlier.Nodes, before.nodeLines()} {
		for name, line := range lines {
			if staying[name] == nil {
				next.Nodes[name] = onlySet(line, coreSettings)
			}
		}
	}
	if live == nil || len(next.Nodes) == 0 { // any of them may be named
		return next, nil
	}
	jobs, err := c.Jobs(ctx)
	var named, held []string
	for _, job := range jobs {
		named, held = append(named, namesIn(job.NamedNodes)...), append(held, job.NodeNames()...)
	}
	next.occupied = among(slices.Sorted(maps.Keys(next.Nodes)), held)
	// Of a job that is completing, squeue leaves out the nodes that are done with it, and Slurm still needs those.
	if !slices.ContainsFunc(jobs, func(job Job) bool { return job.State == JobCompleting }) {
		for _, name := range except(slices.Collect(maps.Keys(earlier.Nodes)), slices.Concat(named, held)) {
			delete(next.Nodes, name)
		}
	}
	return next, err
}

// vacate sets retired nodes down, so that Slurm requeues or fails the jobs that are on them.
func (c *Controller) vacate(ctx context.Context, nodes []string) error {
	if len(nodes) == 0 {
		return nil
	}
	return c.update(ctx, nodes, "state=down", "reason="+Reason("it has left the cluster"))
}

func (l *liveConfig) partition(name string) (settings Settings, known bool) {
	if l != nil {
		settings, known = l.Partitions[name]
	}
	return settings, known
}

// deletePartitions returns those that Slurm let go. It refuses while a reservation or a waiting job has one as its own.
func (c *Controller) deletePartitions(ctx context.Context, names []string) (deleted []string) {
	for _, name := range names {
		if _, err := c.run(ctx, "scontrol", "delete", "partitionname="+name); err == nil {
			deleted = append(deleted, name)
		}
	}
	return deleted
}

// cancelStranded ends the jobs that have only retired queues, as when a queue was deleted while Slurm was away.
func (c *Controller) cancelStranded(ctx context.Context, queues []string) error {
	jobs, err := c.Jobs(ctx)
	stranded := slices.DeleteFunc(jobs, func(job Job) bool { return !job.ConfinedTo(queues...) })
	return errors.Join(err, c.CancelJobs(ctx, RefsOf(stranded)))
}

// reopen is for new queues that have a retired one's name, and so would be given its state.
func (c *Controller) reopen(ctx context.Context, queues []string) (err error) {
	for _, name := range queues {
		_, failure := c.run(ctx, "scontrol", "update", "partitionname="+name, "state=up")
		err = errors.Join(err, failure)
	}
	return err
}

// shrunkenReservations says which of them lose nodes with the next files.
func (l *liveConfig) shrunkenReservations(after confFile) (notices []string) {
	staying := after.nodeLines()
	for _, name := range slices.Sorted(maps.Keys(l.reservations)) {
		lost := slices.DeleteFunc(namesIn(l.reservations[name]), func(node string) bool { return staying[node] != nil || node == "(null)" })
		if len(lost) > 0 {
			notices = append(notices, "The reservation "+name+" has lost "+strings.Join(lost[:min(len(lost), 8)], ",")+
				", which left the cluster. Slurm deletes a reservation that has no node left, and holds its jobs.")
		}
	}
	return notices
}
