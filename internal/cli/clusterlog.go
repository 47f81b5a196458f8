package cli

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/lib/retry"
	"github.com/muster-hpc/muster/internal/pcs/history"
	"github.com/muster-hpc/muster/internal/protocol/apiclient"
)

// clusterLog is the part of `muster logs` that shows a cluster's logs and not a node's.
type clusterLog struct {
	kind string
	last int
}

const allRecords = -1

func (l *clusterLog) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVarP(&l.kind, "type", "t", "", "show the cluster's `log` and not a node's: scheduler, jobs or scaling")
	cmd.Flags().IntVarP(&l.last, "last", "n", allRecords, "with --type, begin with the last `N` records")
	cmd.Flags().Lookup("last").DefValue = "all"
}

func (l *clusterLog) checkArgs(cmd *cobra.Command, args []string) error {
	switch given := cmd.Flags().Changed; {
	case given("type") && len(args) == 2:
		return errors.New("--type chooses a log of the whole cluster; leave out either it or the node")
	case given("type") && len(args) == 1:
		if given("last") && (l.last < 0 || l.last > math.MaxInt32) {
			return fmt.Errorf("--last must be a number of records, not %d", l.last)
		}
		return nil
	case given("last"):
		return errors.New("--last is for a cluster's logs; choose one with --type")
	case len(args) != 2:
		return errors.New("usage: muster logs CLUSTER NODE, or muster logs CLUSTER --type scheduler|jobs|scaling")
	}
	return nil
}

const followLogEvery = 500 * time.Millisecond

// print goes on through a restart of the server, if it is to follow.
func (l *clusterLog) print(cmd *cobra.Command, c connection, cluster string, follow, asJSON bool) error {
	request := client.ClusterLogRequest{Cluster: cluster, LogQuery: history.LogQuery{Type: history.LogType(l.kind)}}
	if l.last != allRecords {
		request.Last = &l.last
	}
	for ctx, away := cmd.Context(), false; ; {
		page, err := client.GetClusterLog.Call(ctx, c, request)
		_, refused := errors.AsType[*apiclient.ReplyError](err)
		switch {
		case err == nil:
			request.Cluster, request.From, away = page.ClusterID, page.Next, false
			if err := printLogPage(cmd, request.Type, page, asJSON); err != nil || !page.More && !follow {
				return err
			}
		case refused || !follow || ctx.Err() != nil:
			return err
		case !away:
			away = true
			cmd.PrintErrln("The server does not answer; waiting for it.")
		}
		if !page.More && !retry.Sleep(ctx, followLogEvery) {
			return context.Cause(ctx)
		}
	}
}

func printLogPage(cmd *cobra.Command, kind history.LogType, page history.LogPage, asJSON bool) error {
	if page.Notice != "" {
		cmd.PrintErrln("Notice: " + printable(page.Notice))
	}
	if page.Dropped {
		cmd.PrintErrln("Notice: Some records here were rotated away before they were read.")
	}
	describe := map[history.LogType]func([]byte) (string, error){
		history.SchedulerLog: describeAs(describeMessage), history.JobLog: describeAs(describeCompletion), history.ScalingLog: describeAs(describeTransition),
	}[kind]
	out := bufio.NewWriter(cmd.OutOrStdout())
	for _, record := range page.Records {
		line := string(record)
		if !asJSON {
			var err error
			if line, err = describe(record); err != nil {
				return err
			}
		}
		_, _ = out.WriteString(line + "\n") // Flush reports a failure
	}
	return out.Flush()
}

// describeAs puts each record on one line, whatever its text holds.
func describeAs[R any](describe func(R) (time.Time, string)) func([]byte) (string, error) {
	return func(text []byte) (string, error) {
		var record R
		err := json.Unmarshal(text, &record)
		at, line := describe(record)
		return at.Local().Format(time.DateTime) + "  " + printable(line), err
	}
}

func describeMessage(r history.SchedulerRecord) (time.Time, string) {
	_, text, _ := strings.Cut(strings.TrimSpace(r.Message), "] ")
	return time.UnixMilli(r.Timestamp), r.Daemon + ": " + text
}

func describeCompletion(r history.JobRecord) (time.Time, string) {
	f := r.Fields
	line := fmt.Sprintf("job %d %s, exit %d:%d, user %s, queue %s", f.JobID, f.State, f.ExitStatus, f.ExitSignal, f.User, f.Partition)
	if started, err := time.Parse(time.RFC3339, f.StartTime+"Z"); err == nil && f.NodeList != "" {
		line += fmt.Sprintf(", %s on %s", time.Unix(r.Timestamp, 0).Sub(started), f.NodeList)
	}
	return time.Unix(r.Timestamp, 0), fmt.Sprintf("%s, name %q", line, f.Name)
}

func describeTransition(r history.ScalingRecord) (time.Time, string) {
	return time.UnixMilli(r.Timestamp), fmt.Sprintf("%s %s %s: %s", strings.TrimSpace(r.Node+" "+r.Details.InstanceID), r.Status, r.Reason, r.Description)
}
