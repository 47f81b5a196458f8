package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/cli/doctor"
	"github.com/muster-hpc/muster/internal/provider/kubernetes"
	"github.com/muster-hpc/muster/internal/server"
	"github.com/muster-hpc/muster/internal/server/config"
	"github.com/muster-hpc/muster/internal/server/statedir"
)

// maxNodesChecked is the addresses of one installation.
const maxNodesChecked = 1 << 16

func doctorCommand() *cobra.Command {
	var nodes int
	cmd := &cobra.Command{
		Use:     "doctor",
		Short:   "Check that this host can run Muster, and name each fix",
		Long:    "Checks that this host can run Muster, and names each fix. The exit status is\nnon-zero if a check failed; warnings do not count.",
		Example: "  muster doctor --nodes 256",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			paths, err := config.Locate()
			if err != nil {
				return err
			}
			if cmd.Flags().Changed("nodes") && (nodes < 1 || nodes > maxNodesChecked) {
				return fmt.Errorf("--nodes: must be from 1 to %d, not %d", maxNodesChecked, nodes)
			}
			checks := checkProviders(cmd.Context(), paths)
			if nodes > 0 {
				checks = append(checks, doctor.ForNodes(nodes)...)
			}
			checks = append(checks, checkConfiguration(paths.State))
			if err := cmd.Context().Err(); err != nil {
				return err
			}
			if err := show(cmd, checks, describeChecks(checks)); err != nil {
				return err
			}
			var failed []string
			for _, c := range checks {
				if c.Status == doctor.Failed {
					failed = append(failed, c.Name)
				}
			}
			if len(failed) > 0 {
				return fmt.Errorf("failed checks: %s", strings.Join(failed, ", "))
			}
			return nil
		},
	}
	cmd.Flags().IntVar(&nodes, "nodes", 0, "also check the kernel's limits for `N` nodes on this machine")
	return withJSON(cmd)
}

func checkConfiguration(state string) doctor.Check {
	if _, err := config.Load(state); err != nil {
		return doctor.Check{Name: config.FileName, Status: doctor.Failed, Detail: err.Error(), Fix: "correct the file, and run `muster up`"}
	}
	return doctor.Check{Name: config.FileName, Status: doctor.OK, Detail: "sound, or absent"}
}

func describeChecks(checks []doctor.Check) string {
	var rows [][]string
	for _, c := range checks {
		rows = append(rows, []string{c.Name, string(c.Status), c.Detail})
		if c.Fix != "" {
			rows = append(rows, []string{"", "", "Fix: " + c.Fix})
		}
	}
	return table(rows, "CHECK", "STATUS", "DETAIL")
}

// checkProviders makes the checks of each provider that muster.yaml names.
func checkProviders(ctx context.Context, paths config.Paths) (checks []doctor.Check) {
	settings, err := config.Load(paths.State) // checkConfiguration reports a bad file
	if err != nil || settings.UsesLocal() {
		checks = doctor.Run(ctx, paths.State, paths.Cache)
	}
	if err != nil || !settings.UsesKubernetes() {
		return checks
	}
	options, err := server.KubernetesOptions(statedir.Dir(paths.State), settings.Kubernetes)
	findings := []kubernetes.Finding{{Subject: "record", Err: err}}
	if err == nil {
		findings = kubernetes.Check(ctx, options.Settings)
	}
	for _, finding := range findings {
		check := doctor.Check{Name: "Kubernetes " + finding.Subject, Status: doctor.OK, Detail: finding.Found}
		if finding.Err != nil {
			check.Status, check.Detail, check.Fix = doctor.Failed, finding.Err.Error(), "see docs/reference/kubernetes.md"
			if cause, fix, ok := strings.Cut(check.Detail, "; "); ok {
				check.Detail, check.Fix = cause, fix
			}
		}
		checks = append(checks, check)
	}
	return checks
}
