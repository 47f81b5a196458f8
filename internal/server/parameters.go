package server

import (
	"context"

	ssmapi "github.com/muster-hpc/muster/internal/api/ssm"
	"github.com/muster-hpc/muster/internal/aws/ssm"
)

// addParameters adds SSM's parameters, and gives the resource types around a cluster what they work on.
func (s *server) addParameters(context.Context) error {
	s.services[ssmapi.SigningName] = ssmapi.New(s.parameters(), s.Log)
	s.resourceEnv.Storage = s.storage()
	return nil
}

func (s *server) parameters() ssm.Parameters {
	return ssm.Parameters{DB: s.db, StockImage: s.backends[0].host.StockImage}
}
