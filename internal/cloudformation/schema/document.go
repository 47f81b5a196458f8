package schema

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// document is a CloudFormation resource-provider schema.
type document struct {
	TypeName    string `json:"typeName"`
	Description string `json:"description"`
	jsonSchema
	PrimaryIdentifier    []string                   `json:"primaryIdentifier,omitempty"`
	ReadOnlyProperties   []string                   `json:"readOnlyProperties,omitempty"`
	CreateOnlyProperties []string                   `json:"createOnlyProperties,omitempty"`
	WriteOnlyProperties  []string                   `json:"writeOnlyProperties,omitempty"`
	Tagging              tagging                    `json:"tagging"`
	Handlers             map[string]handlerDocument `json:"handlers,omitempty"`
}

type tagging struct {
	Taggable     bool   `json:"taggable"`
	TagOnCreate  bool   `json:"tagOnCreate"`
	TagUpdatable bool   `json:"tagUpdatable"`
	SystemTags   bool   `json:"cloudFormationSystemTags"`
	TagProperty  string `json:"tagProperty,omitempty"`
}

type handlerDocument struct {
	// Permissions is empty, as Muster enforces no policies.
	Permissions   []string    `json:"permissions"`
	HandlerSchema *jsonSchema `json:"handlerSchema,omitempty"`
}

// jsonSchema is the part of JSON Schema draft 7 that shapes use.
type jsonSchema struct {
	Type                 any                    `json:"type,omitempty"`
	Properties           map[string]*jsonSchema `json:"properties,omitempty"`
	PatternProperties    map[string]*jsonSchema `json:"patternProperties,omitempty"`
	AdditionalProperties *bool                  `json:"additionalProperties,omitempty"`
	Required             []string               `json:"required,omitempty"`
	Items                *jsonSchema            `json:"items,omitempty"`
	InsertionOrder       bool                   `json:"insertionOrder,omitempty"`
	Enum                 []string               `json:"enum,omitempty"`
	Pattern              string                 `json:"pattern,omitempty"`
	Minimum              *int64                 `json:"minimum,omitempty"`
	Maximum              *int64                 `json:"maximum,omitempty"`
	MinLength            *int64                 `json:"minLength,omitempty"`
	MaxLength            *int64                 `json:"maxLength,omitempty"`
	MinItems             *int64                 `json:"minItems,omitempty"`
	MaxItems             *int64                 `json:"maxItems,omitempty"`
}

// JSON returns the schema as CloudFormation's DescribeType gives it.
func (s *Schema) JSON() string {
	d := document{TypeName: s.Name, Description: s.Description, jsonSchema: *Object(s.Properties).jsonSchema()}
	d.Type = nil // the meta-schema has another use for this key
	for _, name := range s.Identifier {
		d.PrimaryIdentifier = append(d.PrimaryIdentifier, "/properties/"+name)
	}
	s.root().walk(nil, func(path Path, shape Shape) {
		pointer := "/properties/" + strings.Join(path, "/")
		for list, belongs := range map[*[]string]bool{
			&d.ReadOnlyProperties: shape.readOnly, &d.CreateOnlyProperties: shape.createOnly, &d.WriteOnlyProperties: shape.writeOnly,
		} {
			if belongs {
				*list = append(*list, pointer)
			}
		}
		if shape.tags && len(path) == 1 {
			d.Tagging = tagging{Taggable: true, TagOnCreate: true, TagUpdatable: !shape.createOnly, TagProperty: pointer}
		}
	})
	if !s.StackOnly {
		plain := handlerDocument{Permissions: []string{}}
		list := plain
		if len(s.ListedBy) > 0 {
			list.HandlerSchema = &jsonSchema{Properties: map[string]*jsonSchema{}, Required: s.ListedBy}
			for _, name := range s.ListedBy {
				list.HandlerSchema.Properties[name] = s.Properties[name].jsonSchema()
			}
		}
		d.Handlers = map[string]handlerDocument{"create": plain, "read": plain, "update": plain, "delete": plain, "list": list}
	}
	text, _ := json.MarshalIndent(d, "", "  ") // it holds only plain data
	return string(text)
}

func (s Shape) jsonSchema() *jsonSchema {
	j := &jsonSchema{Type: s.kind, Enum: s.choices, Pattern: s.pattern}
	var least, most *int64
	if s.bounds != nil {
		least, most = &s.bounds.least, &s.bounds.most
	}
	switch {
	case s.kind == KindAny:
		j.Type = nil
	case s.kind == KindString:
		j.MinLength, j.MaxLength = least, most
	case s.kind == KindList:
		j.Items, j.InsertionOrder, j.MinItems, j.MaxItems = s.element.jsonSchema(), true, least, most
	case s.document:
		j.Type = []Kind{KindObject, KindString}
	case s.kind == KindObject && s.element != nil:
		j.PatternProperties, j.AdditionalProperties = map[string]*jsonSchema{"^.+$": s.element.jsonSchema()}, new(false)
	case s.kind == KindObject:
		j.Properties, j.AdditionalProperties = map[string]*jsonSchema{}, new(false)
		for _, name := range slices.Sorted(maps.Keys(s.members)) {
			if j.Properties[name] = s.members[name].jsonSchema(); s.members[name].required {
				j.Required = append(j.Required, name)
			}
		}
	default:
		j.Minimum, j.Maximum = least, most
	}
	return j
}
