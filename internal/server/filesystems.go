package server

import (
	"context"
	"fmt"
	"path"
	"path/filepath"

	"github.com/muster-hpc/muster/internal/api/efs"
	"github.com/muster-hpc/muster/internal/api/fsx"
	"github.com/muster-hpc/muster/internal/aws/filesystem"
	"github.com/muster-hpc/muster/internal/protocol/nodepath"
	"github.com/muster-hpc/muster/internal/provider"
	"github.com/muster-hpc/muster/internal/provider/local"
	"github.com/muster-hpc/muster/internal/server/config"
)

// addFileSystems adds the APIs of EFS and FSx, and gives every file system its storage.
func (s *server) addFileSystems(ctx context.Context) error {
	storage := s.fileSystems()
	s.services[string(filesystem.ServiceEFS)] = efs.New(storage, s.Log)
	s.services[string(filesystem.ServiceFSx)] = fsx.New(storage, s.Log)
	// These ids stand for the operator's own storage, so Muster makes none for them.
	var operatorsIDs []string
	for _, b := range s.backends {
		operatorsIDs = append(operatorsIDs, b.fileSystemIDs...)
	}
	for _, f := range s.Config.FileSystems {
		operatorsIDs = append(operatorsIDs, f.ID)
	}
	return storage.Start(ctx, operatorsIDs)
}

// checkHostDirs checks the directories that muster.yaml offers as file systems.
func (s *server) checkHostDirs(context.Context) error {
	for _, f := range s.Config.FileSystems {
		if err := s.checkHostDir(f.HostDir()); err != nil {
			return fmt.Errorf("%s: fileSystems: %s: %w", config.FileName, f.ID, err)
		}
	}
	return nil
}

func (s *server) fileSystems() filesystem.Storage {
	return filesystem.Storage{DB: s.db, Shares: s.backends}
}

// checkHostDir keeps the directory apart from Muster's own files: a node must
// not reach those, and a purge must not reach the operator's.
func (s *server) checkHostDir(dir provider.HostDir) error {
	dir.MapOwners = dir.MapOwners && s.Config.Host.Home == "" // nodes then have the host's ids without it
	if err := local.CheckHostDir(dir); err != nil {
		return err
	}
	for _, own := range []string{s.Paths.State, s.Paths.Cache} {
		if contains(dir.Path, own) || contains(own, dir.Path) {
			return fmt.Errorf(
				"%s overlaps %s, which holds Muster's own files; name another directory, or move MUSTER_HOME and MUSTER_CACHE",
				dir.Path, own)
		}
	}
	return nil
}

func contains(folder, other string) bool {
	resolve := func(name string) string {
		name, _ = filepath.Abs(name) // both exist
		name, _ = filepath.EvalSymlinks(name)
		return name
	}
	relative, err := filepath.Rel(resolve(folder), resolve(other))
	return err == nil && filepath.IsLocal(relative)
}

// sharedMounts returns what attaches a region's file systems to an instance.
func (s *server) sharedMounts(_ context.Context, region string) ([]provider.Mount, error) {
	mounts := []provider.Mount{{Pool: region, Path: nodepath.Pool}}
	for _, f := range s.Config.FileSystems {
		mounts = append(mounts, provider.Mount{Host: f.HostDir(), Path: path.Join(nodepath.HostDirs, f.ID)})
	}
	return mounts, nil
}
