package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/lib/retry"
	"github.com/muster-hpc/muster/internal/provider/image"
	"github.com/muster-hpc/muster/internal/server/config"
	"github.com/muster-hpc/muster/internal/server/statedir"
)

func upCommand() *cobra.Command {
	var flags serverFlags
	cmd := &cobra.Command{
		Use:   "up",
		Short: "Start the server in the background",
		Long: `Builds the node image if it is missing, starts the server in the background, and
returns when the API answers. If muster.yaml or Muster itself has changed since the
server started, it restarts the server, which leaves jobs running.

After "muster down" or a crash of the host, it lists the jobs that did not survive,
and those that start again.`,
		Example: `  muster up && eval "$(muster env)"`,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := up(cmd, flags)
			return err
		},
	}
	flags.addTo(cmd)
	return cmd
}

const startTimeout = 2 * time.Minute

func up(cmd *cobra.Command, flags serverFlags) (connection, error) {
	ctx := cmd.Context()
	paths, settings, err := flags.prepare(ctx)
	if err != nil {
		return connection{}, err
	}
	if settings.UsesLocal() { // the image is built here, not by the server, so that the user sees the progress
		images, err := image.Open(paths.Cache)
		if err == nil {
			_, err = images.EnsureUsable(ctx, cmd.ErrOrStderr())
		}
		if err != nil {
			return connection{}, err
		}
	}
	dir := statedir.Dir(paths.State)
	c, started, err := ensureServer(ctx, dir, flags)
	if err != nil {
		return c, err
	}
	running := c.server
	differs := func(listen, egress string) bool {
		return egress != "" && egress != running.Egress || !sameAddress(listen, running.Listen)
	}
	change := ""
	if running.Version != currentVersion() {
		change = "Muster's version"
	} else if settings.Digest() != running.Settings || differs(settings.Listen, settings.Egress) {
		change = config.FileName
	}
	switch {
	case started:
	case differs(flags.listen, flags.egress):
		pid, _ := dir.ServerPID() // it was just read
		return c, fmt.Errorf("the server is running already, with --listen %s --egress %s; to change that, stop it "+
			"(`kill %d` keeps jobs running, `muster down` does not) and run this again", running.Listen, running.Egress, pid)
	case change == "":
	case !running.Background:
		return c, fmt.Errorf("%s has changed since `muster serve` started; restart that (`systemctl restart muster` for the service), which leaves jobs running", change)
	default:
		cmd.PrintErrln(change, "has changed, so the server is restarting. Jobs run on.")
		if c, err = restartServer(ctx, dir, flags); err != nil {
			return c, err
		}
	}
	if flags.acceptStore {
		cmd.PrintErrln("The store is used as it is. Any instance that it does not know is being ended, with its jobs. " +
			"Data that it does not know is kept: `muster storage list` shows it as stray.")
	}
	interrupted, err := dir.TakeInterruptedJobs()
	if err != nil {
		cmd.PrintErrln("The server's log names the jobs that were interrupted, as", err)
	}
	_, err = fmt.Fprintf(cmd.OutOrStdout(), "Muster is up at %s, with egress %s.\n%s", c.Endpoint, c.server.Egress, describeInterrupted(interrupted))
	return c, err
}

// ensureServer starts a server unless the folder has one, and waits for it to answer.
func ensureServer(ctx context.Context, dir statedir.Dir, flags serverFlags) (c connection, started bool, err error) {
	pid, err := dir.ServerPID()
	var ended <-chan error
	started = err == nil && pid == 0
	if started {
		ended, err = startServer(dir, flags)
	}
	if err == nil {
		c, err = awaitServer(ctx, dir, ended)
	}
	return c, started, err
}

func stopServer(ctx context.Context, dir statedir.Dir) error {
	lock, err := takeFromServer(ctx, dir)
	if err != nil {
		return err
	}
	return lock.Close()
}

func restartServer(ctx context.Context, dir statedir.Dir, flags serverFlags) (connection, error) {
	if err := stopServer(ctx, dir); err != nil {
		return connection{}, err
	}
	c, _, err := ensureServer(ctx, dir, flags)
	return c, err
}

// sameAddress reports whether a server that listens at have satisfies --listen.
func sameAddress(asked, have string) bool {
	return asked == "" || strings.HasSuffix(asked, ":0") || strings.Replace(asked, "localhost:", "127.0.0.1:", 1) == have
}

// startServer returns a channel that receives the server's last words if it ends.
func startServer(dir statedir.Dir, flags serverFlags) (<-chan error, error) {
	self, err := os.Executable()
	if err = errors.Join(err, dir.Create()); err != nil {
		return nil, err
	}
	log, err := dir.OpenLog()
	if err != nil {
		return nil, err
	}
	logStart, err := log.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, errors.Join(err, log.Close())
	}
	cmd := exec.Command(self, append([]string{"serve", "--background"}, flags.args()...)...)
	cmd.Stderr = log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return nil, errors.Join(err, log.Close())
	}
	ended := make(chan error, 1)
	go func() {
		defer func() { _ = log.Close() }()
		status := cmd.Wait()
		words, _ := io.ReadAll(io.NewSectionReader(log, logStart, 4096)) // the status is told whatever was read
		ended <- fmt.Errorf("the server did not start (%w): %s", status, strings.TrimPrefix(strings.TrimSpace(string(words)), "muster: "))
	}()
	return ended, nil
}

// awaitServer returns once the server answers and has settled. If a server that this command started ends, ended says why.
func awaitServer(ctx context.Context, dir statedir.Dir, ended <-chan error) (connection, error) {
	deadline := time.After(startTimeout)
	for {
		c, err := connect(ctx)
		if err == nil && !c.server.Settling {
			return c, nil
		}
		if !retry.Sleep(ctx, 20*time.Millisecond) {
			return c, ctx.Err()
		}
		select {
		case failure := <-ended:
			// Another `muster up` may have won the race for the folder.
			if pid, _ := dir.ServerPID(); pid == 0 {
				return c, failure
			}
		case <-deadline:
			return c, fmt.Errorf("gave up after %s, and %s may say why: %w", startTimeout, dir.LogPath(), err)
		default:
		}
	}
}
