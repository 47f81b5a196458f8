package awsjson

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/muster-hpc/muster/internal/lib/fault"
)

// syntaxError means that a body is not a sound JSON object.
type syntaxError struct{ cause string }

func (e *syntaxError) Error() string {
	return "the request body cannot be read as a JSON object: " + e.cause
}

// maxDepth is how deep a body's objects and lists may nest.
const maxDepth = 32

// Decode fills the struct that into points to. Unlike encoding/json it names
// every wrong member by its full path, and it refuses a member that the struct
// lacks or that is given twice, so that no setting is dropped unseen. A field
// tagged `wire:"required"` must be present, and a string tagged `wire:"nonempty"`
// may be absent but not "". As on AWS, null is the same as absent.
func Decode(body []byte, into any) error {
	if len(bytes.TrimSpace(body)) == 0 {
		body = []byte("{}")
	}
	object, err := parseObject(body)
	if err != nil {
		return &syntaxError{err.Error()}
	}
	var bad fault.List
	checkObject(&bad, "", object, reflect.TypeOf(into).Elem())
	if err := bad.Err(); err != nil {
		return err
	}
	if err := json.Unmarshal(body, into); err != nil { // such as a fraction too large for its field
		return &syntaxError{err.Error()}
	}
	return nil
}

func parseObject(body []byte) (map[string]any, error) {
	if !utf8.Valid(body) {
		return nil, errors.New("it is not UTF-8")
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.UseNumber()
	value, err := parseValue(decoder, 0)
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	if err != nil {
		return nil, fmt.Errorf("%w, after byte %d", err, decoder.InputOffset())
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return nil, errors.New("more follows the first value")
	}
	object, ok := value.(map[string]any)
	if !ok {
		return nil, errors.New("it is " + describe(value))
	}
	return object, nil
}

// parseValue goes token by token, because encoding/json keeps quiet about a repeated member.
func parseValue(decoder *json.Decoder, depth int) (any, error) {
	opening, err := decoder.Token()
	if _, nests := opening.(json.Delim); err != nil || !nests {
		return opening, err
	}
	if depth == maxDepth {
		return nil, fmt.Errorf("it nests deeper than the limit of %d", maxDepth)
	}
	var value any
	if opening == json.Delim('[') {
		value, err = parseItems(decoder, depth+1)
	} else {
		value, err = parseMembers(decoder, depth+1)
	}
	if err == nil {
		_, err = decoder.Token() // the closing bracket
	}
	return value, err
}

func parseItems(decoder *json.Decoder, depth int) (items []any, err error) {
	for err == nil && decoder.More() {
		var item any
		item, err = parseValue(decoder, depth)
		items = append(items, item)
	}
	return items, err
}

func parseMembers(decoder *json.Decoder, depth int) (map[string]any, error) {
	object := map[string]any{}
	for decoder.More() {
		key, err := decoder.Token()
		if err != nil {
			return nil, err
		}
		name, _ := key.(string) // the decoder allows no other token here
		if _, twice := object[name]; twice {
			return nil, fmt.Errorf("the member %.100q is given twice", name)
		}
		if object[name], err = parseValue(decoder, depth); err != nil {
			return nil, err
		}
	}
	return object, nil
}

func checkObject(bad *fault.List, prefix string, object map[string]any, t reflect.Type) {
	var members []string
	for _, field := range reflect.VisibleFields(t) {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if name == "-" || !field.IsExported() || field.Anonymous && name == "" {
			continue
		}
		if name == "" {
			name = field.Name
		}
		members = append(members, name)
		switch value, rule := object[name], field.Tag.Get("wire"); {
		case value == "" && rule == "nonempty":
			bad.Add(prefix+name, "is empty; give it a value, or leave it out")
		case value != nil:
			check(bad, prefix+name, value, field.Type)
		case rule == "required":
			bad.Add(prefix+name, "is required")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(object)) {
		if !slices.Contains(members, name) && !bad.Full() {
			bad.Add(prefix+name, "is not a member that Muster knows here%s; remove it", fault.Suggest(name, members))
		}
	}
}

func check(bad *fault.List, path string, value any, t reflect.Type) {
	if bad.Full() {
		return
	}
	var want string
	switch t.Kind() {
	case reflect.Pointer:
		check(bad, path, value, t.Elem())
		return
	case reflect.Struct, reflect.Map:
		want = "an object"
	case reflect.Slice:
		if want = "a list"; t.Elem().Kind() == reflect.Uint8 {
			want = "a string" // bytes, in base64
		}
	case reflect.String:
		want = "a string"
	case reflect.Bool:
		want = "a boolean"
	default:
		want = "a number"
	}
	if got := describe(value); got != want {
		bad.Add(path, "must be %s, not %s", want, got)
		return
	}
	switch value := value.(type) {
	case map[string]any:
		if t.Kind() == reflect.Struct {
			checkObject(bad, path+".", value, t)
			return
		}
		for _, key := range slices.Sorted(maps.Keys(value)) {
			check(bad, path+"."+key, value[key], t.Elem())
		}
	case []any:
		for i, item := range value {
			check(bad, path+"["+strconv.Itoa(i)+"]", item, t.Elem())
		}
	case json.Number:
		if _, err := strconv.ParseInt(value.String(), 10, 32); err != nil && t.Kind() != reflect.Float64 {
			bad.Add(path, "must be a whole number from %d to %d, not %s", math.MinInt32, math.MaxInt32, value)
		}
	}
}

func describe(value any) string {
	switch value.(type) {
	case map[string]any:
		return "an object"
	case []any:
		return "a list"
	case string:
		return "a string"
	case bool:
		return "a boolean"
	case json.Number:
		return "a number"
	default:
		return "null"
	}
}
