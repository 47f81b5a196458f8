package query

import (
	"encoding/base64"
	"slices"
	"strings"
)

const tokenPrefix = "after:"

// Page returns up to size items in the order of their keys, from where token
// says ("" is the start), and the token of the next page or "". A token stays
// good while items come and go. The page is never nil; ok is false for a token
// that Page did not make.
func Page[T any](items []T, key func(T) string, token string, size int) (page []T, next string, ok bool) {
	var after string
	if token != "" {
		decoded, err := base64.RawURLEncoding.DecodeString(token)
		if after, ok = strings.CutPrefix(string(decoded), tokenPrefix); err != nil || !ok {
			return nil, "", false
		}
	}
	type keyed struct {
		key  string
		item T
	}
	var rest []keyed
	for _, item := range items {
		if k := key(item); token == "" || k > after {
			rest = append(rest, keyed{k, item})
		}
	}
	slices.SortFunc(rest, func(a, b keyed) int { return strings.Compare(a.key, b.key) })
	if len(rest) > size {
		rest = rest[:size]
		next = base64.RawURLEncoding.EncodeToString([]byte(tokenPrefix + rest[size-1].key))
	}
	return List(rest, func(k keyed) T { return k.item }), next, true
}
