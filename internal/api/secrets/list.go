package secrets

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/api/wire/query"
	"github.com/muster-hpc/muster/internal/aws/secrets"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
)

const maxPage = 100

type listInput struct {
	Filters    []filter
	MaxResults *int
	NextToken  string
	SortOrder  string
	// No secret here awaits deletion, so either value gives the same list.
	IncludePlannedDeletion bool
}

type listEntry struct {
	summary
	SecretVersionsToStages map[string][]string
}

type listOutput struct {
	SecretList []listEntry
	NextToken  string `json:",omitempty"`
}

func (s service) listSecrets(ctx context.Context, r *wire.Request, in listInput) (*listOutput, error) {
	if err := in.check(); err != nil {
		return nil, err
	}
	all, err := store.Read(ctx, s.db, func(tx *store.Tx) ([]*secrets.Secret, error) { return secrets.ListSecrets(tx, r.Region) })
	if err != nil {
		return nil, err
	}
	all = slices.DeleteFunc(all, func(s *secrets.Secret) bool { return hidden(s, r.Caller) })
	for _, f := range in.Filters {
		all = slices.DeleteFunc(all, func(s *secrets.Secret) bool { return !f.matches(s) })
	}
	size := maxPage
	if in.MaxResults != nil {
		size = *in.MaxResults
	}
	page, next, ok := query.Page(all, in.sortKey, in.NextToken, size)
	if !ok {
		return nil, fault.Invalid("NextToken", "is not a token from this listing; pass the last reply's token, or none")
	}
	return &listOutput{query.List(page, func(s *secrets.Secret) listEntry { return listEntry{summarize(s), stages(s)} }), next}, nil
}

func (in listInput) check() error {
	var bad fault.List
	if in.MaxResults != nil && (*in.MaxResults < 1 || *in.MaxResults > maxPage) {
		bad.Add("MaxResults", "must be 1 to %d, not %d", maxPage, *in.MaxResults)
	}
	if in.SortOrder != "" && in.SortOrder != "asc" && in.SortOrder != "desc" {
		bad.Add("SortOrder", "must be asc or desc, not %q", in.SortOrder)
	}
	keys := slices.Sorted(maps.Keys(searchable(&secrets.Secret{})))
	for i, f := range in.Filters {
		if !slices.Contains(keys, f.Key) {
			bad.Add(fmt.Sprintf("Filters[%d].Key", i), "%q is not a filter that Muster supports; use %s", f.Key, strings.Join(keys, ", "))
		}
	}
	return bad.Err()
}

func (in listInput) sortKey(s *secrets.Secret) string {
	at := s.CreatedAt.UnixMilli()
	if in.SortOrder == "desc" {
		at = math.MaxInt64 - at
	}
	return fmt.Sprintf("%019d %s", at, s.ARN)
}

type filter struct {
	Key    string   `wire:"required"`
	Values []string `wire:"required"`
}

// searchable returns, for each filter key, the texts that it searches.
func searchable(s *secrets.Secret) map[string][]string {
	return map[string][]string{
		"name": {s.Name}, "description": {s.Description}, "owning-service": {s.Owner},
		"all": append(strings.Fields(s.Description), s.Name, s.Description, s.Owner),
	}
}

// matches reports whether a value is a prefix of the text, and no value marked with ! is.
func (f filter) matches(s *secrets.Secret) bool {
	fold := func(text string) string { return text }
	if f.Key == "description" || f.Key == "all" {
		fold = strings.ToLower
	}
	texts := searchable(s)[f.Key]
	var wanted, found bool
	for _, value := range f.Values {
		prefix, negated := strings.CutPrefix(fold(value), "!")
		hit := slices.ContainsFunc(texts, func(text string) bool { return strings.HasPrefix(fold(text), prefix) })
		if negated && hit {
			return false
		}
		wanted, found = wanted || !negated, found || hit
	}
	return found || !wanted
}
