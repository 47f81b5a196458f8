package server

import (
	"cmp"
	"context"
	"time"

	"github.com/muster-hpc/muster/internal/api/pcs"
	"github.com/muster-hpc/muster/internal/pcs/bootlog"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/pcs/control"
	"github.com/muster-hpc/muster/internal/pcs/downtime"
	"github.com/muster-hpc/muster/internal/pcs/fleet"
	"github.com/muster-hpc/muster/internal/pcs/history"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/protocol/nodepath"
	"github.com/muster-hpc/muster/internal/provider/local/supervisor"
	"github.com/muster-hpc/muster/internal/server/backup"
	"github.com/muster-hpc/muster/internal/slurm"
)

// addClusters adds the rules of clusters, PCS's API over them, and the loops that make the stored intent true.
func (s *server) addClusters(context.Context) (err error) {
	s.types, err = s.Config.Catalog()
	if err != nil {
		return err
	}
	scripts, err := s.scriptSettings()
	if err != nil {
		return err
	}
	s.agents = link.NewAgents()
	s.clusters = cluster.NewService(cluster.Options{
		DB: s.db, Types: s.types, HasImage: s.hasImage, Hosts: s.backends.hosts(), DiskGiB: s.Config.DiskGiB,
		Quotas: cluster.Quotas{
			ClustersPerRegion: s.Config.Quotas.ClustersPerRegion,
			GroupsPerCluster:  s.Config.Quotas.NodeGroupsPerCluster,
			QueuesPerCluster:  s.Config.Quotas.QueuesPerCluster,
		},
		Changed: func(clusterID string) { s.fleet.Wake(clusterID) },
	})
	s.services[pcs.SigningName] = pcs.New(s.clusters, s.Log)

	// The functions may use s.history, which is made later: the loops call them only once they run.
	s.fleet = fleet.NewManager(fleet.Options{
		Clusters:          s.clusters,
		Providers:         s.backends.forInstances(),
		AgentCommand:      nodepath.AgentCommand,
		Site:              s.hostUsers,
		Scripts:           scripts,
		BootLogs:          s.bootLogs(),
		Retention:         s.bootLogRetention(),
		SharedMounts:      s.sharedMounts,
		LaunchBar:         s.whyNoLaunch,
		PrepareController: s.backups().PrepareController,
		MakeRoom:          s.db.ShareReserve,
		BeforeDeleting:    func(ctx context.Context, id string) { s.history.ReadLastLogs(ctx, id) },
		Scheduler:         func(id string) fleet.Scheduler { return s.slurmOn(id) },
		Machine:           func(id string) fleet.Machine { return s.agents.Machine(id) },
		Problems:          &s.problems,
		Log:               s.Log,
	})
	s.inBackground(s.fleet.Run)
	return nil
}

// addDowntime adds what gets jobs off their nodes before a stop, and accounts for the jobs that a stop interrupted.
func (s *server) addDowntime(ctx context.Context) error {
	providerDir, err := supervisor.ResolveDir(s.dir.ProviderDir())
	if err != nil {
		return err
	}
	s.downtime = downtime.Open(ctx, downtime.Options{
		Home:        s.dir,
		Clusters:    s.clusters,
		Providers:   s.backends.forInstances(),
		Controller:  s.slurmOn,
		LastAlive:   supervisor.LastAlive(providerDir),
		LastWatched: func(ctx context.Context, id string) (time.Time, error) { return history.LastSampled(ctx, s.db, id) },
		Log:         s.Log,
	})
	s.inBackground(s.downtime.Run)
	return nil
}

// addHistory adds the record of clusters' logs, jobs and costs.
func (s *server) addHistory(ctx context.Context) (err error) {
	s.history, err = history.Open(ctx, history.Options{
		DB: s.db, Clusters: s.clusters, Readers: &s.readers, Wake: s.fleet.Wake, Log: s.Log,
		Machine: func(id string) history.Machine { return s.agents.Machine(id) },
	})
	if err != nil {
		return err
	}
	s.inBackground(s.history.Run)
	return nil
}

// slurmOn returns the Slurm on a controller's instance. All who get it here share their reads of it.
func (s *server) slurmOn(instanceID string) *slurm.Controller {
	return s.readers.Controller(instanceID, s.agents.Machine(instanceID))
}

// whyNoLaunch says why a group may launch nothing now, or returns "".
func (s *server) whyNoLaunch(c *cluster.Cluster, g *cluster.Group) string {
	if s.problems.Has("", control.CodeDiskFull) { // the boots would fail, and pause the group for good
		return "the server's disk is full"
	}
	return cmp.Or(s.backends.whyNoLaunch(c, g), s.history.LaunchBar(c, g))
}

func (s *server) bootLogs() bootlog.Store { return bootlog.New(s.dir.BootLogDir(), &s.sensitive) }

func (s *server) bootLogRetention() bootlog.Retention {
	const century, exbibyte = 36500, 1 << 40 // more days or MiB would overflow
	days, mebibytes := min(s.Config.Boot.EvidenceDays, century), min(int64(s.Config.Boot.EvidenceMiB), exbibyte)
	return bootlog.Retention{Age: time.Duration(days) * 24 * time.Hour, Bytes: mebibytes << 20}
}

func (s *server) scriptSettings() (link.ScriptSettings, error) {
	timeout, err := s.Config.Boot.Timeout()
	if err != nil {
		return link.ScriptSettings{}, err
	}
	authorities, err := s.Config.Boot.ExtraCAs()
	return link.ScriptSettings{Offline: s.isOffline(), Timeout: timeout, ExtraCAs: authorities}, err
}

func (s *server) backups() *backup.Service {
	return &backup.Service{
		StateDir: s.dir, Cache: s.Paths.Cache, Version: s.Version, DB: s.db, Clusters: s.clusters,
		Machine: func(id string) slurm.PipedMachine { return s.agents.Machine(id) },
	}
}
