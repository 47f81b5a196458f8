// Package cli is the muster command. Apart from starting and stopping the
// server and keeping images, it is a client of the server's API.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"syscall"

	"github.com/spf13/cobra"
)

// version is set by the Makefile.
var version string

func currentVersion() string {
	if info, ok := debug.ReadBuildInfo(); version == "" && ok {
		return info.Main.Version
	}
	return version
}

// exitStatus is the failure of a command on a node, which has said for itself what went wrong.
type exitStatus int

func (e exitStatus) Error() string { return fmt.Sprintf("the command exited with status %d", int(e)) }

// Main runs the command line and returns the exit status.
func Main(args []string) int {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()

	root := rootCommand()
	root.SetArgs(args)

	err := root.ExecuteContext(ctx)
	if status, ok := err.(exitStatus); ok { //nolint:errorlint // a wrapped status has more to say
		return int(status)
	}
	if err == nil {
		return 0
	}
	if errors.Is(err, context.Canceled) {
		err = errors.New("interrupted")
	}
	fmt.Fprintln(os.Stderr, "muster:", err)
	return 1
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "muster",
		Short: "AWS Parallel Computing Service on your own machines",
		Long: `Muster serves the PCS API and runs real, elastic Slurm behind it.

Start with "muster demo". MUSTER_HOME holds an installation's state and its
optional muster.yaml; MUSTER_CACHE holds node images.`,
		Version:           currentVersion(),
		PersistentPreRunE: becomeRoot,
		SilenceErrors:     true,
		SilenceUsage:      true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
	})
	root.AddCommand(
		serveCommand(), upCommand(), downCommand(), doctorCommand(), backupCommand(), restoreCommand(), storageCommand(), imageCommand(),
		demoCommand(), createCommand(), checkCommand(), deployCommand(), destroyCommand(), stacksCommand(), adoptCommand(),
		execCommand(), shellCommand(), copyCommand(), consoleCommand(), envCommand(), keysCommand(), tokenCommand(),
		statusCommand(), nodesCommand(), jobsCommand(), logsCommand(), costCommand(), whyCommand(), versionCommand(),
		resumeCommand(), cancelCommand(), drainCommand(), undrainCommand(), replaceCommand(), rehearseCommand(), injectCommand(),
	)
	completeNames(root)
	return root
}

// needsArgs is cobra.RangeArgs with an error that shows the right form. A negative most is no limit.
func needsArgs(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || most >= 0 && len(args) > most {
			return fmt.Errorf("usage: %s %s", cmd.Parent().CommandPath(), cmd.Use)
		}
		return nil
	}
}

func versionCommand() *cobra.Command {
	return withJSON(&cobra.Command{
		Use:     "version",
		Short:   "Print Muster's version",
		Example: "  muster version --json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			info := struct {
				Version  string `json:"version"`
				Go       string `json:"go"`
				Platform string `json:"platform"`
			}{currentVersion(), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
			return show(cmd, info, fmt.Sprintf("muster %s (%s, %s)\n", info.Version, info.Go, info.Platform))
		},
	})
}
