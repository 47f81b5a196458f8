package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/examples"
	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/protocol/unixuser"
)

const (
	demoStack = "demo"
	// demoCluster is the template's default name.
	demoCluster = "demo"
	demoTimeout = 5 * time.Minute
)

func demoCommand() *cobra.Command {
	var flags serverFlags
	cmd := &cobra.Command{
		Use:     "demo",
		Short:   "Start Muster, deploy a small cluster, and run an MPI job from zero nodes",
		Example: "  muster demo --egress none",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := up(cmd, flags)
			if err != nil {
				return err
			}
			ctx, cancel := context.WithTimeout(cmd.Context(), demoTimeout)
			defer cancel()
			d := demo{c, cmd.OutOrStdout()}
			if err := d.createCluster(ctx); err != nil {
				return err
			}
			return d.runJob(ctx)
		},
	}
	flags.addTo(cmd)
	return cmd
}

type demo struct {
	muster connection
	out    io.Writer
}

func (d demo) say(format string, args ...any) { _, _ = fmt.Fprintf(d.out, format, args...) }

// createCluster deploys the example template, and keeps what an earlier demo made.
func (d demo) createCluster(ctx context.Context) error {
	deploying := deployment{server: d.muster, stack: demoStack, file: "cluster.yaml", body: []byte(examples.ClusterTemplate)}
	earlier, err := deploying.existing(ctx)
	if err == nil && earlier.Status.Busy() {
		_, err = follow(ctx, d.muster, demoStack, earlier.ID, d.out)
	}
	if err != nil {
		return err
	}
	d.say("Deploying examples/cloudformation/cluster.yaml as the stack %s.\n", demoStack)
	result, err := deploying.run(ctx, d.out)
	if err == nil {
		err = result.failure()
	}
	if err == nil {
		d.say("%s\n", result.headline())
	}
	return err
}

func (d demo) runJob(ctx context.Context) error {
	if err := d.run(ctx, "cat > hello.c && mpicc -o hello hello.c", examples.MPIHello); err != nil {
		return fmt.Errorf("compile the MPI program: %w", err)
	}
	self := shellWord(os.Args[0])
	if os.Getenv("SUDO_USER") != "" {
		self = "sudo " + self
	}
	d.say(`
Nodes start when a job needs them, and go after a minute idle. Things to try next:

  %[1]s shell demo    # then sinfo, sbatch, squeue
  %[1]s status
  %[1]s stacks demo   # its resources, and what has no effect here
  eval "$(%[1]s env)" && aws pcs list-clusters
  %[1]s down --purge  # removes it all
`, self)
	for _, command := range []string{"sinfo", "srun --nodes=4 --ntasks-per-node=2 ./hello"} {
		d.say("\n$ %s\n", command)
		if err := d.run(ctx, command, ""); err != nil {
			return fmt.Errorf("%s: %w", command, err)
		}
	}
	return nil
}

func (d demo) run(ctx context.Context, script, input string) error {
	request := client.ExecRequest{Cluster: demoCluster, Command: link.Command{User: unixuser.Default, Args: []string{"sh", "-c", script}}}
	stream, err := d.muster.start(ctx, request, strings.NewReader(input))
	if err != nil {
		return err
	}
	defer func() { _ = stream.Close() }()
	defer context.AfterFunc(ctx, func() { _ = stream.Close() })()
	if err := finish(stream, d.out, d.out); ctx.Err() == nil {
		return err
	}
	return ctx.Err()
}
