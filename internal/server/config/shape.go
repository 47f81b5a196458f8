package config

import (
	"encoding"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/token"

	"github.com/muster-hpc/muster/internal/lib/fault"
)

// The YAML library is forgiving in ways that change a setting unseen: it reads
// 1.5 as 1, 010 as 8 and the name 1.10 as 1.1, and it drops a mapping that has a
// number for a key. The checks here come before it, and refuse those.

const maxDepth = 32

func errorAt(at *token.Token, format string, args ...any) error {
	return fmt.Errorf(":%d: %s", at.Position.Line, fmt.Sprintf(format, args...))
}

// checkTokens refuses a second document, and nesting that would keep the parser
// busy for seconds. Nesting by indentation is bounded by the file's size.
func checkTokens(tokens token.Tokens) error {
	var brackets, dashes, line int
	var begun, ended bool
	for _, t := range tokens {
		if t.Position.Line != line {
			line, dashes = t.Position.Line, 0
		}
		switch t.Type {
		case token.CommentType:
			continue
		case token.DocumentHeaderType, token.DocumentEndType:
			begun, ended = true, begun
			continue
		case token.SequenceStartType, token.MappingStartType:
			brackets++
		case token.SequenceEndType, token.MappingEndType:
			brackets--
		case token.SequenceEntryType, token.MappingKeyType:
			dashes++
		case token.MappingValueType:
			begun = true
		}
		if ended {
			return errorAt(t, "a second document starts here; remove the --- or ... before it")
		}
		if brackets+dashes > maxDepth {
			return errorAt(t, "lists and mappings nest deeper than the limit of %d", maxDepth)
		}
	}
	return nil
}

// checkShape refuses a node that a value of type t would not hold just as it is written.
func checkShape(node ast.Node, t reflect.Type, path string) error {
	switch node := node.(type) {
	case nil, *ast.NullNode, *ast.AliasNode: // an alias was checked at its anchor
		return nil
	case *ast.AnchorNode:
		return checkShape(node.Value, t, path)
	case *ast.TagNode:
		return errorAt(node.GetToken(), "%s: Muster reads no YAML tags; remove %s, or put the value in quotes", path, node.GetToken().Value)
	}
	if t.Kind() == reflect.Pointer {
		return checkShape(node, t.Elem(), path)
	}
	switch reflect.New(t).Interface().(type) {
	case encoding.TextUnmarshaler, yaml.BytesUnmarshaler, yaml.InterfaceUnmarshaler, yaml.NodeUnmarshaler:
		return nil // the type has its own rules
	}
	if want := mismatch(node, t); want != "" {
		return errorAt(node.GetToken(), "%s must be %s, not %s", subject(path), want, describe(node))
	}
	switch node := node.(type) {
	case *ast.MappingNode:
		return checkMapping(node, t, path)
	case *ast.SequenceNode:
		for i, item := range node.Values {
			if err := checkShape(item, t.Elem(), fmt.Sprintf("%s[%d]", path, i)); err != nil {
				return err
			}
		}
	}
	return nil
}

func subject(path string) string {
	if path == "" {
		return "the file"
	}
	return path + ":"
}

// mismatch returns what the node should have been, or "" if it suits the type.
func mismatch(node ast.Node, t reflect.Type) string {
	written := node.GetToken().Value
	scalar, isScalar := node.(ast.ScalarNode)
	var want string
	var suits bool
	switch zero := reflect.Zero(t); {
	case t.Kind() == reflect.Struct || t.Kind() == reflect.Map:
		want, suits = `lines of the form "key: value"`, node.Type() == ast.MappingType
	case t.Kind() == reflect.Slice:
		want, suits = `a list, with "- " before each item`, node.Type() == ast.SequenceType
	case t.Kind() == reflect.Bool:
		want, suits = "true or false", node.Type() == ast.BoolType
	case t.Kind() == reflect.String:
		want, suits = "text in quotes", isScalar && (node.Type() == ast.LiteralType || fmt.Sprint(scalar.GetValue()) == written)
	case t.PkgPath() == "" && (zero.CanInt() || zero.CanUint()): // a named type, such as a duration, has other forms
		n, err := strconv.ParseInt(written, 10, 64)
		want, suits = "a whole number in plain digits", err == nil && strconv.FormatInt(n, 10) == written
	case t.PkgPath() == "" && zero.CanFloat():
		_, err := strconv.ParseFloat(written, 64)
		want, suits = "a number such as 0.5, with no unit", err == nil
	default:
		suits = isScalar
		want = "a single value"
	}
	if suits {
		return ""
	}
	return want
}

func describe(node ast.Node) string {
	switch node.Type() {
	case ast.MappingType:
		return "a mapping"
	case ast.SequenceType:
		return "a list"
	default:
		return fmt.Sprintf("%.60q", node.GetToken().Value)
	}
}

func checkMapping(mapping *ast.MappingNode, t reflect.Type, path string) error {
	for _, entry := range mapping.Values {
		key := entry.Key.GetToken()
		keyPath := strings.TrimPrefix(path+"."+key.Value, ".")
		valueType, known := settingsOf(t)[key.Value]
		if t.Kind() == reflect.Map {
			valueType, known = t.Elem(), true
		}
		if !known {
			return errorAt(key, "%.100s is not a setting%s; docs/reference/configuration.md lists them",
				keyPath, fault.Suggest(key.Value, slices.Collect(maps.Keys(settingsOf(t)))))
		}
		if err := checkShape(entry.Value, valueType, keyPath); err != nil {
			return err
		}
	}
	return nil
}

// settingsOf returns the type of each key of a struct, and nothing for a map.
func settingsOf(t reflect.Type) map[string]reflect.Type {
	settings := map[string]reflect.Type{}
	if t.Kind() == reflect.Struct {
		for _, field := range reflect.VisibleFields(t) {
			if name, _, _ := strings.Cut(field.Tag.Get("yaml"), ","); name != "" && name != "-" {
				settings[name] = field.Type
			}
		}
	}
	return settings
}
