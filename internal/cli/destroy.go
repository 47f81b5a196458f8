package cli

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/client"
)

func destroyCommand() *cobra.Command {
	var planOnly bool
	cmd := &cobra.Command{
		Use:   "destroy STACK [--plan] [--yes]",
		Short: "Delete a stack and its resources",
		Long: `Says which nodes, jobs and data go with the stack, and deletes it. At a terminal
it asks first if a job would be cancelled or data deleted. File systems and
accounting are kept for 7 days, and homes until removed; see "muster storage".`,
		Example: "  muster destroy demo --plan",
		Args:    needsArgs(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, request, log := cmd.Context(), client.StackRequest{Stack: args[0]}, cmd.ErrOrStderr()
			c, err := connect(ctx)
			if err != nil {
				return err
			}
			plan, err := client.PlanDelete.Call(ctx, c, request)
			if err != nil {
				return err
			}
			if planOnly {
				return printPlan(cmd, plan)
			}
			if !confirm(cmd, plan, "Delete") {
				return errors.New("nothing was deleted")
			}
			began := time.Now()
			started, err := client.DeleteStack.Call(ctx, c, request)
			if err != nil {
				return err
			}
			result, err := await(ctx, c, plan.Stack, started, began, log)
			if err != nil {
				return err
			}
			return result.print(cmd)
		},
	}
	cmd.Flags().BoolVar(&planOnly, "plan", false, "delete nothing, and show what would go")
	return withJSON(withYes(cmd))
}

// confirm says what a plan does to nodes, jobs and data. At a terminal it asks first if that is harm.
func confirm(cmd *cobra.Command, plan client.Plan, verb string) bool {
	var r report
	if r.impact(plan); r.Len() > 0 {
		cmd.PrintErrln(strings.TrimPrefix(r.String(), "\n"))
	}
	harms := len(plan.Jobs) > 0 || slices.ContainsFunc(plan.Data, func(d client.DataImpact) bool { return d.Lost })
	return !harms || mayProceed(cmd, verb+" the stack "+plan.Stack+"?")
}
