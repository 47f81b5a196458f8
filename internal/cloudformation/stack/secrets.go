package stack

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/cloudformation/template"
)

// shortestSecret is the length below which a value is too likely to be in
// other text by chance, where masking it would give it away.
const shortestSecret = 4

// secrets are values that must not be shown, longest first. They are stored
// with a resource, as its handler may quote them when no template is at hand.
// Unlike template.Bound.Redact they match only whole values, because ids and
// attributes are masked by them too, and may share a piece with a secret.
type secrets []string

func (s secrets) with(more ...string) secrets {
	all := slices.DeleteFunc(slices.Concat(s, more), func(secret string) bool { return secret == "" })
	slices.SortFunc(all, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
	return slices.Compact(all)
}

func (s secrets) redact(text string) string {
	for _, secret := range s {
		quoted := strconv.Quote(secret)
		if text == secret {
			return template.Mask
		}
		text = strings.ReplaceAll(text, quoted, `"`+template.Mask+`"`)
		if len(secret) >= shortestSecret {
			text = strings.ReplaceAll(text, secret, template.Mask)
			text = strings.ReplaceAll(text, quoted[1:len(quoted)-1], template.Mask)
			encoded := asJSON(secret) // which escapes &, < and > too
			text = strings.ReplaceAll(text, string(encoded[1:len(encoded)-1]), template.Mask)
		}
	}
	return text
}

// sensitiveParts returns the scalars of a value that its masked form hides.
func sensitiveParts(plain, masked any) (parts []string) {
	switch plain := plain.(type) {
	case map[string]any:
		others, _ := masked.(map[string]any)
		for name, member := range plain {
			parts = append(parts, sensitiveParts(member, others[name])...)
		}
	case []any:
		others, _ := masked.([]any)
		for i := range min(len(plain), len(others)) {
			parts = append(parts, sensitiveParts(plain[i], others[i])...)
		}
	case string:
		if masked != plain {
			parts = append(parts, plain)
		}
	}
	return parts
}

// secretParts returns a secret's text and, if that is a JSON object, its members.
func secretParts(text string) []string {
	parts := []string{text}
	var members map[string]any
	if json.Unmarshal([]byte(text), &members) == nil {
		parts = append(parts, sensitiveParts(members, nil)...)
	}
	return parts
}
