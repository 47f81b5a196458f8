package ssm

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/api/wire/awsjson"
	"github.com/muster-hpc/muster/internal/api/wire/query"
	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/ssm"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// The largest pages, which are SSM's own.
const (
	maxValuesPage       = 10
	maxDescriptionsPage = 50
)

type paging struct {
	MaxResults *int
	NextToken  string
}

type page[T any] struct {
	Parameters []T
	NextToken  string `json:",omitempty"`
}

func paginate[T any](in paging, most int, all []*ssm.Parameter, show func(*ssm.Parameter) T) (page[T], error) {
	size := *cmp.Or(in.MaxResults, &most)
	if size < 1 || size > most {
		return page[T]{}, fault.Invalid("MaxResults", "must be 1 to %d, not %d", most, size)
	}
	key := func(p *ssm.Parameter) string { return fmt.Sprintf("%s %010d", p.Path(), p.Version) }
	some, next, err := account.Page(all, key, "NextToken", in.NextToken, size)
	return page[T]{query.List(some, show), next}, err
}

// list returns those of the stored parameters, and of others, that pass every filter and that the caller may see.
func (s service) list(ctx context.Context, r *wire.Request, filters []filter, others []*ssm.Parameter) ([]*ssm.Parameter, error) {
	var bad fault.List
	for i, f := range filters {
		f.check(&bad, fmt.Sprintf("ParameterFilters[%d]", i))
	}
	if err := bad.Err(); err != nil {
		return nil, err
	}
	stored, err := store.Read(ctx, s.DB, func(tx *store.Tx) ([]*ssm.Parameter, error) { return ssm.ListParameters(tx, r.Region) })
	return slices.DeleteFunc(append(stored, others...), func(p *ssm.Parameter) bool {
		return hidden(p, r.Caller) || slices.ContainsFunc(filters, func(f filter) bool { return !f.matches(p) })
	}), err
}

type byPathInput struct {
	paging
	Path                      string `wire:"required"`
	Recursive, WithDecryption bool
	ParameterFilters          []filter
}

func (s service) getParametersByPath(ctx context.Context, r *wire.Request, in byPathInput) (page[parameter], error) {
	if err := checkDecryption(r, in.WithDecryption); err != nil {
		return page[parameter]{}, err
	}
	if !strings.HasPrefix(in.Path, "/") {
		return page[parameter]{}, fault.Invalid("Path", "%.200q must start with a slash", in.Path)
	}
	under := filter{Key: "Path", Option: oneLevel, Values: []string{in.Path}}
	if in.Recursive {
		under.Option = recursive
	}
	var public []*ssm.Parameter
	if strings.HasPrefix(in.Path, "/aws/") { // as on AWS, a listing of / has only the account's own
		public = s.Public(r.Region)
	}
	all, err := s.list(ctx, r, append(in.ParameterFilters, under), public)
	if err != nil {
		return page[parameter]{}, err
	}
	return paginate(in.paging, maxValuesPage, all, func(p *ssm.Parameter) parameter { return toParameter(p, in.WithDecryption) })
}

// metadata is what DescribeParameters and GetParameterHistory share.
type metadata struct {
	Name, Type, Tier, DataType  string
	Description, AllowedPattern string `json:",omitempty"`
	KeyID                       string `json:"KeyId,omitempty"`
	Version                     int
	LastModifiedDate            float64
}

func toMetadata(p *ssm.Parameter) metadata {
	return metadata{
		Name: p.Name, Type: p.Type, Tier: p.Tier, DataType: p.DataType, Description: p.Description, AllowedPattern: p.AllowedPattern,
		KeyID: keyID(p), Version: p.Version, LastModifiedDate: awsjson.Epoch(p.ChangedAt),
	}
}

func keyID(p *ssm.Parameter) string {
	if p.Type == ssm.ParameterSecureString {
		return defaultKey
	}
	return ""
}

type describeInput struct {
	paging
	ParameterFilters []filter
	// Filters is the older form, in which a value is a prefix.
	Filters []struct {
		Key    string   `wire:"required"`
		Values []string `wire:"required"`
	}
	Shared bool
}

type description struct {
	metadata
	ARN string
}

func (s service) describeParameters(ctx context.Context, r *wire.Request, in describeInput) (page[description], error) {
	for _, f := range in.Filters {
		in.ParameterFilters = append(in.ParameterFilters, filter{Key: f.Key, Option: beginsWith, Values: f.Values})
	}
	all, err := s.list(ctx, r, in.ParameterFilters, nil)
	if err != nil {
		return page[description]{}, err
	}
	if in.Shared { // there is no other account to share any
		all = nil
	}
	return paginate(in.paging, maxDescriptionsPage, all, func(p *ssm.Parameter) description { return description{toMetadata(p), p.ARN()} })
}

type historyInput struct {
	paging
	getInput
}

type historyEntry struct {
	metadata
	Value string
}

func (s service) getParameterHistory(ctx context.Context, r *wire.Request, in historyInput) (page[historyEntry], error) {
	if err := checkDecryption(r, in.WithDecryption); err != nil {
		return page[historyEntry]{}, err
	}
	name, selector := ssm.SplitParameterReference(r.Region, in.Name)
	if selector != "" {
		return page[historyEntry]{}, fault.Invalid("Name", "must not name a version; remove %.100q", selector)
	}
	all, err := store.Read(ctx, s.DB, func(tx *store.Tx) ([]*ssm.Parameter, error) {
		latest, err := s.find(tx, r, name)
		if err != nil {
			return nil, err
		}
		return ssm.ParameterHistory(tx, latest)
	})
	if err != nil {
		return page[historyEntry]{}, err
	}
	return paginate(in.paging, maxDescriptionsPage, all, func(p *ssm.Parameter) historyEntry {
		return historyEntry{toMetadata(p), shownValue(p, in.WithDecryption)}
	})
}
