package ec2

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/api/wire/query"
	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/iam/policy"
)

// visibleTo leaves an instance's role only the instances of its own cluster. A rehearsal has its
// group's tags, so it is left to itself alone: a script that looks for the group's nodes must not find it.
func visibleTo(role *wire.Role, all []Instance) []Instance {
	return slices.DeleteFunc(slices.Clone(all), func(i Instance) bool {
		if !role.OfInstance() {
			return i.Rehearsal
		}
		return i.ClusterID != role.ClusterID || i.Rehearsal && i.ID != role.InstanceID
	})
}

func (c *call) mayTag(id string) error {
	var refusal *query.Error
	switch {
	case c.role.OfInstance() && id != c.role.InstanceID:
		refusal = query.Errorf("UnauthorizedOperation", "an instance's role may change the tags of that instance, %s, and not those of %.100q", c.role.InstanceID, id)
	case c.role != nil && !c.role.OfInstance() && strings.HasPrefix(id, "i-"):
		refusal = query.Errorf("UnauthorizedOperation", "a function may not change the tags of a cluster's instance, such as %.100q", id)
	default:
		return nil
	}
	refusal.Status = http.StatusForbidden
	return refusal
}

// onResources is a request that a policy can allow for some resources and not for others.
type onResources interface {
	needs(*call) ([]policy.Request, error)
}

// roleNeeds returns what a role must be allowed for an operation. Most that describe are on no resource.
func roleNeeds[In any](s *service, needs access) wire.Needs[In] {
	return func(ctx context.Context, r *wire.Request, in In) (all []policy.Request, err error) {
		all = []policy.Request{{AnyResource: needs&writes != 0}} // only functions may make other changes than to tags
		if named, ok := any(in).(onResources); ok {
			err = s.within(ctx, r, needs&^writes, in, func(c *call) (err error) {
				all, err = named.needs(c)
				return err
			})
		}
		for i := range all {
			keys := policy.Keys{}
			keys.Set("ec2:Region", r.Region)
			all[i].Keys = keys.With(all[i].Keys)
		}
		return all, err
	}
}

func (in vpcAttributeInput) needs(c *call) ([]policy.Request, error) {
	need := policy.Request{Resource: c.arn(account.TypeVPC, in.VPCID)}
	if stored := c.tagged[in.VPCID]; stored != nil {
		need.Tags = stored.Tags
	}
	return []policy.Request{need}, nil
}

func (in createTagsInput) needs(c *call) ([]policy.Request, error) {
	return c.onTagged(in.ResourceIDs, func(map[string]string) []account.Tag { return in.Tags })
}

// needs names the tags that would go, so that a request for all of them cannot pass a condition on their keys.
func (in deleteTagsInput) needs(c *call) ([]policy.Request, error) {
	return c.onTagged(in.ResourceIDs, func(has map[string]string) (gone []account.Tag) {
		for _, key := range keysToDelete(has, in.Tags) {
			gone = append(gone, account.Tag{Key: key, Value: has[key]})
		}
		for _, tag := range in.Tags {
			if _, isThere := has[tag.Key]; !isThere {
				gone = append(gone, account.Tag{Key: tag.Key})
			}
		}
		return gone
	})
}

// onTagged is for a change of tags. Changed returns those that it is about, given those that a resource has.
func (c *call) onTagged(ids []string, changed func(has map[string]string) []account.Tag) (all []policy.Request, err error) {
	for _, id := range ids {
		resource, err := c.taggable(id)
		if err != nil {
			return nil, err
		}
		need := policy.Request{Resource: c.arn(resource.Type, id), Tags: resource.Tags, Keys: policy.Keys{}}
		var names []string
		for _, tag := range changed(resource.Tags) {
			names = append(names, tag.Key)
			need.Keys.SetTags("aws:RequestTag", map[string]string{tag.Key: tag.Value})
		}
		need.Keys.Set("aws:TagKeys", names...)
		if resource.Type == account.TypeInstance {
			need.Keys.Set("ec2:InstanceID", id)
		}
		all = append(all, need)
	}
	return all, nil
}
