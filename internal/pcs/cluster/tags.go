package cluster

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
)

var arnForm = form(`arn:aws.*:pcs:.*:[0-9]{12}:.*/[a-z0-9_\-]+`)

// checkTags accepts nil, which is a request without tags.
func checkTags(bad *fault.List, tags map[string]string) {
	if tags != nil && (len(tags) < 1 || len(tags) > maxTags) {
		bad.Add("tags", "must have 1 to %d entries, not %d", maxTags, len(tags))
		return
	}
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		checkTagKey(bad, "tags."+key+" (the key)", key)
		checkLength(bad, "tags."+key, tags[key], 0, 256)
		checkExtension(bad, key, tags[key])
	}
}

func checkTagKey(bad *fault.List, field, key string) {
	checkLength(bad, field, key, 1, 128)
	if account.ReservedTag(key) {
		bad.Add(field, "keys that start with aws: are AWS's own; choose another")
	}
}

// Tags returns the tags of the resource with an ARN.
func (s *Service) Tags(ctx context.Context, region, arn string) (map[string]string, error) {
	return store.Read(ctx, s.options.DB, func(tx *store.Tx) (map[string]string, error) {
		rec, err := findByARN(tx, region, arn)
		if err != nil {
			return nil, err
		}
		return rec.resource().Tags, nil
	})
}

// Tag adds or replaces tags.
func (s *Service) Tag(ctx context.Context, region, arn string, tags map[string]string) error {
	var bad fault.List
	checkTags(&bad, tags)
	return s.editTags(ctx, region, arn, &bad, func(have map[string]string) { maps.Copy(have, tags) })
}

// Untag removes tags. A key that the resource lacks is no error.
func (s *Service) Untag(ctx context.Context, region, arn string, keys []string) error {
	var bad fault.List
	if len(keys) < 1 || len(keys) > maxTags {
		bad.Add("tagKeys", "must have 1 to %d keys, not %d", maxTags, len(keys))
	}
	for i, key := range keys {
		checkTagKey(&bad, fmt.Sprintf("tagKeys[%d]", i), key)
	}
	return s.editTags(ctx, region, arn, &bad, func(have map[string]string) {
		for _, key := range keys {
			delete(have, key)
		}
	})
}

func (s *Service) editTags(ctx context.Context, region, arn string, bad *fault.List, change func(map[string]string)) error {
	if err := bad.Err(); err != nil {
		return err
	}
	return s.options.DB.Update(ctx, func(tx *store.Tx) error {
		rec, err := findByARN(tx, region, arn)
		if err != nil {
			return err
		}
		r := rec.resource()
		if r.Tags == nil {
			r.Tags = map[string]string{}
		}
		change(r.Tags)
		if len(r.Tags) > maxTags {
			return fault.Quota(r.ref(), "tags: the %s would have %d, and the limit is %d; remove some", r.Kind.Noun(), len(r.Tags), maxTags)
		}
		return rec.save(tx)
	})
}

func findByARN(tx *store.Tx, region, arn string) (record, error) {
	if len(arn) > 1011 || !arnForm().MatchString(arn) {
		return nil, fault.Invalid("resourceArn", "%q is not the ARN of a cluster, compute node group or queue", arn)
	}
	rec, err := findRecord(tx, arn[strings.LastIndexByte(arn, '/')+1:])
	if err != nil || rec != nil && rec.resource().ARN() == arn && rec.resource().Region == region {
		return rec, err
	}
	kind := KindCluster
	if strings.Contains(arn, "/computenodegroup/") {
		kind = KindGroup
	} else if strings.Contains(arn, "/queue/") {
		kind = KindQueue
	}
	return nil, fault.NotFound(fault.Resource{Type: string(kind), ID: arn}, "there is no %s %s in %s", kind.Noun(), arn, region)
}
