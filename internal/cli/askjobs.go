package cli

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/server/backup"
	"github.com/muster-hpc/muster/internal/server/statedir"
	"github.com/muster-hpc/muster/internal/slurm"
)

// Each confirm function says what a command would end or delete, and asks. It is
// true at once if there is nobody to ask, or nothing to lose.

// maxLinesShown is how long a list may be, before a question or after a purge.
const maxLinesShown = 20

func indented(lines []string) string {
	if more := len(lines) - maxLinesShown; more > 1 {
		lines = append(slices.Clip(lines[:maxLinesShown]), fmt.Sprintf("and %d more", more))
	}
	return "  " + strings.Join(each(lines, printable), "\n  ") + "\n"
}

// jobsAtRisk describes the jobs that have nodes and that match. Unknown is not idle, so it has a line for that too.
func jobsAtRisk(clusters []client.ClusterStatus, match func(client.Job) bool) (lines []string) {
	for _, c := range clusters {
		if c.JobsError != "" {
			lines = append(lines, fmt.Sprintf("%s: any that run; they cannot be listed, as %s", c.Name, c.JobsError))
		}
		for _, job := range c.Jobs {
			if job.State != slurm.JobPending && job.State != slurm.JobCompleting && match(job) {
				lines = append(lines, fmt.Sprintf("%s: job %s (%s) of %s, on %s", c.Name, job.Label, shorten(job.Name, 40), job.User, job.Nodes))
			}
		}
	}
	return lines
}

func anyJob(client.Job) bool { return true }

func confirmJobs(cmd *cobra.Command, jobs []string, heading, question string) bool {
	if len(jobs) == 0 {
		return true
	}
	cmd.PrintErr(heading + "\n" + indented(jobs))
	return mayProceed(cmd, question)
}

// allClusters returns none if no server answers. Known is then false.
func allClusters(ctx context.Context) (clusters []client.ClusterStatus, known bool) {
	status, err := call(ctx, client.GetStatus, client.Empty{})
	return status.Clusters, err == nil
}

// clustersNamed prefers the present region, as the server does. If there is none, the command itself says so.
func clustersNamed(ctx context.Context, identifier string) []client.ClusterStatus {
	all, _ := allClusters(ctx)
	named := slices.DeleteFunc(all, func(c client.ClusterStatus) bool { return c.Name != identifier && c.ID != identifier })
	if i := slices.IndexFunc(named, func(c client.ClusterStatus) bool { return c.Region == currentRegion() }); i >= 0 {
		return named[i : i+1]
	}
	return named
}

func jobsOfInstallation(ctx context.Context, dir statedir.Dir) ([]client.ClusterStatus, []string) {
	clusters, known := allClusters(ctx)
	if !known && instancesMayRun(dir) {
		return nil, []string{"any that run; they cannot be listed, as no server answers"}
	}
	return clusters, jobsAtRisk(clusters, anyJob)
}

func confirmStop(cmd *cobra.Command, dir statedir.Dir) bool {
	if !willAsk(cmd) {
		return true
	}
	_, jobs := jobsOfInstallation(cmd.Context(), dir)
	return confirmJobs(cmd, jobs, "These jobs would be ended. Batch jobs that allow it start again after `muster up`.", "Stop Muster?")
}

func confirmPurge(cmd *cobra.Command, dir statedir.Dir) bool {
	if !willAsk(cmd) {
		return true
	}
	clusters, jobs := jobsOfInstallation(cmd.Context(), dir)
	if len(jobs) > 0 {
		cmd.PrintErr("These jobs would be killed:\n" + indented(jobs))
	}
	which := "every cluster"
	if len(clusters) > 0 {
		which += " (" + fault.SomeOf(each(clusters, func(c client.ClusterStatus) string { return c.Name }), maxNamesShown) + ")"
	}
	cmd.PrintErrf("This deletes for good what Muster keeps in %s:\n%s", dir, indented([]string{
		which + ", with its /home, its queue and its accounting",
		"every file system and bucket, and the data kept of deleted ones",
		"all stacks, secrets, keys and costs",
	}))
	return mayProceed(cmd, "Delete it all?")
}

func confirmReplace(cmd *cobra.Command, dir statedir.Dir, summary backup.Summary) bool {
	if _, err := os.Stat(dir.StorePath()); err != nil || !willAsk(cmd) {
		return true
	}
	cmd.PrintErrf("The clusters, queues, accounting, stacks, secrets and objects in %s would go back to %s.\n"+
		"Jobs that were submitted since are dropped, and those that were running then run again.\n", dir, summary.CreatedAt.Local().Format(time.DateTime))
	return mayProceed(cmd, "Replace the installation?")
}

// confirmEndingNode takes a host name or an instance's id, and a verb such as "Replace".
func confirmEndingNode(cmd *cobra.Command, cluster, node, verb string) bool {
	if !willAsk(cmd) {
		return true
	}
	list, _ := call(cmd.Context(), client.ListNodes, client.NodesRequest{Cluster: cluster}) // the command itself meets any failure
	if i := slices.IndexFunc(list.Nodes, func(n client.Node) bool { return n.InstanceID == node }); i >= 0 {
		node = list.Nodes[i].Name
	}
	heading := "These jobs would be ended. Slurm requeues those that allow it."
	match := func(job client.Job) bool { return slices.Contains(slurm.Job{Nodes: job.Nodes}.NodeNames(), node) }
	if node == "login" {
		heading, match = "Of these jobs, those started with srun or salloc on the login node would be ended.", anyJob
	}
	return confirmJobs(cmd, jobsAtRisk(clustersNamed(cmd.Context(), cluster), match), heading, fmt.Sprintf("%s %s?", verb, printable(node)))
}

func confirmCancel(cmd *cobra.Command, cluster string, id int) bool {
	if !willAsk(cmd) {
		return true
	}
	jobs := jobsAtRisk(clustersNamed(cmd.Context(), cluster), func(job client.Job) bool { return job.ID == id })
	return confirmJobs(cmd, jobs, "This job would be ended:", "Cancel it?")
}
