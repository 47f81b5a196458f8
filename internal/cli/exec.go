package cli

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/protocol/unixuser"
)

func addTargetFlags(cmd *cobra.Command, request *client.ExecRequest) {
	cmd.Flags().StringVar(&request.Node, "node", "", "a node that is up, an instance id, or controller (default: the login node)")
	cmd.Flags().StringVar(&request.Command.User, "user", unixuser.Default, "the user to be")
}

func execCommand() *cobra.Command {
	var request client.ExecRequest
	cmd := &cobra.Command{
		Use:   "exec CLUSTER [--node NODE] [--user USER] -- COMMAND...",
		Short: "Run a command on a cluster's login node",
		Long: `Runs a command in the user's home, and passes its input, output and exit status
through. It runs on the cluster's login node (a static group in no queue) if
there is one, and otherwise on a built-in one that has the same /home.`,
		Example: `  muster exec demo -- srun -N2 hostname
  muster exec demo -- sbatch < job.sh
  muster exec demo --node controller --user root -- tail /var/log/slurmctld.log`,
		Args: needsArgs(2, -1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if dash := cmd.ArgsLenAtDash(); dash >= 0 && dash != 1 {
				return errors.New("usage: muster " + cmd.Use)
			}
			request.Cluster, request.Command.Args = args[0], args[1:]
			return runAttached(cmd, request)
		},
	}
	addTargetFlags(cmd, &request)
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		return errors.New(err.Error() + "; put -- before the command, so that its flags are its own")
	})
	return cmd
}

func shellCommand() *cobra.Command {
	var request client.ExecRequest
	cmd := &cobra.Command{
		Use:     "shell CLUSTER [--node NODE] [--user USER]",
		Short:   "Open a shell on a cluster's login node",
		Example: "  muster shell demo",
		Args:    needsArgs(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			request.Cluster = args[0]
			return runAttached(cmd, withTerminal(request))
		},
	}
	addTargetFlags(cmd, &request)
	return cmd
}

// withTerminal asks for a terminal if this process has one.
func withTerminal(request client.ExecRequest) client.ExecRequest {
	if term.IsTerminal(syscall.Stdin) {
		request.Command.Terminal = new(ownTerminal())
	}
	return request
}

func ownTerminal() link.Terminal {
	columns, rows, _ := term.GetSize(syscall.Stdin) // zero is a size too: unknown
	return link.Terminal{Type: cmp.Or(os.Getenv("TERM"), "xterm"), Rows: uint16(rows), Columns: uint16(columns)}
}

// runAttached runs a command as if it were this process: with its streams, its
// terminal and its signals.
func runAttached(cmd *cobra.Command, request client.ExecRequest) error {
	c, err := connect(cmd.Context())
	if err != nil {
		return err
	}
	stream, err := c.start(cmd.Context(), request, cmd.InOrStdin())
	if err != nil {
		return err
	}
	defer func() { _ = stream.Close() }()
	if request.Command.Terminal != nil {
		saved, err := term.MakeRaw(syscall.Stdin)
		if err != nil {
			return err
		}
		defer func() { _ = term.Restore(syscall.Stdin, saved) }()
	}
	signals := make(chan os.Signal, 4)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGWINCH)
	defer signal.Stop(signals)
	go forwardSignals(stream, signals, request.Command.Terminal != nil)
	return finish(stream, cmd.OutOrStdout(), cmd.ErrOrStderr())
}

// forwardSignals passes Ctrl-C on, as srun counts them. SIGTERM, or a third
// Ctrl-C, hangs up, so that a command which ignores them cannot hold the user.
func forwardSignals(stream *link.Stream, signals <-chan os.Signal, terminal bool) {
	interrupts := 0
	for received := range signals {
		switch {
		case received == syscall.SIGWINCH:
			if terminal {
				_ = stream.SendJSON(link.FrameResize, ownTerminal()) // finish reports a broken stream
			}
		case received == syscall.SIGINT && interrupts < 2:
			interrupts++
			go func() { _ = stream.Send(link.FrameSignal, []byte{byte(syscall.SIGINT)}) }() // it may queue behind input
		default:
			_ = stream.Close()
		}
	}
}

// start starts a command and feeds it stdin.
func (c connection) start(ctx context.Context, request client.ExecRequest, stdin io.Reader) (*link.Stream, error) {
	conn, err := client.Exec.Open(ctx, c, request)
	if err != nil {
		return nil, err
	}
	stream := link.NewStream(conn)
	go stream.Feed(context.WithoutCancel(ctx), stdin) // an interrupt is the command's to handle
	return stream, nil
}

func finish(stream *link.Stream, stdout, stderr io.Writer) error {
	code, err := stream.Wait(stdout, stderr)
	if errors.Is(err, link.ErrCut) {
		return link.ErrCut
	} else if err == nil && code != 0 {
		return exitStatus(code)
	}
	return err
}
