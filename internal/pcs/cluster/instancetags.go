package cluster

import (
	"context"

	"github.com/muster-hpc/muster/internal/aws/ec2"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// ChangedInstanceTags returns all of an instance's tags, or nil if nobody has changed them since its launch.
func (s *Service) ChangedInstanceTags(ctx context.Context, i *Instance) (map[string]string, error) {
	return store.Read(ctx, s.options.DB, func(tx *store.Tx) (map[string]string, error) {
		tagged, err := ec2.TagsOf(tx, i.Region, []string{i.ID})
		if err != nil || tagged[i.ID] == nil {
			return nil, err
		}
		return tagged[i.ID].Tags, nil
	})
}
