package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/lib/problem"
)

func statusCommand() *cobra.Command {
	var watching bool
	cmd := &cobra.Command{
		Use:     "status [CLUSTER] [--watch]",
		Short:   "Show clusters, node groups, queues, jobs and notices",
		Example: "  muster status demo --watch",
		Args:    needsArgs(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			status, err := readStatus(cmd.Context(), args)
			if err != nil {
				return err
			}
			if !watching {
				return show(cmd, status, describeStatus(status))
			}
			return watch(cmd.Context(), cmd.OutOrStdout(), func() (string, error) {
				status, err := readStatus(cmd.Context(), args)
				return describeStatus(status), err
			})
		},
	}
	cmd.Flags().BoolVarP(&watching, "watch", "w", false, "keep it up to date until interrupted")
	withJSON(cmd).MarkFlagsMutuallyExclusive("watch", "json")
	return cmd
}

// readStatus keeps only the cluster that args names, if it names one.
func readStatus(ctx context.Context, args []string) (status client.Status, err error) {
	status, err = call(ctx, client.GetStatus, client.Empty{})
	if err != nil {
		return status, err
	}
	for _, name := range args {
		status.Clusters = slices.DeleteFunc(status.Clusters, func(c client.ClusterStatus) bool { return c.Name != name && c.ID != name })
		if len(status.Clusters) == 0 {
			return status, fmt.Errorf("there is no cluster %q; `muster status` lists them", name)
		}
		status.Problems = slices.DeleteFunc(status.Problems, func(p problem.Problem) bool { return p.ClusterID != "" && p.Cluster != name && p.ClusterID != name })
	}
	return status, nil
}

func describeStatus(status client.Status) string {
	var text strings.Builder
	host := status.Host
	fmt.Fprintf(&text, "Muster %s at http://%s, egress %s\n", status.Server.Version, status.Server.Listen, status.Server.Egress)
	fmt.Fprintf(&text, "Nodes advertise %d vCPUs and %.1f GiB", host.NodeCPUs, float64(host.NodeMemoryMiB)/1024)
	if host.CPUs > 0 { // Kubernetes has no one host
		fmt.Fprintf(&text, " of the host's %d and %.1f GiB", host.CPUs, float64(host.MemoryMiB)/1024)
	}
	if host.CPUs > 0 && (host.NodeCPUs > host.CPUs || host.NodeMemoryMiB > host.MemoryMiB) {
		fmt.Fprintf(&text, ": overcommitted, CPU %.1f times and memory %.1f times",
			float64(host.NodeCPUs)/float64(host.CPUs), float64(host.NodeMemoryMiB)/float64(host.MemoryMiB))
	}
	text.WriteString("\n")
	for _, p := range status.Problems {
		describeProblem(&text, p)
	}
	if len(status.Clusters) == 0 {
		text.WriteString("\nThere are no clusters. `muster create NAME` makes one.\n")
	}
	for _, c := range status.Clusters {
		describeCluster(&text, c, problem.Stopping(problem.Affecting(c.ID, status.Problems)))
	}
	return text.String()
}

func describeProblem(text *strings.Builder, p problem.Problem) {
	heading := "PROBLEM"
	if p.Severity == problem.Warning {
		heading = "Warning"
	}
	if p.ClusterID != "" {
		heading += " in " + p.Cluster
	}
	fmt.Fprintf(text, "\n%s: %s, since %s\n  %s\n", heading, p.Code, p.Since.Local().Format(time.DateTime), printable(p.Cause))
	if p.Fix != "" {
		fmt.Fprintf(text, "  %s\n", printable(p.Fix))
	}
}

// maxJobsShown keeps a long queue from pushing the rest off the screen.
const maxJobsShown = 20

func describeCluster(text *strings.Builder, c client.ClusterStatus, stopping []problem.Problem) {
	place := c.Region
	if c.Stack != "" {
		place += ", stack " + c.Stack
	}
	state := string(c.Status)
	if len(stopping) > 0 {
		state += " but impaired (" + strings.Join(each(stopping, func(p problem.Problem) string { return string(p.Code) }), ", ") + ")"
	}
	fmt.Fprintf(text, "\nCluster %s (%s, %s): %s, Slurm %s\n", c.Name, c.ID, place, state, c.SlurmVersion)
	var groups, queues, jobs [][]string
	var remarks, notices []string
	remarkOn := func(subject string, r client.Resource) {
		for _, message := range r.Errors {
			remarks = append(remarks, fmt.Sprintf("Error (%s): %s", subject, message))
		}
		for _, message := range r.Notices {
			notices = append(notices, fmt.Sprintf("Notice (%s): %s", subject, message))
		}
	}
	remarkOn("cluster", c.Resource)
	for _, budget := range c.Budgets {
		remarks = append(remarks, describeBudget(budget))
	}
	for _, g := range c.Groups {
		status := string(g.Status)
		if g.Paused {
			status += ", paused"
		}
		groups = append(groups, []string{g.Name, status, g.InstanceType, strconv.Itoa(g.Instances), strconv.Itoa(g.Min), strconv.Itoa(g.Max)})
		remarkOn("group "+g.Name, g.Resource)
	}
	for _, q := range c.Queues {
		queues = append(queues, []string{q.Name, string(q.Status), strings.Join(q.Groups, ",")})
		remarkOn("queue "+q.Name, q.Resource)
	}
	for _, j := range c.Jobs[:min(len(c.Jobs), maxJobsShown)] {
		jobs = append(jobs, []string{strconv.Itoa(j.ID), j.Name, j.User, j.Queue, j.State, cmp.Or(j.Nodes, j.Note, j.Reason)})
	}
	if more := len(c.Jobs) - maxJobsShown; more > 0 {
		remarks = append(remarks, fmt.Sprintf("%d more jobs are not shown; --json has them all.", more))
	}
	if c.JobsError != "" {
		remarks = append(remarks, "Jobs are unknown: "+c.JobsError)
	}

	section := func(rows [][]string, header ...string) {
		if len(rows) > 0 {
			text.WriteString(strings.ReplaceAll("\n"+strings.TrimRight(table(rows, header...), "\n "), "\n", "\n  ") + "\n")
		}
	}
	section(groups, "GROUP", "STATUS", "TYPE", "UP", "MIN", "MAX")
	section(queues, "QUEUE", "STATUS", "GROUPS")
	section(jobs, "JOB", "NAME", "USER", "QUEUE", "STATE", "NODES OR REASON")
	remarks = append(remarks, notices...)
	if len(remarks) > 0 {
		text.WriteString("\n")
	}
	for _, remark := range remarks {
		fmt.Fprintf(text, "  %s\n", printable(remark))
	}
}
