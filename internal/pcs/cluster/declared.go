package cluster

import (
	"context"
	"maps"

	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// These serve callers that declare a whole resource, as templates do.

// GetFamily returns a cluster, by name or id, with its groups and queues.
func (s *Service) GetFamily(ctx context.Context, region, identifier string) (Family, error) {
	return store.Read(ctx, s.options.DB, func(tx *store.Tx) (Family, error) { return findFamily(tx, region, identifier) })
}

// Resources returns the cluster, then its queues and groups.
func (f Family) Resources() []*Resource {
	return append([]*Resource{&f.Cluster.Resource}, f.children()...)
}

// CheckTags says why a resource could not have these tags.
func CheckTags(tags map[string]string) error {
	var bad fault.List
	if len(tags) > 0 {
		checkTags(&bad, tags)
	}
	return bad.Err()
}

// Retag removes some tags and then sets others, all at once.
func (s *Service) Retag(ctx context.Context, region, arn string, remove []string, set map[string]string) error {
	if err := CheckTags(set); err != nil {
		return err
	}
	return s.editTags(ctx, region, arn, new(fault.List), func(have map[string]string) {
		for _, key := range remove {
			delete(have, key)
		}
		maps.Copy(have, set)
	})
}
