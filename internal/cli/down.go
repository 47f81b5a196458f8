package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/lib/retry"
	"github.com/muster-hpc/muster/internal/pcs/downtime"
	"github.com/muster-hpc/muster/internal/provider/kubernetes"
	"github.com/muster-hpc/muster/internal/provider/local"
	"github.com/muster-hpc/muster/internal/provider/local/supervisor"
	"github.com/muster-hpc/muster/internal/server"
	"github.com/muster-hpc/muster/internal/server/config"
	"github.com/muster-hpc/muster/internal/server/statedir"
)

func downCommand() *cobra.Command {
	var purge bool
	cmd := &cobra.Command{
		Use:   "down",
		Short: "Stop the server and every instance",
		Long: `Stops the server and every instance, also after a crash. Running jobs are sent
SIGTERM first, and have their cluster's KillWait (30 seconds) to end. Clusters, their
/home and their queued jobs come back with "muster up", and batch jobs start again.

With --purge, all of that is deleted, with buckets and file systems; no job is warned,
and no shutdown script is run. Images, muster.yaml and files that Muster did not
write are kept.

At a terminal it asks first if a job would be ended or data deleted.`,
		Example: "  muster down\n  muster down --purge --yes",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := refuseRemote("down"); err != nil {
				return err
			}
			paths, err := config.Locate()
			if err != nil {
				return err
			}
			act := stopInstallation
			if purge {
				act = purgeInstallation
			}
			entries, err := os.ReadDir(paths.State)
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
			if len(entries) == 0 {
				return show(cmd, nil, "There is no installation in "+paths.State+".\n")
			}
			if !statedir.Dir(paths.State).IsInstallation() {
				return show(cmd, nil, "There is no installation in "+paths.State+". Muster did not write what is there, so it is untouched.\n")
			}
			message, err := act(cmd, statedir.Dir(paths.State))
			if err != nil {
				return err
			}
			return show(cmd, nil, message)
		},
	}
	cmd.Flags().BoolVar(&purge, "purge", false, "delete every cluster, with its /home, and all other state")
	return withYes(cmd)
}

// stopInstallation returns what to tell the user.
func stopInstallation(cmd *cobra.Command, dir statedir.Dir) (string, error) {
	ctx := cmd.Context()
	ensureServerForJobs(cmd, dir)
	if !confirmStop(cmd, dir) {
		return "", errors.New("nothing was stopped")
	}
	stopping, err := prepareToStop(ctx, cmd.ErrOrStderr())
	if err != nil {
		return "", err
	}
	lock, err := takeFromServer(ctx, dir)
	if err != nil {
		return "", err
	}
	defer func() { _ = lock.Close() }()
	if instancesMayRun(dir) {
		if err := dir.SetStop(downtime.Stop{At: time.Now().UTC(), JobsWarned: stopping.JobsWarned}); err != nil {
			cmd.PrintErrln("The next server will not know that the nodes were stopped on purpose:", err)
		}
	}
	return describeInterrupted(stopping.Jobs) + "Muster is down.\n", endInstances(ctx, dir, false)
}

// purgeInstallation returns what to tell the user.
func purgeInstallation(cmd *cobra.Command, dir statedir.Dir) (string, error) {
	if !confirmPurge(cmd, dir) {
		return "", errors.New("nothing was deleted")
	}
	lock, err := takeFromServer(cmd.Context(), dir)
	if err != nil {
		return "", err
	}
	defer func() { _ = lock.Close() }()
	if err := endInstances(cmd.Context(), dir, true); err != nil {
		return "", err
	}
	kept, err := dir.Purge()
	message := "Muster is down, and its state is deleted.\n"
	kept = slices.DeleteFunc(kept, func(path string) bool { return path == filepath.Join(string(dir), config.FileName) })
	if len(kept) > 0 {
		message += "These are untouched, as the server did not write them, or something is mounted in them:\n" + indented(kept)
	}
	return message, err
}

func endInstances(ctx context.Context, dir statedir.Dir, purge bool) error {
	return errors.Join(local.Shutdown(ctx, dir.ProviderDir()), stopPods(ctx, dir, purge))
}

// instancesMayRun errs on the side of false, and is for the moment before they are ended.
func instancesMayRun(dir statedir.Dir) bool {
	if pid, _ := supervisorPID(dir); pid != 0 {
		return true
	}
	pods, _ := dir.Kubernetes()
	last, _ := dir.Stop()
	return pods.Installation != "" && !pods.Copied && last.At.IsZero()
}

