package ec2

import (
	"fmt"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/ec2"
	"github.com/muster-hpc/muster/internal/lib/fault"
)

// tagging is the parameter that tags a new resource.
type tagging struct {
	common
	TagSpecifications []ec2.TagSpecification `query:"TagSpecification"`
}

// tagsFor returns the tags, which must all be meant for the type that is being made.
func (in tagging) tagsFor(typ string) ([]account.Tag, error) {
	var tags []account.Tag
	for i, spec := range in.TagSpecifications {
		if spec.ResourceType != typ {
			return nil, fault.Invalid(fmt.Sprintf("TagSpecification.%d.ResourceType", i+1), "must be %s for this operation, not %q", typ, spec.ResourceType)
		}
		tags = append(tags, spec.Tags...)
	}
	return tags, nil
}

func (c *call) tags(id string) []account.Tag {
	if stored := c.tagged[id]; stored != nil {
		return account.SortedTags(stored.Tags)
	}
	return nil
}

// instanceTags returns the tags given at launch, until someone changes them.
func (c *call) instanceTags(i Instance) *ec2.Tagged {
	if stored := c.tagged[i.ID]; stored != nil {
		return stored
	}
	return &ec2.Tagged{Region: c.region, ID: i.ID, Type: account.TypeInstance, Tags: i.Tags}
}

// taggable returns the resource with an id, and its tags.
func (c *call) taggable(id string) (*ec2.Tagged, error) {
	if err := c.mayTag(id); err != nil {
		return nil, err
	}
	resource := &ec2.Tagged{Region: c.region, ID: id}
	if stored := c.tagged[id]; stored != nil {
		resource.Tags = stored.Tags
	}
	var err error
	switch {
	case strings.HasPrefix(id, "i-"):
		i := slices.IndexFunc(c.instances, func(i Instance) bool { return i.ID == id })
		if i < 0 {
			return nil, account.Missing(account.TypeInstance, c.region, id)
		}
		return c.instanceTags(c.instances[i]), nil
	case strings.HasPrefix(id, "ami-"):
		resource.Type, err = account.TypeImage, c.checkImage(id)
	default:
		resource.Type, err = ec2.TypeOfID(c.tx, c.region, id)
	}
	return resource, err
}

func (c *call) changeTags(resource *ec2.Tagged, add []account.Tag, remove []string) error {
	if resource.Type == account.TypeInstance {
		c.retagged = append(c.retagged, resource.ID)
	}
	return ec2.ChangeTags(c.tx, *resource, add, remove)
}

// retagging is the parameters of a change of some resources' tags.
type retagging struct {
	common
	ResourceIDs []string `query:"ResourceId,required"`
}

func (in retagging) subjects() []string { return in.ResourceIDs }

type createTagsInput struct {
	retagging
	Tags []account.Tag `query:"Tag,required"`
}

func createTags(c *call, in createTagsInput) (done, error) {
	for _, id := range in.ResourceIDs {
		resource, err := c.taggable(id)
		if err != nil {
			return done{}, err
		}
		if err := c.changeTags(resource, in.Tags, nil); err != nil {
			return done{}, err
		}
	}
	return done{true}, nil
}

// tagToDelete matches a tag with any value if Value is nil.
type tagToDelete struct {
	Key   string `query:",required"`
	Value *string
}

type deleteTagsInput struct {
	retagging
	Tags []tagToDelete `query:"Tag"`
}

func deleteTags(c *call, in deleteTagsInput) (done, error) {
	for _, id := range in.ResourceIDs {
		resource, err := c.taggable(id)
		if err != nil {
			return done{}, err
		}
		if err := c.changeTags(resource, nil, keysToDelete(resource.Tags, in.Tags)); err != nil {
			return done{}, err
		}
	}
	return done{true}, nil
}

// keysToDelete reads no list as every tag that a user may remove.
func keysToDelete(has map[string]string, list []tagToDelete) []string {
	var keys []string
	for key, value := range has {
		listed := slices.ContainsFunc(list, func(t tagToDelete) bool { return t.Key == key && (t.Value == nil || *t.Value == value) })
		if listed || len(list) == 0 && !account.ReservedTag(key) {
			keys = append(keys, key)
		}
	}
	return keys
}

type resourceTag struct {
	ResourceID, ResourceType string
	account.Tag
}

func (t resourceTag) key() string { return t.ResourceID + " " + t.Key }

func (t resourceTag) attributes() attributes {
	a := attributes{"resource-id": {t.ResourceID}, "resource-type": {t.ResourceType}, "key": {t.Key}, "value": {t.Value}}
	if t.Key == "" {
		return a.withTags(nil)
	}
	return a.withTags([]account.Tag{t.Tag})
}

type tagList struct {
	Tags      []resourceTag `reply:"tagSet"`
	NextToken string
}

type tagSearch struct{ paging }

func (in tagSearch) subjects() []string { return in.plainValues("resource-id") }

func describeTags(c *call, in tagSearch) (out tagList, err error) {
	add := func(resource *ec2.Tagged) {
		for _, tag := range account.SortedTags(resource.Tags) {
			out.Tags = append(out.Tags, resourceTag{resource.ID, resource.Type, tag})
		}
	}
	for _, resource := range c.tagged {
		if resource.Type != account.TypeInstance {
			add(resource)
		}
	}
	for _, i := range c.instances {
		add(c.instanceTags(i))
	}
	out.Tags, out.NextToken, err = describe(in.paging, out.Tags)
	return out, err
}
