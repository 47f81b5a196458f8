package server

import (
	"context"

	"github.com/muster-hpc/muster/internal/api/cloudcontrol"
	"github.com/muster-hpc/muster/internal/cloudformation/resource"
	"github.com/muster-hpc/muster/internal/cloudformation/resource/catalog"
)

type resourceParts struct {
	// resourceEnv has its Storage and Runner set by the steps before addResources.
	resourceEnv catalog.Env
	resources   *resource.Registry
}

// addResources adds the resource registry and Cloud Control.
func (s *server) addResources(ctx context.Context) error {
	s.resourceEnv.DB, s.resourceEnv.Clusters, s.resourceEnv.Objects = s.db, s.clusters, s.objects
	s.resources = catalog.New(s.resourceEnv)
	control, err := cloudcontrol.New(ctx, s.db, s.resources, s.Log)
	if err != nil {
		return err
	}
	s.services[cloudcontrol.SigningName], s.background = control, append(s.background, control.Run)
	return nil
}
