package account

import (
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/lib/fault"
)

// Page returns up to size items (0 is all) in order of key, from where token
// says, and the token of the rest. A token stays good while items come and go.
// field is the token's name in the request.
func Page[T any](items []T, key func(T) string, field, token string, size int) (page []T, next string, err error) {
	const prefix = "from-"
	first, ok := strings.CutPrefix(token, prefix)
	if !ok && token != "" {
		return nil, "", fault.Invalid(field, "%q is not a token from this listing; pass the last reply's token, or none", token)
	}
	page = []T{}
	for _, item := range slices.SortedFunc(slices.Values(items), func(a, b T) int { return strings.Compare(key(a), key(b)) }) {
		if key(item) < first {
			continue
		}
		if size > 0 && len(page) == size {
			return page, prefix + key(item), nil
		}
		page = append(page, item)
	}
	return page, "", nil
}
