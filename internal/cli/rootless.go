package cli

import (
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/lib/rootless"
)

// hostCommands handle nodes' files or start what runs nodes. The rest are clients of the server.
var hostCommands = []string{"demo", "doctor", "down", "image", "restore", "serve", "up"}

// becomeRoot has an ordinary user's command run in a user namespace, and then
// returns its exitStatus. If that cannot be done the command runs as it is, and
// its own checks say what is missing.
func becomeRoot(cmd *cobra.Command, _ []string) error {
	if err := rootless.Resume(); err != nil {
		return err
	}
	words := strings.Fields(cmd.CommandPath())
	if os.Geteuid() == 0 || len(words) < 2 || !slices.Contains(hostCommands, words[1]) || words[1] == "serve" && !usesLocalProvider() {
		return nil
	}
	if status, obstacle := rootless.Run(); obstacle == nil {
		return exitStatus(status)
	}
	return nil
}

func usesLocalProvider() bool {
	settings, err := loadSettings()
	return err == nil && settings.UsesLocal()
}
