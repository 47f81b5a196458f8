package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/cloudformation/stack"
)

// outcome is what deploy and destroy print under --json.
type outcome struct {
	Action    client.Action `json:"action"`
	Succeeded bool          `json:"succeeded"`
	client.StackDetail
	// KeptData is what the operation has deleted, and can be restored.
	KeptData []*client.StorageItem `json:"keptData,omitempty"`
	took     time.Duration
}

func await(ctx context.Context, c connection, name string, started client.Started, began time.Time, log io.Writer) (o outcome, err error) {
	o.Action = started.Action
	if o.Action == client.ActionNone {
		o.Succeeded = true
		o.StackDetail, err = client.GetStack.Call(ctx, c, client.StackRequest{Stack: started.StackID})
		return o, err
	}
	o.StackDetail, err = follow(ctx, c, name, started.StackID, log)
	o.took, o.Succeeded = time.Since(began), o.Status == map[client.Action]stack.Status{
		client.ActionCreate: stack.CreateComplete, client.ActionUpdate: stack.UpdateComplete, client.ActionDelete: stack.DeleteComplete,
	}[o.Action]
	if err != nil {
		return o, err
	}
	kept, err := client.ListStorage.Call(ctx, c, client.ListStorageRequest{DeletedBy: started.StackID})
	if err != nil {
		_, _ = fmt.Fprintf(log, "`muster storage list` shows any data that is kept; it cannot be listed now: %v\n", err) // the operation stands
	}
	o.KeptData = kept.Items
	return o, nil
}

func (o outcome) failure() error {
	if o.Succeeded {
		return nil
	}
	return failureOf(o.Stack)
}

func (o outcome) headline() string {
	if o.Action == client.ActionNone {
		return fmt.Sprintf("The stack %s is up to date.", o.Name)
	}
	return fmt.Sprintf("The stack %s is %sd (%.1f s).", o.Name, o.Action, o.took.Seconds())
}

// print returns the operation's failure, if it failed.
func (o outcome) print(cmd *cobra.Command) error {
	if wantsJSON(cmd) {
		return errors.Join(o.failure(), printJSON(cmd.OutOrStdout(), o))
	}
	var r report
	if err := o.failure(); err != nil {
		r.keptData(o.KeptData) // a rollback deletes too
		cmd.PrintErr(r.String())
		return err
	}
	r.line("%s", o.headline())
	if o.Action != client.ActionDelete {
		if o.Action != client.ActionNone && o.Reason != "" { // what could not be cleaned up
			r.line("%s", o.Reason)
		}
		r.values("Outputs", o.Outputs)
		r.notices(o.Notices)
	}
	r.keptData(o.KeptData)
	return show(cmd, o, r.String())
}
