package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/lib/retry"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/pcs/diagnosis"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

func logsCommand() *cobra.Command {
	var follow bool
	var ofCluster clusterLog
	cmd := &cobra.Command{
		Use:   "logs [-f] CLUSTER NODE|--type LOG",
		Short: "Show a node's boot and its scripts' output, or a cluster's logs",
		Long: `Shows the timeline of a node's latest instance: its launch, its user data, each
script with its output, exit code and duration, and how it ended. NODE may also
be an instance's id, or a group's name for the latest instance of that group.

With --type it shows one of the cluster's logs: "scheduler" has the messages of
Slurm's daemons, "jobs" a record for each run of a job that has ended, and
"scaling" each step of each node. With --json they have the forms of PCS's logs.`,
		Example: "  muster logs demo compute-1\n  muster logs -f demo compute\n  muster logs demo --type jobs --last 20\n  muster logs -f demo --type scaling --json",
		Args:    ofCluster.checkArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			asJSON := wantsJSON(cmd)
			c, err := connect(cmd.Context())
			if err != nil {
				return err
			}
			if len(args) == 1 {
				return ofCluster.print(cmd, c, args[0], follow, asJSON)
			}
			out, all := cmd.OutOrStdout(), []diagnosis.Event{}
			printer := &timelinePrinter{out: out}
			err = c.readLogs(cmd.Context(), client.LogsRequest{Cluster: args[0], Node: args[1]}, func(logs client.Logs) (bool, error) {
				switch {
				case !asJSON:
					return follow, printer.print(logs)
				case !follow:
					all = append(all, logs.Events...)
					return false, nil
				}
				for _, event := range logs.Events {
					if err := json.NewEncoder(out).Encode(event); err != nil {
						return false, err
					}
				}
				return true, nil
			})
			if printer.finish(); err == nil && asJSON && !follow {
				return printJSON(out, all)
			}
			return err
		},
	}
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "go on until the instance has ended, or with --type for ever")
	ofCluster.addFlags(cmd)
	return withJSONUsage(cmd, "print a JSON array of events, or with -f or --type one on each line")
}

const followEvery = 100 * time.Millisecond

// readLogs gives take all that there is of one instance's timeline, and then
// whatever is added, for as long as take returns true and the instance lasts.
func (c connection) readLogs(ctx context.Context, request client.LogsRequest, take func(client.Logs) (follow bool, err error)) error {
	for {
		logs, err := client.GetLogs.Call(ctx, c, request)
		if err != nil {
			return err
		}
		request.Node, request.From = logs.Node.InstanceID, logs.Next
		follow, err := take(logs)
		if err != nil || !logs.More && (!follow || logs.Node.State == cluster.Terminated) {
			return err
		}
		if !logs.More && !retry.Sleep(ctx, followEvery) {
			return ctx.Err()
		}
	}
}

// timelinePrinter prints each event with the seconds since the launch.
type timelinePrinter struct {
	out      io.Writer
	launched time.Time
	// midLine is true while the last line of a step's output has not ended.
	midLine bool
}

func (p *timelinePrinter) print(logs client.Logs) error {
	var text strings.Builder
	if node := logs.Node; p.launched.IsZero() {
		p.launched = node.LaunchedAt
		fmt.Fprintf(&text, "%s, instance %s, launched %s\n", node.Name, node.InstanceID, node.LaunchedAt.Local().Format(time.DateTime))
	}
	for _, event := range logs.Events {
		if event.Kind == link.EntryOutput {
			p.writeOutput(&text, event.Text)
			continue
		}
		p.endLine(&text)
		fmt.Fprintf(&text, "%9.3f s  %s\n", event.Time.Sub(p.launched).Seconds(), printable(describeEvent(event)))
	}
	_, err := io.WriteString(p.out, text.String())
	return err
}

func (p *timelinePrinter) writeOutput(text *strings.Builder, output string) {
	for line := range strings.Lines(output) {
		if !p.midLine {
			text.WriteString("             | ")
		}
		p.midLine = true
		if text.WriteString(printableOutput(line)); strings.HasSuffix(line, "\n") {
			p.endLine(text)
		}
	}
}

func (p *timelinePrinter) endLine(w io.Writer) {
	if p.midLine {
		_, _ = io.WriteString(w, "\n") // the next write reports a closed output
	}
	p.midLine = false
}

func (p *timelinePrinter) finish() { p.endLine(p.out) }

func describeEvent(event diagnosis.Event) string {
	switch {
	case event.Kind == diagnosis.Milestone:
		return strings.TrimSuffix(strings.TrimSpace(event.Status+" "+string(event.Reason))+": "+event.Text, ": ")
	case event.Kind == link.EntryFailed || event.Step() == "":
		return event.Summary()
	default:
		return event.Step() + ": " + event.Summary()
	}
}
