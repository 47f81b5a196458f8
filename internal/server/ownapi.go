package server

import (
	"context"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/api/muster"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

// addOwnAPI adds what the command line and the agents call.
func (s *server) addOwnAPI(context.Context) error {
	s.services[link.SigningName] = muster.New(muster.Options{
		Server: client.Server{
			Version: s.Version, Listen: s.settings.Listen, Egress: s.settings.Egress, Settings: s.Config.Digest(), Background: s.Background,
			Secure: s.secureEndpoint,
		},
		Capacity: s.backends[0].Capabilities().Capacity, Keys: s.keys, DB: s.db, Clusters: s.clusters, Hub: s.hub, Fleet: s.fleet, Downtime: s.downtime, Problems: &s.problems,
		Backup: s.backups().Write, Adopted: s.syncFileSystems, Evidence: s.evidence(), Ledger: s.ledger, Stacks: s.stacks, Objects: s.objects, Storage: s.inventory.View(), Invite: s.console.Invite, Log: s.Log,
	})
	return nil
}
