package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

func rehearseCommand() *cobra.Command {
	var draft cluster.Draft
	var shell bool
	cmd := &cobra.Command{
		Use:   "rehearse CLUSTER GROUP [--script FILE] [--shell]",
		Short: "Boot one throw-away node of a group, and watch its scripts",
		Long: `Boots a node with the group's image, user data and scripts, outside every queue,
streams what happens, and throws the node away. It works on a paused group, and a
failure does not count against the group. The shared file systems are the real ones.

--script tries a file from this machine, with no upload. It takes the place of the
group's script of the same name, or else of the one that has been failing, or else
runs after the last of nodeBootstrapped.`,
		Example: "  muster rehearse demo compute --script setup.sh --shell",
		Args:    needsArgs(2, 2),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			request := client.RehearseRequest{Cluster: args[0], Group: args[1]}
			if cmd.Flags().Changed("script") {
				if draft.Content, err = readDraft(draft.FileName); err != nil {
					return err
				}
				request.Draft = &draft
			} else if draft.Replaces != "" {
				return errors.New("--replace says where --script goes; give that too")
			}
			return rehearse(cmd, request, shell)
		},
	}
	cmd.Flags().StringVar(&draft.FileName, "script", "", "a script on this machine to try")
	cmd.Flags().StringVar(&draft.Replaces, "replace", "", "the name of the group's script whose place it takes")
	cmd.Flags().BoolVar(&shell, "shell", false, "open a root shell on the node when its boot has ended, well or not")
	return cmd
}

func readDraft(name string) ([]byte, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, fmt.Errorf("--script: %w", err)
	}
	defer func() { _ = file.Close() }()
	content, err := io.ReadAll(io.LimitReader(file, client.MaxDraftBytes+1))
	if len(content) > client.MaxDraftBytes {
		err = fmt.Errorf("%s is larger than the limit of %d KiB; put it in a bucket and update the group", name, client.MaxDraftBytes>>10)
	}
	return content, err
}

func rehearse(cmd *cobra.Command, request client.RehearseRequest, shell bool) error {
	c, err := connect(cmd.Context())
	if err != nil {
		return err
	}
	conn, err := client.Rehearse.Open(cmd.Context(), c, request)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	var rehearsal client.Rehearsal
	if _, payload, err := link.NewStream(conn).Receive(); err != nil || json.Unmarshal(payload, &rehearsal) != nil {
		return link.ErrCut
	}
	if rehearsal.Note != "" {
		cmd.PrintErrln(rehearsal.Note)
	}

	outcome, err := c.watchBoot(cmd.Context(), client.LogsRequest{Cluster: request.Cluster, Node: rehearsal.InstanceID}, cmd.OutOrStdout())
	if err != nil {
		return err
	}
	if shell {
		cmd.PrintErrln("The node lasts until this shell ends.")
		err = runAttached(cmd, withTerminal(client.ExecRequest{Cluster: request.Cluster, Node: rehearsal.InstanceID, Command: link.Command{User: "root"}}))
	}
	if outcome.Kind == link.EntryFailed {
		return errors.New("the boot failed: " + printable(outcome.Text))
	}
	return err
}

// watchBoot prints a boot, and returns the entry that ends it.
func (c connection) watchBoot(ctx context.Context, request client.LogsRequest, out io.Writer) (outcome link.Entry, err error) {
	printer := &timelinePrinter{out: out}
	defer printer.finish()
	var node client.Node
	err = c.readLogs(ctx, request, func(logs client.Logs) (bool, error) {
		for _, event := range logs.Events {
			if event.Kind == link.EntryBooted || event.Kind == link.EntryFailed {
				outcome = event.Entry
			}
		}
		node = logs.Node
		return outcome.Kind == "", printer.print(logs)
	})
	if err == nil && outcome.Kind == "" {
		err = errors.New("the node ended before its boot did: " + printable(node.Detail))
	}
	return outcome, err
}
