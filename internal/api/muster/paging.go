package muster

import (
	"cmp"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/lib/fault"
)

func (p Paging) check() error {
	switch {
	case p.Offset < 0:
		return fault.Invalid("offset", "must be 0 or more, not %d", p.Offset)
	case p.Limit < 0 || p.Limit > MaxPageSize:
		return fault.Invalid("limit", "must be from 1 to %d, not %d", MaxPageSize, p.Limit)
	case len(p.Search) > maxSearchBytes:
		return fault.Invalid("search", "must have at most %d bytes", maxSearchBytes)
	}
	return nil
}

// page returns the items that a Paging asks for, and how many match on all pages.
func page[T any](paging Paging, items []T, text func(T) string) (part []T, total int, err error) {
	if err := paging.check(); err != nil {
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
		if total++; total > paging.Offset && len(part) < cmp.Or(paging.Limit, MaxPageSize) {
			part = append(part, item)
		}
	}
	return part, total, nil
}

const maxSearchBytes = 256
