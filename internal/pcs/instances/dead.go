package instances

import (
	"context"
	"errors"
	"fmt"

	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/pcs/loop"
	"github.com/muster-hpc/muster/internal/provider"
)

// Dead is an instance that is live in the store, and that its provider does not have running.
type Dead struct {
	*cluster.Instance
	// HasRemains is true if the provider still has it, with how it ended.
	HasRemains bool
}

// FindDead returns those of a cluster's records whose instances are proved dead. It is for a server that
// is starting, and has no loops yet. With an error, it returns what the other calls have found.
func (p Providers) FindDead(ctx context.Context, c *cluster.Cluster, records []*cluster.Instance) ([]Dead, error) {
	byProvider := map[string][]*cluster.Instance{}
	for _, record := range records {
		name := c.ProviderOf(record)
		byProvider[name] = append(byProvider[name], record)
	}
	var all []Dead
	var errs []error
	for name, records := range byProvider {
		if p[name] == nil {
			errs = append(errs, missingProvider(name))
			continue
		}
		dead, err := findDead(ctx, p[name], c.ID, records)
		all, errs = append(all, dead...), append(errs, err)
	}
	return all, errors.Join(errs...)
}

func missingProvider(name string) error {
	return fmt.Errorf("the provider %s is not among those of muster.yaml", name)
}

func findDead(ctx context.Context, open provider.Provider, clusterID string, records []*cluster.Instance) (dead []Dead, err error) {
	listing, err := open.List(ctx, clusterID)
	if err != nil {
		return nil, err
	}
	runs := make(map[string]bool, len(listing))
	for _, listed := range listing {
		runs[listed.ID] = listed.Exit == nil
	}
	found := make([]Dead, len(records))
	errs := loop.ForEach(ctx, records, func(ctx context.Context, n int, record *cluster.Instance) error {
		if runs[record.ID] {
			return nil
		}
		instance, err := open.Get(ctx, record.ID)
		if errors.Is(err, provider.ErrNotFound) {
			found[n] = Dead{Instance: record}
			return nil
		}
		if err == nil && instance.Exit != nil {
			found[n] = Dead{Instance: record, HasRemains: true}
		}
		return err
	})
	for n, one := range found {
		if one.Instance != nil {
			dead = append(dead, one)
		}
		if err == nil {
			err = errs[n]
		}
	}
	return dead, err
}
