package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/pcs/diagnosis"
)

func whyCommand() *cobra.Command {
	return withJSON(&cobra.Command{
		Use:     "why CLUSTER JOB|GROUP",
		Short:   "Say why a job waits or has failed, or a group launches nothing, and what to do",
		Example: "  muster why demo 42\n  muster why demo compute",
		Args:    needsArgs(2, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			explanation, err := call(cmd.Context(), client.Explain, client.ExplainRequest{Cluster: args[0], Subject: args[1]})
			if err != nil {
				return err
			}
			return show(cmd, explanation, describeExplanation(explanation))
		},
	})
}

func describeExplanation(explanation diagnosis.Explanation) string {
	var text strings.Builder
	fmt.Fprintln(&text, printable(explanation.Summary))
	for _, cause := range explanation.Causes {
		fmt.Fprintf(&text, "\n%s\n", printable(cause.Text))
		for line := range strings.Lines(cause.Output) {
			fmt.Fprintf(&text, "  | %s\n", printableOutput(line))
		}
		if cause.Fix != "" {
			fmt.Fprintf(&text, "  %s\n", printable(cause.Fix))
		}
	}
	return text.String()
}
