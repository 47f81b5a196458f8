package agent

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/slurm"
)

// keepNodeHookExecutable must come before slurmd starts.
//
// If the controller is reconfigured before it has heard from a node, it sends that node its files in the oldest
// protocol, which has no modes (push_reconfig_to_slurmd and pack_config_file, in 24.11). slurmd would then
// fail every task and be drained. This watches with dnotify, as all nodes together have only 128 of inotify's instances.
func keepNodeHookExecutable(ctx context.Context) error {
	const everyRename = 0x10 | 0x80000000 // DN_RENAME | DN_MULTISHOT
	folder := filepath.Dir(slurm.NodeHookPath)
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return err
	}
	watched, err := os.Open(folder)
	if err != nil {
		return err
	}
	renamed := make(chan os.Signal, 1)
	signal.Notify(renamed, unix.SIGIO)
	context.AfterFunc(ctx, func() { _ = watched.Close() })
	if _, err := unix.FcntlInt(watched.Fd(), unix.F_NOTIFY, everyRename); err != nil {
		return fmt.Errorf("watch %s: %w", folder, err)
	}
	go func() {
		for range renamed {
			_ = os.Chmod(slurm.NodeHookPath, 0o755) // Other files come before it.
		}
	}()
	return nil
}
