package server

import (
	"context"
	"fmt"

	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/pcs/hostusers"
	"github.com/muster-hpc/muster/internal/pcs/rights"
	"github.com/muster-hpc/muster/internal/server/config"
)

// addHostUsers follows the host's Unix accounts, and has each cluster's notices tell of them and of its published ports.
func (s *server) addHostUsers(ctx context.Context) (err error) {
	s.hostUsers, err = hostusers.Open(ctx, s.db, s.Config.Site(), s.Log)
	if err != nil {
		return fmt.Errorf("%s: %w", config.FileName, err)
	}
	for i, b := range s.backends {
		onThisHost := b.Capabilities().HostFolders
		s.backends[i].host.NoticesOf = func(region, name string) []string { return s.hostUsers.Notices(region, name, onThisHost) }
		s.backends[i].host.RoleNotices = s.roleNotices
	}
	s.inBackground(s.hostUsers.Run)
	return nil
}

func (s *server) roleNotices(g *cluster.Group) []string {
	notices, err := store.Read(context.Background(), s.db, func(tx *store.Tx) ([]string, error) { return rights.Notices(tx, g) })
	if err != nil {
		return []string{fmt.Sprintf("Its role cannot be read: %v.", err)}
	}
	return notices
}
