package cli

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/client"
)

func storageCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "storage",
		Short:   "Show what holds disk space, and restore or erase deleted data",
		Example: "  muster storage list",
	}
	cmd.AddCommand(listStorageCommand(), restoreStorageCommand(), removeStorageCommand())
	return cmd
}

func listStorageCommand() *cobra.Command {
	return withJSON(&cobra.Command{
		Use:   "list",
		Short: "List what holds disk space, in every region",
		Long: `Lists what is live, what is kept after a deletion, and strays, of which the store
knows nothing. A deleted file system or accounting database is kept for 7 days.
Homes and strays stay until they are removed.`,
		Example: "  muster storage list --json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			list, err := call(cmd.Context(), client.ListStorage, client.ListStorageRequest{})
			if err != nil {
				return err
			}
			var rows [][]string
			for _, item := range list.Items {
				rows = append(rows, []string{
					item.ID, string(item.Kind), string(item.State), sizeOf(item), cmp.Or(item.Owner, "-"), cmp.Or(item.Region, "-"), expiryOf(item),
					mostOf(item),
				})
			}
			return show(cmd, list.Items, table(rows, "ID", "KIND", "STATE", "SIZE", "OWNER", "REGION", "EXPIRES", "MOST"))
		},
	})
}

func sizeOf(item *client.StorageItem) string {
	if item.Bytes == nil {
		return "unknown"
	}
	return humanize.IBytes(uint64(*item.Bytes))
}

func mostOf(item *client.StorageItem) string {
	if len(item.Holders) == 0 {
		return "-"
	}
	return item.Holders[0].String()
}

const expiryLayout = "2006-01-02 15:04"

func expiryOf(item *client.StorageItem) string {
	switch {
	case item.State == client.StorageLive:
		return "-"
	case item.ExpiresAt.IsZero():
		return "never"
	case time.Now().After(item.ExpiresAt):
		return "once unused"
	}
	return item.ExpiresAt.Local().Format(expiryLayout)
}

// describeItem is a phrase such as "the accounting database of the cluster lab".
func describeItem(item *client.StorageItem) string {
	switch item.Kind {
	case client.StorageFileSystem:
		return "the files of " + item.ResourceID
	case client.StorageHome:
		return "the /home of the " + item.Owner
	case client.StorageAccounting:
		return "the accounting database of the " + item.Owner
	case client.StorageObjects:
		return "content that belongs to no object"
	}
	return "the state that a restore replaced"
}

// keptData says where the data went that an operation has deleted.
func (r *report) keptData(items []*client.StorageItem) {
	var rows [][]string
	for _, item := range items {
		until := "it is removed"
		if !item.ExpiresAt.IsZero() {
			until = item.ExpiresAt.Local().Format(expiryLayout)
		}
		rows = append(rows, []string{item.ID, describeItem(item) + ", until " + until})
	}
	r.section("Kept (`muster storage restore ID` brings one back, and `muster storage rm ID` erases it)", columns(rows))
}

func restoreStorageCommand() *cobra.Command {
	var request client.RestoreStorageRequest
	cmd := &cobra.Command{
		Use:   "restore ID [--cluster NAME]",
		Short: "Bring kept data, or a stray, back into use",
		Long: `A file system comes back under its old id, outside any stack. A cluster's /home
becomes a new file system. Accounting records are added to those of a cluster,
whose jobs run on meanwhile.`,
		Example: "  muster storage restore fs-0123456789abcdef0\n  muster storage restore slurm-pcs_abc123de45 --cluster lab",
		Args:    needsArgs(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			request.ID = args[0]
			restored, err := call(cmd.Context(), client.RestoreStorage, request)
			if err != nil {
				return err
			}
			return show(cmd, restored, describeRestored(restored))
		},
	}
	cmd.Flags().StringVar(&request.Cluster, "cluster", "", "add accounting records to the cluster `NAME` (default: the one with the old cluster's name)")
	return withJSON(cmd)
}

func describeRestored(restored client.Restored) string {
	var r report
	if restored.Cluster != "" {
		r.line("The cluster %s now has %s: its accounts, and %s in all.", restored.Cluster, describeItem(restored.From), english.Plural(restored.Jobs, "job", ""))
		r.line("See them with: muster exec %s -- sacct --allusers --duplicates --starttime 2000-01-01", restored.Cluster)
	} else {
		r.line("The file system %s in %s is ready to be mounted, with the files as they were left.", restored.FileSystemID, restored.Region)
		r.line("It was restored from %s.", describeItem(restored.From))
	}
	return r.String()
}

func removeStorageCommand() *cobra.Command {
	return withJSON(withYes(&cobra.Command{
		Use:   "rm ID...",
		Short: "Erase kept data, or a stray, for good",
		Long: `Says what would be erased, and at a terminal asks first. It refuses what is live,
and a file system that a node still has mounted, so it harms no job.`,
		Example: "  muster storage rm home-pcs_abc123de45",
		Args:    needsArgs(1, -1),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			c, err := connect(ctx)
			if err != nil {
				return err
			}
			var items []*client.StorageItem
			for _, id := range args {
				var found client.StorageList
				if id == "" { // it would ask for everything
					return errors.New("an id is empty; `muster storage list` shows them")
				}
				if err := c.Call(ctx, "ListStorage", client.ListStorageRequest{ID: id}, &found); err != nil {
					return err
				}
				items = append(items, found.Items...)
			}
			lines := each(items, func(item *client.StorageItem) string {
				return printable(fmt.Sprintf("%s: %s (%s)", item.ID, describeItem(item), sizeOf(item)))
			})
			if !mayProceed(cmd, strings.Join(lines, "\n")+"\nErase that for good?") {
				return errors.New("nothing was erased")
			}
			for i, item := range items {
				if _, err := client.RemoveStorage.Call(ctx, c, client.RemoveStorageRequest{ID: item.ID}); err != nil {
					return err
				}
				if !wantsJSON(cmd) {
					_, _ = fmt.Fprintf(cmd.OutOrStdout(), "Erased %s.\n", lines[i]) // the rest are erased, seen or not
				}
			}
			return show(cmd, items, "")
		},
	}))
}
