package ssm

import (
	"context"

	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/ssm"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// defaultKey is the key that AWS reports for a SecureString that names none.
const defaultKey = "alias/aws/ssm"

type putInput struct {
	Name                           string `wire:"required"`
	Value                          string `wire:"required"`
	Type, Tier, DataType, Policies string
	KeyID                          string `json:"KeyId"`
	Description, AllowedPattern    *string
	Overwrite                      bool
	Tags                           []account.Tag
}

type putOutput struct {
	Version int
	Tier    string
}

func (s service) putParameter(ctx context.Context, r *wire.Request, in putInput) (putOutput, error) {
	var bad fault.List
	if in.KeyID != "" && in.KeyID != defaultKey {
		bad.Add("KeyId", "names a KMS key, and Muster has none and encrypts nothing; leave it out")
	}
	if in.Policies != "" && in.Policies != "[]" && in.Policies != "[{}]" {
		bad.Add("Policies", "cannot be honoured, because parameters do not expire here; leave it out")
	}
	if err := bad.Err(); err != nil {
		return putOutput{}, err
	}
	return store.Write(ctx, s.DB, func(tx *store.Tx) (putOutput, error) {
		p, err := ssm.PutParameter(tx, r.Region, ssm.ParameterSpec{
			Name: in.Name, Type: in.Type, Value: in.Value, Tier: in.Tier, DataType: in.DataType,
			Description: in.Description, AllowedPattern: in.AllowedPattern, Tags: in.Tags, Overwrite: in.Overwrite,
		})
		if err != nil {
			return putOutput{}, err
		}
		return putOutput{p.Version, p.Tier}, nil
	})
}

type deleteInput struct {
	Name string `wire:"required"`
}

func (s service) deleteParameter(ctx context.Context, r *wire.Request, in deleteInput) (struct{}, error) {
	return struct{}{}, s.DB.Update(ctx, func(tx *store.Tx) error { return ssm.DeleteParameter(tx, r.Region, in.Name) })
}

type deleteManyOutput struct{ DeletedParameters, InvalidParameters []string }

func (s service) deleteParameters(ctx context.Context, r *wire.Request, in names) (out deleteManyOutput, err error) {
	out.DeletedParameters = []string{}
	out.InvalidParameters, err = store.Write(ctx, s.DB, func(tx *store.Tx) ([]string, error) {
		return in.each(func(name string) error {
			err := ssm.DeleteParameter(tx, r.Region, name)
			if err == nil {
				out.DeletedParameters = append(out.DeletedParameters, name)
			}
			return err
		})
	})
	return out, err
}

type tagTarget struct {
	ResourceType string `wire:"required"`
	ResourceID   string `json:"ResourceId" wire:"required"`
}

func (t tagTarget) find(tx *store.Tx, region string) (*ssm.Parameter, error) {
	if t.ResourceType != "Parameter" {
		return nil, fault.Invalid("ResourceType", "must be Parameter, which is all that Muster has of Systems Manager, not %.100q", t.ResourceType)
	}
	name, _ := ssm.SplitParameterReference(region, t.ResourceID)
	p, err := ssm.GetParameter(tx, region, name)
	if fault.Is(err, fault.KindNotFound) {
		return nil, fault.NotFound(fault.Resource{Type: typeTagTarget, ID: name}, "%v", err)
	}
	return p, err
}

func (s service) listTags(ctx context.Context, r *wire.Request, in tagTarget) (out struct{ TagList []tag }, err error) {
	p, err := store.Read(ctx, s.DB, func(tx *store.Tx) (*ssm.Parameter, error) { return in.find(tx, r.Region) })
	if err != nil {
		return out, err
	}
	out.TagList = []tag{}
	for _, t := range account.SortedTags(p.Tags) {
		out.TagList = append(out.TagList, tag(t))
	}
	return out, nil
}

// tag has its Value even when that is empty.
type tag struct{ Key, Value string }

func (s service) changeTags(ctx context.Context, r *wire.Request, target tagTarget, add []account.Tag, remove []string) (struct{}, error) {
	return struct{}{}, s.DB.Update(ctx, func(tx *store.Tx) error {
		p, err := target.find(tx, r.Region)
		if err != nil {
			return err
		}
		return ssm.TagParameter(tx, r.Region, p.Name, add, remove)
	})
}

type addTagsInput struct {
	tagTarget
	Tags []account.Tag `wire:"required"`
}

func (s service) addTags(ctx context.Context, r *wire.Request, in addTagsInput) (struct{}, error) {
	return s.changeTags(ctx, r, in.tagTarget, in.Tags, nil)
}

type removeTagsInput struct {
	tagTarget
	TagKeys []string `wire:"required"`
}

func (s service) removeTags(ctx context.Context, r *wire.Request, in removeTagsInput) (struct{}, error) {
	return s.changeTags(ctx, r, in.tagTarget, nil, in.TagKeys)
}
