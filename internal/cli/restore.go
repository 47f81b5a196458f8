package cli

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/server/backup"
	"github.com/muster-hpc/muster/internal/server/config"
	"github.com/muster-hpc/muster/internal/server/statedir"
)

type restoreFlags struct{ replace, takeOver bool }

func restoreCommand() *cobra.Command {
	var flags restoreFlags
	var check bool
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Put a backup into the state folder",
		Long: `Checks all of a backup, and then puts it into MUSTER_HOME, which must be down.
"muster up" then brings back its clusters with their queued jobs and accounting.
Batch jobs that were running start again from the beginning.

Restore only a file that you trust: it brings its own keys and muster.yaml.`,
		Example: `  muster restore --check muster.zip
  muster down && muster restore --replace muster.zip && muster up`,
		Args: needsArgs(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			archive, err := backup.Open(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			defer func() { _ = archive.Close() }()
			result := struct {
				backup.Summary
				backup.Outcome
			}{Summary: archive.Summary}
			message := fmt.Sprintf("%s is whole: %s.\n", args[0], describeBackup(archive.Summary))
			if !check {
				if result.Outcome, err = restore(cmd, archive, flags); err != nil {
					return err
				}
				message = fmt.Sprintf("Restored %s.\nStart it with `muster up`.\n", describeBackup(archive.Summary))
			}
			message += describeMissing(archive.Summary) + describeKeys(result.Keys)
			if result.Displaced != "" {
				message += "The files that it replaced are in " + result.Displaced + ".\n"
			}
			return show(cmd, result, message)
		},
	}
	cmd.Flags().BoolVar(&flags.replace, "replace", false, "replace the installation that is there, keeping its keys, /home and file systems")
	cmd.Flags().BoolVar(&check, "check", false, "only read the file through, and say whether it is whole")
	cmd.Flags().BoolVar(&flags.takeOver, "take-over", false, "on Kubernetes, adopt the Pods and claims of an original that is gone for good")
	cmd.MarkFlagsMutuallyExclusive("replace", "check")
	cmd.MarkFlagsMutuallyExclusive("take-over", "check")
	return withYes(withJSON(cmd))
}

func restore(cmd *cobra.Command, archive *backup.Archive, flags restoreFlags) (outcome backup.Outcome, err error) {
	if err := refuseRemote("restore"); err != nil {
		return outcome, err
	}
	paths, err := config.Locate()
	if err != nil {
		return outcome, err
	}
	dir := statedir.Dir(paths.State)
	if dir.HasForeignBackupDir() {
		return outcome, fmt.Errorf("a restore works in %s, which has files that Muster did not write; move them away, or set MUSTER_HOME to another folder", dir.BackupDir())
	}
	if err := dir.Create(); err != nil {
		return outcome, err
	}
	lock, err := dir.LockForUpkeep()
	if err != nil {
		return outcome, err
	}
	defer func() { _ = lock.Close() }()
	// Instances outlive a server that was killed.
	if pid, err := supervisorPID(dir); err != nil || pid != 0 {
		return outcome, cmp.Or(err, fmt.Errorf("the instances of %s are still running; stop them with `muster down`", dir))
	}
	if flags.replace && !confirmReplace(cmd, dir, archive.Summary) {
		return outcome, errors.New("nothing was restored")
	}
	before, _ := dir.Kubernetes() // a record that cannot be read gives no right to any Pod
	if outcome, err = archive.Restore(cmd.Context(), dir, paths.Cache, flags.replace); err != nil {
		return outcome, err
	}
	return outcome, settlePods(cmd, dir, before, flags.takeOver)
}

// settlePods keeps a copy from adopting or ending the Pods of its original, whose label it has.
// Before is the folder's record from before the restore.
func settlePods(cmd *cobra.Command, dir statedir.Dir, before statedir.Kubernetes, takeOver bool) error {
	pods, err := dir.Kubernetes()
	if err != nil || pods.Installation == "" {
		return err
	}
	wasOwner := before.Installation == pods.Installation && !before.Copied
	pods.Copied = !takeOver && !wasOwner
	if pods.Copied {
		cmd.PrintErrf("The Pods and claims in the namespace %s stay the original's. To run beside it, set another kubernetes.namespace in %s; "+
			"if it is gone for good, restore again with --replace --take-over.\n", pods.Namespace, config.FileName)
	}
	return dir.SetKubernetes(pods)
}

func describeKeys(keys backup.Keys) (lines string) {
	say := func(format string, names []string) {
		if len(names) > 0 {
			lines += fmt.Sprintf(format, strings.Join(names, ", "))
		}
	}
	say("These keys go on working: %s.\n", keys.Kept)
	say("These keys of the backup do not work, as the replaced installation had revoked or never had them: %s.\n", keys.Dropped)
	say("Warning: these keys of the backup work again, even if they were revoked after it: %s.\n", keys.Restored)
	return lines
}
