package cli

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/client"
)

// interventionCommand completes a command that takes a cluster and one thing in it, and prints one sentence.
func interventionCommand[Request any](
	cmd *cobra.Command, operation client.Operation[Request, client.Outcome], request func(cluster, subject string) (Request, error),
) *cobra.Command {
	cmd.Args = needsArgs(2, 2)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		in, err := request(args[0], args[1])
		if err != nil {
			return err
		}
		outcome, err := call(cmd.Context(), operation, in)
		if err != nil {
			return err
		}
		return show(cmd, outcome, printable(outcome.Message)+"\n")
	}
	return withJSON(cmd)
}

func drainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "drain CLUSTER NODE",
		Short:   "Let a node finish its jobs, and give it no more",
		Example: `  muster drain demo compute-1 --reason "slow disk"`,
	}
	reason := cmd.Flags().String("reason", "", "what sinfo -R is to show")
	return interventionCommand(cmd, client.DrainNode, func(cluster, node string) (client.DrainRequest, error) {
		return client.DrainRequest{NodeRequest: client.NodeRequest{Cluster: cluster, Node: node}, Reason: *reason}, nil
	})
}

func undrainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "undrain CLUSTER NODE",
		Short:   "Put a node that is drained or down back in service",
		Example: "  muster undrain demo compute-1",
	}
	return interventionCommand(cmd, client.UndrainNode, func(cluster, node string) (client.NodeRequest, error) {
		return client.NodeRequest{Cluster: cluster, Node: node}, nil
	})
}

func replaceCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "replace CLUSTER NODE",
		Short:   "End a node's instance once its jobs have ended, so that it gets a new one",
		Example: "  muster replace demo compute-1\n  muster replace demo compute-1 --now\n  muster replace demo login --now",
	}
	now := cmd.Flags().Bool("now", false, "do not wait for its jobs; Slurm requeues those that allow it")
	return interventionCommand(withYes(cmd), client.ReplaceNode, func(cluster, node string) (client.ReplaceRequest, error) {
		if *now && !confirmEndingNode(cmd, cluster, node, "Replace") {
			return client.ReplaceRequest{}, errors.New("nothing was replaced")
		}
		return client.ReplaceRequest{NodeRequest: client.NodeRequest{Cluster: cluster, Node: node}, Now: *now}, nil
	})
}

func cancelCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "cancel CLUSTER JOB", Short: "Cancel a job, whoever owns it", Example: "  muster cancel demo 42"}
	return interventionCommand(withYes(cmd), client.CancelJob, func(cluster, job string) (client.CancelRequest, error) {
		id, err := strconv.Atoi(job)
		if err != nil {
			return client.CancelRequest{}, fmt.Errorf("JOB must be a number from the first column of `muster jobs %s`, not %q", cluster, job)
		}
		if !confirmCancel(cmd, cluster, id) {
			return client.CancelRequest{}, errors.New("nothing was cancelled")
		}
		return client.CancelRequest{Cluster: cluster, Job: id}, nil
	})
}

func resumeCommand() *cobra.Command {
	return withJSON(&cobra.Command{
		Use:     "resume CLUSTER [GROUP]",
		Short:   "Let a group that failed boots have paused launch again",
		Example: "  muster resume demo compute",
		Args:    needsArgs(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			resumed, err := call(cmd.Context(), client.Resume, client.ResumeRequest{Cluster: args[0], Group: strings.Join(args[1:], "")})
			if err != nil {
				return err
			}
			outcome := "Nothing was paused."
			if len(resumed.Groups) > 0 {
				outcome = "Resumed " + strings.Join(resumed.Groups, ", ") + "."
			}
			return show(cmd, resumed, outcome+"\n")
		},
	})
}