// supervisorPID returns 0 unless the local provider's instances may be running.
func supervisorPID(dir statedir.Dir) (int, error) {
	providerDir, err := supervisor.ResolveDir(dir.ProviderDir())
	if err != nil {
		return 0, err
	}
	return supervisor.PID(providerDir)
}

// serverPatience is how long `down` waits for a server that it needs only to warn jobs.
const serverPatience = 30 * time.Second

// ensureServerForJobs starts a server if instances have outlived the last, as only a server can reach their jobs.
func ensureServerForJobs(cmd *cobra.Command, dir statedir.Dir) {
	process, err := dir.ServerProcess()
	if err != nil || process.PID == 0 && !instancesMayRun(dir) {
		return
	}
	if process.PID == 0 {
		cmd.PrintErrln("Instances run with no server, so one is being started to warn their jobs.")
	} else if !process.Starting {
		return
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), serverPatience)
	defer cancel()
	if _, _, err := ensureServer(ctx, dir, serverFlags{}); err != nil && cmd.Context().Err() == nil {
		cmd.PrintErrln("Jobs cannot be warned:", err)
	}
}

// prepareToStop warns jobs, runs shutdown scripts and saves Slurm's state. If no server answers, `down` goes on without.
func prepareToStop(ctx context.Context, progress io.Writer) (client.Stopping, error) {
	var last client.Stopping
	for {
		stopping, err := call(ctx, client.PrepareToStop, client.Empty{})
		if err != nil {
			return last, ctx.Err()
		}
		for _, failure := range stopping.Failures[min(len(last.Failures), len(stopping.Failures)):] {
			_, _ = fmt.Fprintf(progress, "Jobs may not have been warned in %s\n", printable(failure))
		}
		switch {
		case !stopping.WarningJobs && stopping.ShuttingDown == 0:
			return stopping, nil
		case stopping.EndingJobs > 0 && last.EndingJobs == 0:
			_, _ = fmt.Fprintf(progress, "Waiting up to %s for jobs that were sent SIGTERM: %d\n", time.Until(stopping.JobsDeadline).Round(time.Second), stopping.EndingJobs)
		case stopping.ShuttingDown != last.ShuttingDown:
			_, _ = fmt.Fprintf(progress, "Waiting for shutdown scripts: %d\n", stopping.ShuttingDown)
		}
		last = stopping
		if !retry.Sleep(ctx, 100*time.Millisecond) {
			return last, ctx.Err()
		}
	}
}

// stopGrace is how long a server has to stop before it is killed.
const stopGrace = 10 * time.Second

// takeFromServer stops the folder's server, if any, and locks out another.
func takeFromServer(ctx context.Context, dir statedir.Dir) (io.Closer, error) {
	ctx, cancel := context.WithTimeout(ctx, 3*stopGrace)
	defer cancel()
	started := time.Now()
	for {
		lock, err := dir.LockForUpkeep()
		if !errors.Is(err, statedir.ErrLocked) {
			return lock, err
		}
		pid, err := dir.ServerPID()
		if err != nil {
			return nil, err
		}
		signal := syscall.SIGTERM
		if time.Since(started) > stopGrace {
			signal = syscall.SIGKILL
		}
		if pid != 0 {
			if err := syscall.Kill(pid, signal); err != nil && !errors.Is(err, syscall.ESRCH) {
				return nil, fmt.Errorf("stop the server (process %d): %w", pid, err)
			}
		}
		if !retry.Sleep(ctx, 10*time.Millisecond) {
			if pid == 0 {
				return nil, fmt.Errorf("a `muster down` or `muster restore` is at work in %s; try again when it has ended", dir)
			}
			return nil, fmt.Errorf("the server (process %d) has not stopped: %w", pid, ctx.Err())
		}
	}
}

// stopPods ends an installation's Pods, if it ever had any, where its last server had them.
func stopPods(ctx context.Context, dir statedir.Dir, purge bool) error {
	last, err := dir.Kubernetes()
	if err != nil || last.Installation == "" || last.Copied {
		return err
	}
	options, err := server.RecordedKubernetes(dir, last)
	if err == nil {
		err = kubernetes.Shutdown(ctx, options, purge)
	}
	if err != nil {
		return fmt.Errorf("the server has stopped, but its Pods may still run in the namespace %s at %s: %w. If that Kubernetes is gone for good, delete %s",
			last.Namespace, last.Server, err, dir.KubernetesPath())
	}
	return nil
}
