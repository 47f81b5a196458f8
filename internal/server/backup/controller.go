package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/retry"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/server/statedir"
	"github.com/muster-hpc/muster/internal/slurm"
)

// pendingDir has, by cluster id, what a restore has left for each controller.
func pendingDir(dir statedir.Dir) string { return filepath.Join(dir.BackupDir(), "pending") }

func (s *Service) pendingOf(clusterID string) string {
	return filepath.Join(pendingDir(s.StateDir), clusterID)
}

// addCluster lists a cluster as missing if its state cannot be had, as the rest is still worth having.
func (s *Service) addCluster(ctx context.Context, w *writer, c *cluster.Cluster) error {
	if c.Applied == nil || c.Status == cluster.Deleting || c.Status == cluster.DeleteFailed {
		return nil // it can have no jobs
	}
	entry := Cluster{c.ID, c.Name, c.Region}
	if err := s.addController(ctx, w, c); err != nil {
		w.Missing = append(w.Missing, MissingCluster{entry, err.Error()})
	} else {
		w.Clusters = append(w.Clusters, entry)
	}
	// The fault may have been the archive's, which then fails again.
	return cmp.Or(ctx.Err(), w.zip.Flush())
}

func (s *Service) addController(ctx context.Context, w *writer, c *cluster.Cluster) error {
	controller, err := s.awaitController(ctx, c)
	if err != nil {
		return err
	}
	folder, now := slurmPrefix+c.ID+"/", time.Now()
	var databaseInUse bool
	err = w.add(folder+stateName, 0o600, now, func(to io.Writer) (err error) {
		databaseInUse, err = controller.SaveState(ctx, to)
		return err
	})
	if err != nil {
		return err
	}
	return w.add(folder+accountingName, 0o600, now, func(to io.Writer) error {
		if !databaseInUse {
			return nil
		}
		return controller.SaveAccounting(ctx, to)
	})
}

// controllerPatience is how long a backup waits for a controller that is being replaced.
const controllerPatience = time.Minute

func (s *Service) awaitController(ctx context.Context, c *cluster.Cluster) (*slurm.Controller, error) {
	for began := time.Now(); time.Since(began) < controllerPatience; {
		controller, err := s.answeringController(ctx, c)
		if controller != nil || err != nil {
			return controller, err
		}
		if !retry.Sleep(ctx, 200*time.Millisecond) {
			return nil, ctx.Err()
		}
	}
	return nil, fmt.Errorf("its controller has not answered in %s; `muster status` and the server's log say why", controllerPatience)
}

// answeringController returns nil if the cluster has no controller that answers now.
func (s *Service) answeringController(ctx context.Context, c *cluster.Cluster) (*slurm.Controller, error) {
	now, err := s.Clusters.GetCluster(ctx, c.Region, c.ID)
	if fault.Is(err, fault.KindNotFound) || err == nil && now.Status == cluster.Deleting {
		return nil, errors.New("it was deleted during the backup")
	} else if err != nil {
		return nil, err
	}
	live, err := s.Clusters.LiveInstances(ctx, c.ID)
	if err != nil {
		return nil, err
	}
	for _, i := range live {
		if i.Role != link.Controller || i.State != cluster.Running {
			continue
		}
		// After a restart, the store may still name an instance that has gone.
		asking, cancel := context.WithTimeout(ctx, 5*time.Second)
		_, err := s.Machine(i.ID).Run(asking, []string{"true"}, io.Discard, io.Discard)
		cancel()
		if err == nil {
			return slurm.NewController(s.Machine(i.ID)), nil
		}
	}
	return nil, nil
}

// restoreTimeout bounds the copying of one controller's state.
const restoreTimeout = time.Hour

// PrepareController gives a controller what a restore has left for it, if
// anything, and must come before its Slurm is started. One that has run on since
// before the restore, as on Kubernetes it may, keeps its own state, which is newer.
func (s *Service) PrepareController(ctx context.Context, controller *cluster.Instance) error {
	dir := s.pendingOf(controller.ClusterID)
	state, err := os.Open(filepath.Join(dir, stateName))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer func() { _ = state.Close() }()
	if controller.State != cluster.Running {
		if err := s.restoreController(ctx, controller.ID, state, filepath.Join(dir, accountingName)); err != nil {
			return fmt.Errorf("restore Slurm's state: %w", err)
		}
	}
	// Were the files to come back after a power cut, they would replace newer state.
	return errors.Join(os.Remove(state.Name()), syncDir(dir), os.RemoveAll(dir))
}

func (s *Service) restoreController(ctx context.Context, instanceID string, state *os.File, accountingPath string) error {
	accounting, err := os.Open(accountingPath)
	if err != nil {
		return err
	}
	defer func() { _ = accounting.Close() }()
	var parts [2]*io.SectionReader
	for i, file := range []*os.File{state, accounting} {
		info, err := file.Stat()
		if err != nil {
			return err
		}
		parts[i] = io.NewSectionReader(file, 0, info.Size())
	}
	// The folder was last changed when the restore filled it, so its time is the same at every try.
	folder, err := os.Stat(filepath.Dir(accountingPath))
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, restoreTimeout)
	defer cancel()
	return slurm.RestoreState(ctx, s.Machine(instanceID), folder.ModTime(), parts[0], parts[1])
}
