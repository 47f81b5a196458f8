package cli

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/slurm"
)

// listNodes gathers every page.
func listNodes(ctx context.Context, request client.NodesRequest) (client.NodeList, error) {
	list := client.NodeList{Nodes: []client.Node{}}
	c, err := connect(ctx)
	for request.Limit = client.MaxNodesPage; err == nil; {
		var page client.NodeList
		page, err = client.ListNodes.Call(ctx, c, request)
		list.Nodes, request.NextToken = append(list.Nodes, page.Nodes...), page.NextToken
		if page.NextToken == "" {
			break
		}
	}
	return list, err
}

func nodesCommand() *cobra.Command {
	var request client.NodesRequest
	cmd := &cobra.Command{
		Use:     "nodes CLUSTER [--all]",
		Short:   "List a cluster's instances",
		Example: "  muster nodes demo --all --json",
		Args:    needsArgs(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			request.Cluster = args[0]
			list, err := listNodes(cmd.Context(), request)
			if err != nil {
				return err
			}
			if !request.All { // the history is in order of launch
				slices.SortFunc(list.Nodes, func(a, b client.Node) int {
					_, i := slurm.SplitNodeName(a.Name)
					_, j := slurm.SplitNodeName(b.Name)
					return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(i, j))
				})
			}
			var rows [][]string
			for _, n := range list.Nodes {
				reason := strings.TrimSuffix(string(n.Reason)+": "+n.Detail, ": ")
				rows = append(rows, []string{n.Name, n.InstanceID, n.InstanceType, n.Address, n.LaunchedAt.Local().Format(time.DateTime), string(n.State), reason})
			}
			return show(cmd, list.Nodes, table(rows, "NODE", "INSTANCE", "TYPE", "ADDRESS", "LAUNCHED", "STATE", "REASON"))
		},
	}
	cmd.Flags().BoolVar(&request.All, "all", false, "include the instances that have been terminated")
	return withJSON(cmd)
}
