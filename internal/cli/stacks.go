package cli

import (
	"cmp"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/cloudformation/stack"
)

func stacksCommand() *cobra.Command {
	var following bool
	cmd := &cobra.Command{
		Use:     "stacks [STACK [--follow]]",
		Short:   "List the region's stacks, or show one",
		Example: "  muster stacks demo --follow",
		Args:    needsArgs(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 1 {
				return showStack(cmd, args[0], following)
			}
			if following {
				return errors.New("--follow is for one stack; name it")
			}
			list, err := call(cmd.Context(), client.ListStacks, client.Empty{})
			if err != nil {
				return err
			}
			var rows [][]string
			for _, s := range list.Stacks {
				rows = append(rows, []string{s.Name, string(s.Status), s.ChangedAt.Local().Format(time.DateTime), shorten(s.Description, 80)})
			}
			return show(cmd, list.Stacks, table(rows, "STACK", "STATUS", "CHANGED", "DESCRIPTION"))
		},
	}
	cmd.Flags().BoolVarP(&following, "follow", "f", false, "first show the latest operation, to its end, and fail if that does")
	return withJSON(cmd)
}

func showStack(cmd *cobra.Command, name string, following bool) error {
	c, err := connect(cmd.Context())
	if err != nil {
		return err
	}
	s, err := client.GetStack.Call(cmd.Context(), c, client.StackRequest{Stack: name})
	if err != nil {
		return err
	}
	var failure error
	if following {
		if s, err = follow(cmd.Context(), c, s.Name, s.ID, cmd.ErrOrStderr()); err != nil {
			return err
		}
		if s.Status != stack.CreateComplete && s.Status != stack.UpdateComplete && s.Status != stack.DeleteComplete {
			failure = failureOf(s.Stack)
		}
	}
	if wantsJSON(cmd) {
		return errors.Join(failure, printJSON(cmd.OutOrStdout(), s))
	}
	var r report
	r.line("Stack %s (%s): %s", s.Name, s.Region, s.Status)
	if s.Reason != "" && failure == nil {
		r.line("%s", s.Reason)
	}
	var rows [][]string
	for _, resource := range s.Resources {
		rows = append(rows, []string{resource.Name, resource.Type, string(resource.Status), resource.ID})
	}
	lines := columns(rows)
	for i, resource := range s.Resources {
		if resource.Status.Failed() {
			lines[i] += "\n" + resource.Reason
		}
	}
	r.values("Parameters", s.Parameters)
	r.section("Resources", lines)
	r.values("Outputs", s.Outputs)
	r.notices(s.Notices)
	return cmp.Or(failure, show(cmd, s, r.String()))
}
