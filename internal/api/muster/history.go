package muster

import (
	"cmp"
	"context"
	"time"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/pcs/history"
)

func (a api) getCosts(ctx context.Context, _ *wire.Request, in client.CostsRequest) (history.CostReport, error) {
	var bad fault.List
	parse := func(field, text string) time.Time {
		t, err := time.Parse(time.RFC3339, text)
		if err != nil && text != "" {
			bad.Add(field, "must be a time such as 2026-01-31T09:00:00Z, not %.40q", text)
		}
		return t
	}
	query := history.CostQuery{
		Cluster: in.Cluster, By: cmp.Or(in.By, history.ByCluster), Since: parse("since", in.Since),
		Until: parse("until", in.Until), Limit: in.Limit,
	}
	if err := bad.Err(); err != nil {
		return history.CostReport{}, err
	}
	return a.History.Costs(ctx, query)
}

func (a api) getSeries(ctx context.Context, r *wire.Request, in client.SeriesRequest) (history.Series, error) {
	c, err := a.findCluster(ctx, r.Region, in.Cluster)
	if err != nil {
		return history.Series{}, err
	}
	return a.History.Series(ctx, c.ID, in.Seconds)
}

// getClusterLog also finds the log of a cluster that has been deleted.
func (a api) getClusterLog(ctx context.Context, r *wire.Request, in client.ClusterLogRequest) (history.LogPage, error) {
	c, notLive := a.findCluster(ctx, r.Region, in.Cluster)
	if notLive == nil {
		return a.History.ReadLog(ctx, c.ID, in.LogQuery)
	}
	if !fault.Is(notLive, fault.KindNotFound) || in.Cluster == "" {
		return history.LogPage{}, notLive
	}
	id, err := a.History.FindDeleted(ctx, r.Region, in.Cluster)
	if id == "" || err != nil {
		return history.LogPage{}, cmp.Or(err, notLive)
	}
	return a.History.ReadLog(ctx, id, in.LogQuery)
}
