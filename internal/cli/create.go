package cli

import (
	"cmp"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/examples"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/server/config"
)

func createCommand() *cobra.Command {
	var instanceType string
	var least, most int
	var idle time.Duration
	var accounting bool
	cmd := &cobra.Command{
		Use:   "create CLUSTER [--type TYPE] [--min N] [--max N]",
		Short: "Create a cluster, with one node group and one queue, without a template",
		Long: `Creates a cluster with the node group "compute" and the default queue "batch".

It is a stack of the same name, so "muster destroy" removes it. To go further, copy
examples/cloudformation/cluster.yaml, which it is made from, and deploy that to the stack.`,
		Example: "  muster create lab --type c7a.xlarge --max 16 --accounting",
		Args:    needsArgs(1, 1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			ctx, name := cmd.Context(), args[0]
			size, err := sizeFor(most)
			if err != nil {
				return err
			} else if least < 0 || least > most {
				return fmt.Errorf("--min: must be from 0 to --max, which is %d, not %d", most, least)
			}
			if idle < time.Second || idle%time.Second != 0 {
				return fmt.Errorf("--idle: must be whole seconds, and 1s or more, not %s", idle)
			}
			if err := cmp.Or(cluster.CheckClusterName("the cluster's name", name), checkInstanceType(instanceType)); err != nil {
				return err
			}
			mode := map[bool]string{false: "NONE", true: "STANDARD"}[accounting]
			d := deployment{stack: name, file: "cluster.yaml", body: []byte(examples.ClusterTemplate)}
			d.parameters, err = parseParameters([]string{
				"ClusterName=" + name, "Size=" + size, "InstanceType=" + instanceType, "Accounting=" + mode,
				"MinNodes=" + strconv.Itoa(least), "MaxNodes=" + strconv.Itoa(most), "IdleSeconds=" + strconv.Itoa(int(idle.Seconds())),
			})
			if err != nil {
				return err
			}
			if d.server, err = connect(ctx); err != nil {
				return err
			}
			if err := d.survey(ctx); err != nil {
				return err
			} else if d.updates {
				return fmt.Errorf("a stack named %s exists already; choose another name, or remove it with `muster destroy %[1]s`", name)
			}
			result, err := d.run(ctx, cmd.ErrOrStderr())
			if err != nil {
				return err
			}
			if err := result.print(cmd); err != nil || wantsJSON(cmd) {
				return err
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "\nRun a job with: muster exec %s -- srun hostname\n", name)
			return err
		},
	}
	cmd.Flags().StringVar(&instanceType, "type", "c7a.large", "the nodes' instance `TYPE`, AWS's or one from muster.yaml")
	cmd.Flags().IntVar(&least, "min", 0, "keep `N` nodes up at all times")
	cmd.Flags().IntVar(&most, "max", 4, "run at most `N` nodes")
	cmd.Flags().Var(spanFlag(&idle, time.Minute), "idle", "end a node that has had no job for this long")
	cmd.Flags().BoolVar(&accounting, "accounting", false, "run Slurm's accounting")
	return withJSON(cmd)
}

// checkInstanceType leaves it to a server elsewhere, whose own types are not known here.
func checkInstanceType(name string) error {
	if os.Getenv(endpointVariable) != "" {
		return nil
	}
	settings, err := loadSettings()
	if err != nil {
		return err
	}
	types, err := settings.Catalog()
	if err != nil {
		return err
	}
	if _, known := types.Get(name); !known {
		return fmt.Errorf("--type: %q is neither one of AWS's types nor one from %s%s", name, config.FileName, fault.Suggest(name, types.Names()))
	}
	return nil
}

// sizeFor returns the smallest size of cluster that has room for some nodes.
func sizeFor(nodes int) (string, error) {
	var limit int
	for _, size := range cluster.Sizes() {
		limit, _ = size.Limits()
		if nodes >= 1 && nodes <= limit {
			return string(size), nil
		}
	}
	return "", fmt.Errorf("--max: must be from 1 to %d, not %d", limit, nodes)
}
