package local_test

import (
	"strconv"
	"testing"

	"github.com/muster-hpc/muster/internal/protocol/nodepath"
	"github.com/muster-hpc/muster/internal/provider"
	"github.com/muster-hpc/muster/internal/provider/local"
	"github.com/muster-hpc/muster/internal/provider/providertest"
)

func TestConformance(t *testing.T) {
	providertest.Run(t, func(t *testing.T) providertest.Fixture {
		in := install(t, local.EgressNone)
		return providertest.Fixture{
			Provider: in.Provider,
			Image:    imageID,
			Command:  guestCommand,
			Break:    func(spec *provider.Spec) { spec.Command = []string{"/missing"} },
			End: func(instance provider.Instance, exit provider.Exit) {
				_, _ = awaitGuest(t, instance).try("exit", strconv.Itoa(exit.Code), exit.Output) // it cannot reply
			},
			TaskCommand: func(exit provider.Exit) []string {
				return []string{nodepath.Binary, "exit", strconv.Itoa(exit.Code), exit.Output}
			},
			EndlessTask: in.endlessTask,
			Reopen: func() provider.ClusterProvider {
				in.reopen()
				return in.Provider
			},
		}
	})
}
