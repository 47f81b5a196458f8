package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/provider/local/supervisor"
	"github.com/muster-hpc/muster/internal/server/backup"
	"github.com/muster-hpc/muster/internal/server/config"
)

const notInBackup = "It does not hold /home, shared file systems or images."

func backupCommand() *cobra.Command {
	var replace bool
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Write the running installation to one file",
		Long: `Writes clusters, stacks, objects, keys, muster.yaml, and each cluster's queue of
jobs and accounting database to one file, while jobs run on. The file appears
only when it is whole. It holds every key, so keep it as you would them.
If a controller does not answer, the rest is written and the command fails.

` + notInBackup,
		Example: `  muster backup /srv/backups/muster-$(date +%F).zip`,
		Args:    needsArgs(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, name := cmd.Context(), args[0]
			c, err := connect(ctx)
			if err = cmp.Or(err, checkBackupName(name, replace)); err != nil {
				return err
			}
			saved, err := backup.Save(ctx, name, func(file io.Writer) error { return c.receiveBackup(ctx, file) })
			if err != nil {
				return err
			}
			err = show(cmd, saved, fmt.Sprintf("Wrote %s, %s.\n%s\n", saved.File, describeBackup(saved.Summary), notInBackup))
			if err == nil && len(saved.Missing) > 0 {
				err = fmt.Errorf("%s is incomplete, though it can be restored.\n%s", saved.File, strings.TrimSpace(describeMissing(saved.Summary)))
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&replace, "replace", false, "replace FILE if it exists, once the new backup is whole")
	return withJSON(cmd)
}

func checkBackupName(name string, replace bool) error {
	if name == "" || name == "-" {
		return errors.New("name a file; a backup is read back before it counts, so it cannot go to standard output")
	}
	if info, err := os.Lstat(name); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a plain file; name one, such as muster.zip", name)
	} else if err == nil && !replace {
		return fmt.Errorf("%s exists; name another file, or pass --replace", name)
	}
	paths, err := config.Locate()
	if err != nil {
		return err
	}
	state, stateErr := supervisor.ResolveDir(paths.State)
	folder, err := supervisor.ResolveDir(filepath.Dir(name))
	if err = cmp.Or(stateErr, err); err == nil && strings.HasPrefix(string(folder)+"/", string(state)+"/") {
		return fmt.Errorf("%s is inside the state folder, so it would be in every later backup and be lost with the folder; name a file elsewhere", name)
	}
	return err
}

func (c *connection) receiveBackup(ctx context.Context, to io.Writer) error {
	conn, err := client.Backup.Open(ctx, c, client.Empty{})
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	_, err = link.NewStream(conn).Wait(to, io.Discard)
	if errors.Is(err, link.ErrCut) {
		err = errors.New("the server went away, so no backup was written")
	}
	return cmp.Or(ctx.Err(), err)
}

func describeBackup(summary backup.Summary) string {
	names := each(summary.Clusters, func(c backup.Cluster) string { return strconv.Quote(c.Name) })
	return fmt.Sprintf("a backup of %s with the clusters: %s", summary.CreatedAt.Local().Format(time.DateTime), cmp.Or(strings.Join(names, ", "), "none"))
}

func describeMissing(summary backup.Summary) (lines string) {
	for _, c := range summary.Missing {
		lines += fmt.Sprintf("It lacks the queue and accounting of the cluster %q in %s: %s.\n", c.Name, c.Region, c.Reason)
	}
	return lines
}
