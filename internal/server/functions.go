package server

import (
	"context"

	"github.com/muster-hpc/muster/internal/cloudformation/function"
)

type functionParts struct{ functions *function.Runner }

// addFunctions adds what runs custom resources' functions.
func (s *server) addFunctions(context.Context) error {
	s.functions = function.NewRunner(s.backends[0].ClusterProvider, s.backends[0].host.StockImage, s.Log)
	s.resourceEnv.Runner = s.functions
	return nil
}
