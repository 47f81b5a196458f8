package ec2

import (
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/api/wire/query"
	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/lib/fault"
)

// EC2's limits on a listing.
const (
	maxFilterValues     = 200
	maxFilterValueBytes = 255
	maxResults          = 1000
)

// item is what a Describe operation lists.
type item interface {
	// key is unique and orders the listing. It is the id of an item that has one.
	key() string
	// attributes gives each filter's name even for a zero item.
	attributes() attributes
}

// attributes is an item's values for each filter.
type attributes map[string][]string

const tagFilterPrefix = "tag:"

func (a attributes) withTags(tags []account.Tag) attributes {
	a["tag-key"], a["tag-value"] = nil, nil
	for _, tag := range tags {
		a.add("tag-key", tag.Key)
		a.add("tag-value", tag.Value)
		a.add(tagFilterPrefix+tag.Key, tag.Value)
	}
	return a
}

func (a attributes) add(name, value string) { a[name] = append(a[name], value) }

func flag(b bool) []string  { return []string{strconv.FormatBool(b)} }
func number(n int) []string { return []string{strconv.Itoa(n)} }

type filter struct {
	Name   string   `query:",required"`
	Values []string `query:"Value,required"`
}

// filtering is the parameters of every Describe operation, and paging those of most.
type (
	filtering struct {
		common
		Filters []filter `query:"Filter"`
	}
	paging struct {
		filtering
		MaxResults *int
		NextToken  string
	}
)

// plainValues returns the values of a filter of some name that has no wildcard, if there is one.
func (in filtering) plainValues(name string) []string {
	for _, f := range in.Filters {
		if f.Name == name && !slices.ContainsFunc(f.Values, func(v string) bool { return strings.ContainsAny(v, `*?\`) }) {
			return f.Values
		}
	}
	return nil
}

// describe selects and filters items, and returns one page of them and the next one's token.
func describe[T item](in paging, items []T, selectors ...selector[T]) ([]T, string, error) {
	size := math.MaxInt
	if in.MaxResults != nil {
		if size = *in.MaxResults; size < 1 || size > maxResults {
			return nil, "", fault.Invalid("MaxResults", "must be 1 to %d, not %d", maxResults, size)
		}
	}
	var zero T
	patterns, err := compileFilters(in.Filters, zero.attributes())
	if err != nil {
		return nil, "", err
	}
	if items, err = choose(items, selectors...); err != nil {
		return nil, "", err
	}
	if len(patterns) > 0 {
		items = slices.DeleteFunc(items, func(it T) bool {
			has := it.attributes()
			for i, f := range in.Filters {
				if !slices.ContainsFunc(has[f.Name], patterns[i].MatchString) {
					return true
				}
			}
			return false
		})
	}
	items, next, ok := query.Page(items, T.key, in.NextToken, size)
	if !ok {
		return nil, "", fault.Invalid("NextToken", "is not a token from this listing; pass the last reply's token, or none")
	}
	return items, next, nil
}

// compileFilters returns, for each filter, a pattern that matches any of its values.
func compileFilters(filters []filter, known attributes) ([]*regexp.Regexp, error) {
	names := slices.Sorted(maps.Keys(known))
	_, hasTags := known["tag-key"]
	var patterns []*regexp.Regexp
	values := 0
	for _, f := range filters {
		byTag := hasTags && strings.HasPrefix(f.Name, tagFilterPrefix)
		if !byTag && !slices.Contains(names, f.Name) {
			return nil, query.Errorf(invalidValue, "the filter %.100q is not one that Muster supports here%s; it supports %s",
				f.Name, fault.Suggest(f.Name, names), strings.Join(names, ", "))
		}
		values += len(f.Values)
		if values > maxFilterValues || slices.ContainsFunc(f.Values, func(v string) bool { return len(v) > maxFilterValueBytes }) {
			return nil, query.Errorf("FilterLimitExceeded", "the filter %.100q passes the limit of %d values in a request, of %d bytes each",
				f.Name, maxFilterValues, maxFilterValueBytes)
		}
		pattern, err := regexp.Compile(`(?s)^(?:` + strings.Join(query.List(f.Values, wildcardPattern), "|") + `)$`)
		if err != nil {
			return nil, err
		}
		patterns = append(patterns, pattern)
	}
	return patterns, nil
}

// wildcardPattern translates a filter's value: * is any text, ? is at most one
// character, and a backslash makes the next character plain.
func wildcardPattern(value string) string {
	var pattern strings.Builder
	runes := []rune(value)
	for i := 0; i < len(runes); i++ {
		switch runes[i] {
		case '*':
			pattern.WriteString(".*")
		case '?':
			pattern.WriteString(".?")
		default:
			if runes[i] == '\\' && i+1 < len(runes) {
				i++
			}
			pattern.WriteString(regexp.QuoteMeta(string(runes[i])))
		}
	}
	return pattern.String()
}

// selector is a parameter that lists items by id or by name. Unlike a filter's
// values, each must exist.
type selector[T any] struct {
	wanted  []string
	of      func(T) string
	missing func(string) error
}

// choose returns the items that any selector names, or all if none names any.
func choose[T any](items []T, selectors ...selector[T]) ([]T, error) {
	chosen := map[int]bool{}
	for _, s := range selectors {
		if len(s.wanted) == 0 {
			continue
		}
		positions := map[string][]int{}
		for i, it := range items {
			positions[s.of(it)] = append(positions[s.of(it)], i)
		}
		for _, want := range s.wanted {
			if positions[want] == nil {
				return nil, s.missing(want)
			}
			for _, i := range positions[want] {
				chosen[i] = true
			}
		}
	}
	if len(chosen) == 0 {
		return items, nil
	}
	return query.List(slices.Sorted(maps.Keys(chosen)), func(i int) T { return items[i] }), nil
}

// byID selects items of one of the account's types by their keys.
func byID[T item](c *call, typ string, ids []string) selector[T] {
	return selector[T]{ids, T.key, func(id string) error { return account.Missing(typ, c.region, id) }}
}
