package template

import (
	"bytes"
	"encoding/json"
	"strconv"
	"strings"
)

// Mask stands for a sensitive value wherever one is shown.
const Mask = "****"

// Value is what an expression comes to: null, a scalar, a list or an object. Any
// part of it may be sensitive or not yet known. The zero Value is null.
type Value struct {
	// data is nil, string, bool, json.Number, secret, unknown, []any or map[string]any.
	data any
}

type (
	secret  string
	unknown struct{}
)

// Text returns a string.
func Text(s string) Value { return Value{s} }

// Secret returns a sensitive string.
func Secret(s string) Value { return Value{secret(s)} }

// Unknown returns a value that is not yet known, as that of a resource still to be made.
func Unknown() Value { return Value{unknown{}} }

// ValueOf returns the Value of anything that encoding/json can write, such as a
// string, a []string or a json.RawMessage.
func ValueOf(v any) (Value, error) {
	if s, ok := v.(string); ok {
		return Text(s), nil
	}
	text, err := json.Marshal(v)
	if err != nil {
		return Value{}, err
	}
	data, err := decodeJSON(text)
	return Value{data}, err
}

// Known reports whether every part of v is known.
func (v Value) Known() bool { return !holds[unknown](v.data) }

// Sensitive reports whether any part of v is, or is derived from, a NoEcho
// parameter or a secure dynamic reference.
func (v Value) Sensitive() bool { return holds[secret](v.data) }

// AsSensitive returns v with every scalar marked as sensitive.
func (v Value) AsSensitive() Value {
	return Value{mapLeaves(v.data, func(leaf any) any {
		if text, ok := scalarText(leaf); ok {
			return secret(text)
		}
		return leaf
	})}
}

// Text returns a known scalar's text, in the clear.
func (v Value) Text() (text string, ok bool) { return scalarText(v.data) }

// Member returns a member of an object. That of an unknown value is unknown, and one that is absent is null.
func (v Value) Member(name string) Value {
	if object, ok := v.data.(map[string]any); ok {
		return Value{object[name]}
	}
	if v.data == (unknown{}) {
		return v
	}
	return Value{}
}

// Members returns the members of an object, or nil.
func (v Value) Members() map[string]Value {
	object, ok := v.data.(map[string]any)
	if !ok {
		return nil
	}
	members := make(map[string]Value, len(object))
	for name, member := range object {
		members[name] = Value{member}
	}
	return members
}

// Plain returns v, with its secrets in the clear, as encoding/json would decode
// it with UseNumber. Each part that is not yet known is replaced by ifUnknown.
func (v Value) Plain(ifUnknown any) any {
	return mapLeaves(v.data, func(leaf any) any {
		switch leaf := leaf.(type) {
		case secret:
			return string(leaf)
		case unknown:
			return ifUnknown
		}
		return leaf
	})
}

// Masked returns v with Mask in place of each sensitive part.
func (v Value) Masked() Value {
	return Value{mapLeaves(v.data, func(leaf any) any {
		if _, ok := leaf.(secret); ok {
			return Mask
		}
		return leaf
	})}
}

// String returns v masked, so that printing a Value gives nothing away. A scalar
// is its text, and anything else is JSON.
func (v Value) String() string {
	shown := v.Masked().Plain("(not yet known)")
	if text, ok := scalarText(shown); ok {
		return text
	}
	return encodeJSON(shown)
}

func scalarText(data any) (string, bool) {
	switch data := data.(type) {
	case string:
		return data, true
	case secret:
		return string(data), true
	case json.Number:
		return string(data), true
	case bool:
		return strconv.FormatBool(data), true
	}
	return "", false
}

// holds reports whether data is, or has at any depth, a T.
func holds[T secret | unknown](data any) bool {
	switch data := data.(type) {
	case T:
		return true
	case []any:
		for _, item := range data {
			if holds[T](item) {
				return true
			}
		}
	case map[string]any:
		for _, member := range data {
			if holds[T](member) {
				return true
			}
		}
	}
	return false
}

// mapLeaves copies data with change applied to all that is not a list or an object.
func mapLeaves(data any, change func(any) any) any {
	switch data := data.(type) {
	case []any:
		items := make([]any, len(data))
		for i, item := range data {
			items[i] = mapLeaves(item, change)
		}
		return items
	case map[string]any:
		members := make(map[string]any, len(data))
		for name, member := range data {
			members[name] = mapLeaves(member, change)
		}
		return members
	}
	return change(data)
}

func decodeJSON(text []byte) (data any, err error) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	err = decoder.Decode(&data)
	return data, err
}

func encodeJSON(plain any) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(plain) // a Value holds nothing that JSON cannot
	return strings.TrimSuffix(text.String(), "\n")
}
