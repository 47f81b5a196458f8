package muster

import (
	"cmp"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/lib/fault"
)

func checkPaging(p client.Paging) error {
	switch {
	case p.Offset < 0:
		return fault.Invalid("offset", "must be 0 or more, not %d", p.Offset)
	case p.Limit < 0 || p.Limit > client.MaxPageSize:
		return fault.Invalid("limit", "must be from 1 to %d, not %d", client.MaxPageSize, p.Limit)
	case len(p.Search) > maxSearchBytes:
		return fault.Invalid("search", "must have at most %d bytes", maxSearchBytes)
	}
	return nil
}

// page returns the items that a Paging asks for, and how many match on all pages.
func page[T any](paging client.Paging, items []T, text func(T) string) (part []T, total int, err error) {
	if err := checkPaging(paging); err != nil {
		return nil, 0, err
	}
	words := strings.Fields(strings.ToLower(paging.Search))
	for _, item := range items {
		if len(words) > 0 {
			text := strings.ToLower(text(item))
			if slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) }) {
				continue
			}
		}
		total++
		if total > paging.Offset && len(part) < cmp.Or(paging.Limit, client.MaxPageSize) {
			part = append(part, item)
		}
	}
	return part, total, nil
}

const maxSearchBytes = 256
