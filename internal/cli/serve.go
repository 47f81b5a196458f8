package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/cli/doctor"
	"github.com/muster-hpc/muster/internal/server"
	"github.com/muster-hpc/muster/internal/server/config"
	"github.com/muster-hpc/muster/internal/server/guard"
	"github.com/muster-hpc/muster/internal/server/statedir"
)

// serverFlags are the flags of every command that starts a server.
type serverFlags struct {
	listen, egress string
	acceptStore    bool
}

func (f *serverFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.listen, "listen", "", "the API's loopback `address` (default: as last time, at first 127.0.0.1:7275)")
	cmd.Flags().StringVar(&f.egress, "egress", "", "`nat|none`: whether instances can reach the outside (default: as last time, at first nat)")
	cmd.Flags().BoolVar(&f.acceptStore, guard.AcceptFlag, false, "start although state.db is lost, or older than the data beside it; instances that it does not know are ended")
}

// args passes the flags on to `muster serve`.
func (f *serverFlags) args() []string {
	return []string{"--listen=" + f.listen, "--egress=" + f.egress, fmt.Sprintf("--%s=%t", guard.AcceptFlag, f.acceptStore)}
}

// prepare reads the configuration, with the flags over it, and checks the host.
func (f *serverFlags) prepare(ctx context.Context) (paths config.Paths, settings config.Config, err error) {
	if err := refuseRemote("up"); err != nil {
		return paths, settings, err
	}
	if err := config.CheckListen(f.listen); err != nil {
		return paths, settings, fmt.Errorf("--listen: %w", err)
	}
	if err := config.CheckEgress(f.egress); err != nil {
		return paths, settings, fmt.Errorf("--egress: %w", err)
	}
	if paths, err = config.Locate(); err != nil {
		return paths, settings, err
	}
	if settings, err = config.Load(paths.State); err != nil {
		return paths, settings, err
	}
	settings.Listen, settings.Egress = cmp.Or(f.listen, settings.Listen), cmp.Or(f.egress, settings.Egress)
	if !settings.UsesLocal() {
		return paths, settings, nil
	}
	return paths, settings, doctor.Blockers(ctx, paths.State, paths.Cache)
}

func serveCommand() *cobra.Command {
	var flags serverFlags
	var background, takeOver bool
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the server in the foreground",
		Long: `Runs the server in the foreground. Stopping it leaves clusters and their jobs
running, and the next server adopts them. "muster down" stops those too.`,
		Example: "  muster serve --egress none",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			paths, settings, err := flags.prepare(cmd.Context())
			if err != nil {
				return err
			}
			if takeOver {
				if err := stopServer(cmd.Context(), statedir.Dir(paths.State)); err != nil && !errors.Is(err, fs.ErrNotExist) {
					return err
				}
			}
			log := cmd.ErrOrStderr()
			if background {
				log = statedir.Dir(paths.State).BoundLog(os.Stderr)
			}
			return server.Run(cmd.Context(), server.Options{
				Paths: paths, Config: settings, Version: currentVersion(), Background: background, AcceptStore: flags.acceptStore,
				Progress: log, Log: slog.New(slog.NewTextHandler(log, nil)),
			})
		},
	}
	flags.addTo(cmd)
	cmd.Flags().BoolVar(&takeOver, "take-over", false, "first stop any server of the same state folder, which leaves jobs running")
	cmd.Flags().BoolVar(&background, "background", false, "say that `muster up` started the server")
	cmd.Flags().Lookup("background").Hidden = true
	return cmd
}

func loadSettings() (config.Config, error) {
	paths, err := config.Locate()
	if err != nil {
		return config.Config{}, err
	}
	return config.Load(paths.State)
}
