package server

import (
	"context"
	"net/http"
	"time"

	"github.com/muster-hpc/muster/internal/api/access"
	"github.com/muster-hpc/muster/internal/api/pcs"
	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/aws/instancetype"
	"github.com/muster-hpc/muster/internal/aws/s3"
	"github.com/muster-hpc/muster/internal/console"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/problem"
	"github.com/muster-hpc/muster/internal/pcs/bootlog"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/pcs/fleet"
	"github.com/muster-hpc/muster/internal/pcs/hostusers"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/protocol/nodepath"
	"github.com/muster-hpc/muster/internal/provider/local"
	"github.com/muster-hpc/muster/internal/slurm"
)

// parts is what the steps of assemble make for one another.
type parts struct {
	// services are the APIs, by signing name.
	services map[string]wire.Service
	// background is the work that runs for as long as the server does.
	background []func(context.Context) error
	// problems is ready before any step, so that each may report to it.
	problems problem.Board

	keys     *access.Keyring
	types    *instancetype.Catalog
	site     *hostusers.Site
	hub      *link.Agents
	clusters *cluster.Service
	fleet    *fleet.Manager
	objects  *s3.Store
	console  *console.Console
	downtimeParts
	ledgerParts
	functionParts
	resourceParts
	stackParts
}

// assemble makes each part after those that it uses.
func (s *server) assemble(ctx context.Context) (http.Handler, error) {
	s.services = map[string]wire.Service{}
	for _, add := range []func(context.Context) error{
		s.addDiskWatch,
		s.addKeys,
		s.addSite,
		s.addClusters,
		s.checkProviders,
		s.addDowntime,
		s.addLedger,
		s.addAccount,
		s.addObjects,
		s.addFileSystems,
		s.addParameters,
		s.addFunctions,
		s.addResources,
		s.addStacks,
		s.addConsole, s.addOwnAPI,
	} {
		if err := add(ctx); err != nil {
			return nil, err
		}
	}
	return s.monitored(s.measured(withUrgentDeletions(s.router()))), nil
}

func (s *server) addClusters(context.Context) (err error) {
	if s.types, err = s.Config.Catalog(); err != nil {
		return err
	}
	scripts, err := s.scriptSettings()
	if err != nil {
		return err
	}
	quotas := s.Config.Quotas
	s.hub = link.NewAgents()
	s.clusters = cluster.NewService(cluster.Options{
		DB: s.db, Types: s.types, HasImage: s.hasImage, Hosts: s.backends.hosts(),
		Quotas:  cluster.Quotas{ClustersPerRegion: quotas.ClustersPerRegion, GroupsPerCluster: quotas.NodeGroupsPerCluster, QueuesPerCluster: quotas.QueuesPerCluster},
		Changed: func(clusterID string) { s.fleet.Wake(clusterID) },
	})
	s.fleet = fleet.NewManager(fleet.Options{
		Clusters: s.clusters, Providers: s.backends.byName(), AgentCommand: nodepath.AgentCommand, Log: s.Log, Problems: &s.problems, MakeRoom: s.db.ShareReserve,
		Site: s.site, SharedMounts: s.sharedMounts, Scripts: scripts,
		Evidence: s.evidence(), Retention: s.retention(), LaunchBar: s.launchBar, PrepareController: s.backups().PrepareController,
		BeforeDeleting: func(ctx context.Context, id string) { s.ledger.ReadLastLogs(ctx, id) },
		Scheduler:      func(id string) fleet.Scheduler { return slurm.NewController(s.hub.Machine(id)) },
		Machine:        func(id string) fleet.Machine { return s.hub.Machine(id) },
	})
	s.services[pcs.SigningName], s.background = pcs.New(s.clusters, s.Log), append(s.background, s.fleet.Run)
	return nil
}

func (s *server) evidence() bootlog.Store { return bootlog.New(s.home.EvidenceDir(), &s.sensitive) }

func (s *server) scriptSettings() (settings link.ScriptSettings, err error) {
	settings.Offline = s.settings.Egress == string(local.EgressNone)
	if settings.Timeout, err = s.Config.Boot.Timeout(); err == nil {
		settings.ExtraCAs, err = s.Config.Boot.ExtraCAs()
	}
	return settings, err
}

func (s *server) retention() bootlog.Retention {
	const century, exbibyte = 36500, 1 << 40 // more would overflow
	boot := s.Config.Boot
	return bootlog.Retention{Age: time.Duration(min(boot.EvidenceDays, century)) * 24 * time.Hour, Bytes: min(int64(boot.EvidenceMiB), exbibyte) << 20}
}

func (s *server) hasImage(id string) (bool, error) {
	found, err := s.images.Get(id)
	if fault.Is(err, fault.KindNotFound) {
		return s.hasKubernetesImage(id), nil
	}
	return found.ID == id, err
}
