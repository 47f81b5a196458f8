package server

import (
	"context"
	"net"

	"github.com/muster-hpc/muster/internal/api/cloudformation"
	"github.com/muster-hpc/muster/internal/cloudformation/stack"
	"github.com/muster-hpc/muster/internal/cloudformation/stack/environment"
	"github.com/muster-hpc/muster/internal/cloudformation/stack/source"
	"github.com/muster-hpc/muster/internal/cloudformation/template"
	"github.com/muster-hpc/muster/internal/lib/mask"
	"github.com/muster-hpc/muster/internal/provider/local"
)

type stackParts struct {
	stacks *stack.Engine
	// sensitive has the values that stacks have been given in secret. Views and logs mask them.
	sensitive mask.Set
}

// addStacks adds CloudFormation.
func (s *server) addStacks(ctx context.Context) (err error) {
	templates := source.Reader{Objects: s.objects, Offline: s.settings.Egress == string(local.EgressNone)}
	if _, templates.Port, err = net.SplitHostPort(s.settings.Listen); err != nil {
		return err
	}
	if templates.ExtraCAs, err = s.Config.Boot.ExtraCAs(); err != nil {
		return err
	}
	for _, b := range s.backends {
		if b.addresses.IsValid() {
			templates.Instances = b.addresses
		}
	}
	s.stacks = stack.New(stack.Options{
		DB: s.db, Registry: s.resources, Fetch: templates.Read, Sensitive: &s.sensitive, Log: s.Log,
		World: func(region string) template.Environment {
			return environment.Region{Name: region, DB: s.db, Parameters: s.parameters(), HasImage: s.hasImage}
		},
	})
	s.services[cloudformation.SigningName], s.background = cloudformation.New(s.stacks, s.Log), append(s.background, s.stacks.Run)
	return s.stacks.LoadSensitive(ctx)
}
