package server

import (
	"github.com/muster-hpc/muster/internal/server/backup"
	"github.com/muster-hpc/muster/internal/slurm"
)

func (s *server) backups() *backup.Service {
	return &backup.Service{
		Home: s.home, Cache: s.Paths.Cache, Version: s.Version, DB: s.db, Clusters: s.clusters,
		Machine: func(id string) slurm.PipedMachine { return s.hub.Machine(id) },
	}
}
