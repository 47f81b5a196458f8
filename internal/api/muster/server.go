package muster

import (
	"context"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/aws/adopt"
	"github.com/muster-hpc/muster/internal/lib/store"
)

func (a api) getServer(ctx context.Context, _ *wire.Request, _ client.Empty) (client.Server, error) {
	server := a.Server
	server.Settling = a.Fleet.Settling(ctx) || a.Downtime.Settling()
	return server, nil
}

func (a api) listProblems(context.Context, *wire.Request, client.Empty) (client.ProblemList, error) {
	return client.ProblemList{Problems: a.Problems.All()}, nil
}

func (a api) getConsoleLink(_ context.Context, r *wire.Request, _ client.Empty) (client.ConsoleLink, error) {
	return a.Invite(r.Caller.AccessKeyID), nil
}

// adopt makes the ids of a real AWS account stand for resources here. It takes all of them or none.
func (a api) adopt(ctx context.Context, r *wire.Request, in client.AdoptRequest) (client.AdoptReply, error) {
	reply, err := store.Write(ctx, a.DB, func(tx *store.Tx) (reply client.AdoptReply, _ error) {
		for _, id := range in.IDs {
			description, created, err := adopt.ID(tx, r.Region, id)
			if err != nil {
				return reply, err
			}
			reply.Adopted = append(reply.Adopted, client.Adopted{ID: id, Description: description, Created: created})
		}
		return reply, nil
	})
	if err != nil {
		return reply, err
	}
	return reply, a.Adopted(ctx, r.Region)
}
