package cloudcontrol

import (
	"cmp"
	"encoding/json"
	"strings"
	"unicode/utf8"

	"github.com/muster-hpc/muster/internal/api/wire/awsjson"
	"github.com/muster-hpc/muster/internal/cloudformation/schema"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/text"
)

// AWS's limits.
const (
	maxDocumentChars   = 262144
	maxIdentifierChars = 1024
	maxTokenChars      = 128
	maxPageSize        = 100
)

// ofType is the members of every operation on resources.
type ofType struct {
	TypeName      string `wire:"required"`
	TypeVersionID string `json:"TypeVersionId"`
	RoleARN       string `json:"RoleArn"`
}

func (s *Service) schema(in ofType) (*schema.Schema, error) {
	typ, err := s.registry.Schema(in.TypeName)
	switch {
	case err != nil:
		return nil, typeNotFound.with("%s", err)
	case typ.StackOnly:
		return nil, unsupportedAction.with("only a stack can hold a resource of the type %s; deploy a template that has it", in.TypeName)
	case in.TypeVersionID != "":
		return nil, fault.Invalid("TypeVersionId", "is for private types, and Muster has none; leave it out")
	}
	return typ, nil
}

func checkLength(field, value string, shortest, longest int) error {
	if n := utf8.RuneCountInString(value); n < shortest || n > longest {
		return fault.Invalid(field, "must have %d to %d characters, not %d", shortest, longest, n)
	}
	return nil
}

// document returns a member that holds JSON as text. A file may have given it a byte-order mark.
func document(field, value string) (json.RawMessage, error) {
	return json.RawMessage(text.Decode(value)), checkLength(field, value, 1, maxDocumentChars)
}

// object is document for a JSON object, which is held to the rules of a request's body.
func object(field, text string) (json.RawMessage, error) {
	raw, err := document(field, text)
	if err != nil {
		return nil, err
	}
	// A fault here is only that the empty struct lacks the object's members.
	if err := awsjson.Decode(raw, &struct{}{}); err != nil && !fault.Is(err, fault.KindInvalid) {
		return nil, fault.Invalid(field, "%s", strings.TrimPrefix(err.Error(), "the request body "))
	}
	return raw, nil
}

// identifier returns an identifier as its parts joined by |. It may be given so, or as a JSON object.
func identifier(typ *schema.Schema, given string) (string, error) {
	if err := checkLength("Identifier", given, 1, maxIdentifierChars); err != nil || !strings.HasPrefix(given, "{") {
		return given, err
	}
	var members map[string]string
	sound := json.Unmarshal([]byte(given), &members) == nil && len(members) == len(typ.Identifier)
	parts := make([]string, len(typ.Identifier))
	for i, name := range typ.Identifier {
		parts[i] = cmp.Or(members[name], members["/properties/"+name])
		sound = sound && parts[i] != ""
	}
	if !sound {
		return "", fault.Invalid("Identifier", "as JSON it must be an object with just the strings %s", strings.Join(typ.Identifier, " and "))
	}
	return strings.Join(parts, "|"), nil
}

type paging struct {
	NextToken  string
	MaxResults *int
}

func (p paging) size() (int, error) {
	size := *cmp.Or(p.MaxResults, new(maxPageSize))
	if size < 1 || size > maxPageSize {
		return 0, fault.Invalid("MaxResults", "must be from 1 to %d, not %d", maxPageSize, size)
	}
	return size, nil
}
