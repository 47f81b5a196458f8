package rig

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/muster-hpc/muster/internal/server/config"
)

// Release is an earlier Muster.
type Release struct {
	Binary string
	// Cache has its stock image. In a cache shared with the binary under
	// test, each would keep rebuilding that image to its own recipe.
	Cache string
}

// PrepareRelease builds a commit and its stock image, unless they are cached.
// It needs the network, so call it before Prepare.
func PrepareRelease(commit string) (Release, error) {
	root, err := moduleRoot()
	if err != nil {
		return Release{}, err
	}
	paths, err := config.Locate()
	if err != nil {
		return Release{}, err
	}
	build := exec.Command(filepath.Join(root, "scripts", "build-release"), commit)
	build.Stderr = os.Stderr
	binary, err := build.Output()
	if err != nil {
		return Release{}, fmt.Errorf("build the release %s: %w", commit, err)
	}
	release := Release{Binary: strings.TrimSpace(string(binary)), Cache: paths.Cache + "-" + commit}

	buildImage := exec.Command(release.Binary, "image", "build")
	buildImage.Env, buildImage.Stderr = append(os.Environ(), "MUSTER_CACHE="+release.Cache), os.Stderr
	if err := buildImage.Run(); err != nil {
		return Release{}, fmt.Errorf("build the stock image of %s: %w", commit, err)
	}
	return release, nil
}
