package cli

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/provider"
	"github.com/muster-hpc/muster/internal/provider/image"
	"github.com/muster-hpc/muster/internal/server/config"
	"github.com/muster-hpc/muster/internal/server/statedir"
)

// checkUnnamed refuses an image that a cluster or a group names, in any
// installation that shares the cache. It reads their stores, so it needs no server.
func checkUnnamed(ctx context.Context, images *image.Store, img image.Image) error {
	stateFiles, err := images.Installations()
	if err != nil {
		return err
	}
	paths, err := config.Locate()
	if err != nil {
		return err
	}
	// The cache does not know of a state folder that was restored or moved since its server last ran.
	if own := statedir.Dir(paths.State).StorePath(); !slices.Contains(stateFiles, own) {
		stateFiles = append(stateFiles, own)
	}

	var users []string
	for _, stateFile := range stateFiles {
		uses, err := store.Peek(ctx, stateFile, func(tx *store.Tx) ([]cluster.ImageUse, error) {
			return cluster.ImageUses(tx, provider.Local, image.DefaultID)
		})
		if _, statErr := os.Stat(stateFile); err != nil && !os.IsNotExist(statErr) {
			return fmt.Errorf("cannot tell whether the installation in %s needs image %s: %w; restore or purge it first", filepath.Dir(stateFile), img.Name, err)
		}
		for _, use := range uses {
			if use.Image == img.ID {
				users = append(users, fmt.Sprintf("%s (%s)", use.User(), filepath.Dir(stateFile)))
			}
		}
	}
	if len(users) == 0 {
		return nil
	}
	fix := "First delete that, or give the group another image, in its launch template too, and let a node start on that one."
	if image.IsStock(img.ID) {
		fix = "To update a stock image, run `muster image build --refresh`."
	}
	return fmt.Errorf("image %s is named by:\n  %s\n%s", img.Name, strings.Join(users, "\n  "), fix)
}
