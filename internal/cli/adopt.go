package cli

import (
	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/client"
)

func adoptCommand() *cobra.Command {
	return withJSON(&cobra.Command{
		Use:   "adopt ID...",
		Short: "Make ids that your files already name exist here",
		Long: `Makes ids from an AWS account exist here, in the region of AWS_REGION, so that
files which name them work unchanged: vpc-, subnet-, sg-, fs-, ami- and lt- ids,
and instance profiles' ARNs. Either all are adopted or none.`,
		Example: "  muster adopt subnet-0123456789abcdef0 lt-0123456789abcdef0 ami-0123456789abcdef0",
		Args:    needsArgs(1, -1),
		RunE: func(cmd *cobra.Command, ids []string) error {
			reply, err := call(cmd.Context(), client.Adopt, client.AdoptRequest{IDs: ids})
			if err != nil {
				return err
			}
			var rows [][]string
			for _, a := range reply.Adopted {
				result := "existed already"
				if a.Created {
					result = "adopted"
				}
				rows = append(rows, []string{a.ID, result, a.Description})
			}
			return show(cmd, reply.Adopted, table(rows, "ID", "RESULT", "STANDS FOR"))
		},
	})
}
