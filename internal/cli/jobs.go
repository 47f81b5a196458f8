package cli

import (
	"cmp"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/client"
)

func jobsCommand() *cobra.Command {
	var request client.JobsRequest
	cmd := &cobra.Command{
		Use:     "jobs CLUSTER",
		Short:   "List the jobs that wait, each with why, and those that run",
		Example: "  muster jobs demo\n  muster jobs demo --state waiting --queue batch --json",
		Args:    needsArgs(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			c, err := connect(cmd.Context())
			if err != nil {
				return err
			}
			jobs := []client.JobDetail{}
			for request.Cluster = args[0]; request.Offset == len(jobs); request.Offset += client.MaxPageSize {
				list, err := client.ListJobs.Call(cmd.Context(), c, request)
				if err != nil {
					return err
				}
				jobs = append(jobs, list.Jobs...)
			}
			var rows [][]string
			for _, j := range jobs {
				id := strconv.Itoa(j.ID)
				if j.Label != id {
					id += " (" + j.Label + ")"
				}
				rows = append(rows, []string{id, j.Name, j.User, j.Queue, j.State, cmp.Or(j.Why, j.Nodes)})
			}
			return show(cmd, jobs, table(rows, "JOB", "NAME", "USER", "QUEUE", "STATE", "WHY IT WAITS, OR NODES"))
		},
	}
	cmd.Flags().StringVar(&request.State, "state", "", "only those that are waiting, or running")
	cmd.Flags().StringVar(&request.Queue, "queue", "", "only those of one queue")
	cmd.Flags().StringVar(&request.Node, "node", "", "only those on one node")
	return withJSON(cmd)
}
