package server

import (
	"context"

	"github.com/muster-hpc/muster/internal/api/ssm"
	"github.com/muster-hpc/muster/internal/aws/account"
)

// addParameters adds SSM's parameters, and gives the resource types around a cluster what they work on.
func (s *server) addParameters(context.Context) error {
	s.services[ssm.SigningName] = ssm.New(s.parameters(), s.Log)
	s.resourceEnv.Storage = s.storage()
	return nil
}

func (s *server) parameters() account.Parameters {
	return account.Parameters{DB: s.db, StockImage: s.backends[0].host.StockImage}
}
