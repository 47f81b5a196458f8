package server

import (
	"context"
)

// assemble makes each service after those that it uses. Nothing runs in the background until serve starts it.
func (s *server) assemble(ctx context.Context) error {
	steps := []func(context.Context) error{
		s.addDiskWatch,
		s.addKeys,

		// Clusters, and the loops that run them.
		s.addHostUsers, // it adds notices to the backends' hosts, which addClusters copies
		s.addClusters,
		s.checkProviders,
		s.addDowntime, // it closes dead instances' records, so that budgets do not count the time for which Muster was down
		s.addHistory,

		// What clusters refer to.
		s.addAWSServices,
		s.addObjects,
		s.checkHostDirs,
		s.addInventory, // it gives file systems their files back, before addFileSystems would make empty ones
		s.addFileSystems,
		s.addDiskHolders,
		s.addNodeDiskWatch,

		// CloudFormation and Cloud Control, which create all of the above.
		s.addResources,
		s.addStacks,

		// What people use.
		s.addConsole,
		s.addOwnAPI,
	}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}
