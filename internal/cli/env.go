package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
)

func envCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "env",
		Short:   "Print the variables that point AWS clients at Muster",
		Example: `  eval "$(muster env)" && aws pcs list-clusters`,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := connect(cmd.Context())
			if err != nil {
				return err
			}
			return printExports(cmd.OutOrStdout(), c.variables())
		},
	}
}

// variables are the names and values that point AWS clients at the server.
func (c connection) variables() [][2]string {
	return [][2]string{
		{"AWS_ENDPOINT_URL", c.Endpoint}, {"AWS_ACCESS_KEY_ID", c.AccessKeyID},
		{"AWS_SECRET_ACCESS_KEY", c.SecretAccessKey}, {"AWS_REGION", c.Region},
		{"AWS_DEFAULT_REGION", c.Region}, // boto3 and the AWS CLI v1 read only this one.
	}
}

func printExports(w io.Writer, variables [][2]string) error {
	var text strings.Builder
	for _, variable := range variables {
		fmt.Fprintf(&text, "export %s=%s\n", variable[0], shellWord(variable[1]))
	}
	_, err := io.WriteString(w, text.String())
	return err
}

// shellWord quotes only where it must, for the programs that read these lines without a shell.
func shellWord(s string) string {
	if strings.Trim(s, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789:/._-") == "" {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}
