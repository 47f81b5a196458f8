package server

import (
	"context"
	"net"

	"github.com/muster-hpc/muster/internal/api/cloudcontrol"
	"github.com/muster-hpc/muster/internal/api/cloudformation"
	"github.com/muster-hpc/muster/internal/cloudformation/function"
	"github.com/muster-hpc/muster/internal/cloudformation/resource/catalog"
	"github.com/muster-hpc/muster/internal/cloudformation/stack"
	"github.com/muster-hpc/muster/internal/cloudformation/stack/environment"
	"github.com/muster-hpc/muster/internal/cloudformation/stack/source"
	"github.com/muster-hpc/muster/internal/cloudformation/template"
)

// addResources adds the registry of resource types, the runner of custom resources' functions, and Cloud Control.
func (s *server) addResources(ctx context.Context) error {
	runsFunctions := s.backends.byDefault()
	s.functions = function.NewRunner(runsFunctions.ClusterProvider, runsFunctions.host.StockImage, s.Log)
	s.resources = catalog.New(catalog.Env{
		DB: s.db, Clusters: s.clusters, Objects: s.objects, Storage: s.fileSystems(), Runner: s.functions,
	})
	control, err := cloudcontrol.New(ctx, s.db, s.resources, s.Log)
	if err != nil {
		return err
	}
	s.services[cloudcontrol.SigningName] = control
	s.inBackground(control.Run)
	return nil
}

// addStacks adds CloudFormation.
func (s *server) addStacks(ctx context.Context) error {
	templates, err := s.templateReader()
	if err != nil {
		return err
	}
	s.stacks = stack.New(stack.Options{
		DB: s.db, Registry: s.resources, Fetch: templates.Read, Sensitive: &s.sensitive, Log: s.Log,
		Environment: func(region string) template.Environment {
			return environment.Region{Name: region, DB: s.db, Parameters: s.parameters(), HasImage: s.hasImage}
		},
	})
	s.services[cloudformation.SigningName] = cloudformation.New(s.stacks, s.Log)
	s.inBackground(s.stacks.Run)
	return s.stacks.LoadSensitive(ctx)
}

// templateReader fetches templates by their URLs, from the object store or from the world.
func (s *server) templateReader() (source.Reader, error) {
	_, port, err := net.SplitHostPort(s.settings.Listen)
	if err != nil {
		return source.Reader{}, err
	}
	authorities, err := s.Config.Boot.ExtraCAs()
	reader := source.Reader{Objects: s.objects, Offline: s.isOffline(), Port: port, ExtraCAs: authorities}
	for _, b := range s.backends {
		if b.addresses.IsValid() {
			reader.Instances = b.addresses
		}
	}
	return reader, err
}
