package cli

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/protocol/unixuser"
)

func tokenCommand() *cobra.Command {
	var request client.TokenRequest
	var lifetime time.Duration
	cmd := &cobra.Command{
		Use:   "token CLUSTER",
		Short: "Print a token for a cluster's Slurm REST API",
		Long: `Prints a token with which its bearer acts as one of the cluster's users through
slurmrestd, at http://controller:6820 on the cluster's network. It lasts until
it expires, or until the cluster's key is rotated.`,
		Example: `  token=$(muster token lab --user alice --lifetime 8h)
  muster exec lab -- curl -sH "Authorization: Bearer $token" controller:6820/slurm/v0.0.42/jobs`,
		Args: needsArgs(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			request.Cluster, request.LifetimeSeconds = args[0], int64(lifetime/time.Second)
			token, err := call(cmd.Context(), client.MintToken, request)
			if err != nil {
				return err
			}
			return show(cmd, token, token.Token+"\n")
		},
	}
	cmd.Flags().StringVar(&request.User, "user", unixuser.Default, "whom the bearer acts as")
	cmd.Flags().Var(spanFlag(&lifetime, time.Hour), "lifetime", "how long the token lasts, a year at most")
	return withJSONUsage(cmd, "print JSON, with the time of expiry and slurmrestd's address")
}
