package schema

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/lib/fault"
)

// A schema works on values of these Go types: nil, bool, string, json.Number,
// []any, map[string]any and Unknown. A json.Number keeps its text, so an
// unquoted 25.10 stays 25.10.

// Unknown stands for a value that only a deployment will tell. It passes every check.
type Unknown struct{}

// Path leads to a value: members' names, and lists' indexes in decimal.
type Path []string

func (p Path) with(step string) Path { return append(slices.Clip(p), step) }

// String gives such as SlurmConfiguration.SlurmCustomSettings[0].ParameterName.
func (p Path) String() string {
	var b strings.Builder
	for i, step := range p {
		if _, err := strconv.ParseUint(step, 10, 31); err == nil && i > 0 {
			b.WriteString("[" + step + "]")
			continue
		}
		if i > 0 {
			b.WriteByte('.')
		}
		b.WriteString(step)
	}
	return b.String()
}

// Decode reads properties as values for a schema. No JSON at all is no properties.
func Decode(properties json.RawMessage) (map[string]any, error) {
	object := map[string]any{}
	if len(properties) == 0 {
		return object, nil
	}
	if err := json.Unmarshal(properties, new(json.RawMessage)); err != nil {
		return nil, invalid("the properties are not valid JSON: %v", err)
	}
	decoder := json.NewDecoder(bytes.NewReader(properties))
	decoder.UseNumber()
	if decoder.Decode(&object) != nil {
		return nil, invalid(`the properties must be a JSON object, such as {"Name": "demo"}`)
	}
	if object == nil {
		object = map[string]any{}
	}
	return object, nil
}

// Encode is for values that came from JSON, which always go back.
func Encode(value any) json.RawMessage {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value)
	return bytes.TrimSpace(out.Bytes())
}

// text returns a scalar as a template would write it.
func text(value any) (string, bool) {
	switch value := value.(type) {
	case string:
		return value, true
	case json.Number:
		return value.String(), true
	case bool, int, int64:
		return fmt.Sprint(value), true
	case float64:
		return strconv.FormatFloat(value, 'f', -1, 64), true
	}
	return "", false
}

func valueAt(value any, path Path) any {
	for _, name := range path {
		object, _ := value.(map[string]any)
		value = object[name]
	}
	return value
}

// invalid is a fault that belongs to no one property.
func invalid(format string, args ...any) error {
	return &fault.Error{Kind: fault.KindInvalid, Message: fmt.Sprintf(format, args...)}
}
