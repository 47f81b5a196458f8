package config

import (
	"fmt"
	"iter"
	"maps"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/muster-hpc/muster/internal/lib/fault"
)

// The YAML library is forgiving in ways that change a setting unseen: it reads 1.5 as 1, 010 as 8
// and "no" as false, and it skips an unknown key and an empty item. The checks here come before
// it, and refuse those.

const maxDepth = 32

func tooDeep(line int) error {
	return errorAt(line, "lists and mappings nest deeper than the limit of %d", maxDepth)
}

func checkDepth(node *yaml.Node, depth int) error {
	if depth > maxDepth {
		return tooDeep(node.Line)
	}
	for _, inner := range node.Content {
		if err := checkDepth(inner, depth+1); err != nil {
			return err
		}
	}
	return nil
}

// entries yields the keys and values of a mapping, and nothing for any other node.
func entries(node *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) {
		for i := 0; node.Kind == yaml.MappingNode && i < len(node.Content); i += 2 {
			if !yield(node.Content[i], node.Content[i+1]) {
				return
			}
		}
	}
}

// shapeChecker remembers what it has checked, so that aliases can neither multiply its work nor lead it in a circle.
type shapeChecker map[typedNode]bool

type typedNode struct {
	node *yaml.Node
	t    reflect.Type
}

// check refuses a node that a value of type t would not hold just as it is written.
func (checked shapeChecker) check(node *yaml.Node, t reflect.Type, path string) error {
	if checked[typedNode{node, t}] {
		return nil
	}
	checked[typedNode{node, t}] = true
	switch {
	case node.Kind == yaml.AliasNode:
		return checked.check(node.Alias, t, path)
	case node.Style&yaml.TaggedStyle != 0:
		return errorAt(node.Line, "%s: Muster reads no YAML tags; remove %s, or put the value in quotes", path, node.Tag)
	case node.ShortTag() == "!!null": // the setting keeps its default
		return nil
	case t.Kind() == reflect.Pointer:
		return checked.check(node, t.Elem(), path)
	case reflect.PointerTo(t).Implements(reflect.TypeFor[yaml.Unmarshaler]()): // the type has its own rules
		return nil
	}
	if want, suits := suit(node, t); !suits {
		return errorAt(node.Line, "%s must be %s, not %s", subject(path), want, describe(node))
	}
	switch node.Kind {
	case yaml.MappingNode:
		return checked.checkMapping(node, t, path)
	case yaml.SequenceNode:
		return checked.checkList(node, t, path)
	}
	return nil
}

func (checked shapeChecker) checkList(list *yaml.Node, t reflect.Type, path string) error {
	for i, item := range list.Content {
		itemPath := fmt.Sprintf("%s[%d]", path, i)
		if item.ShortTag() == "!!null" {
			return errorAt(item.Line, "%s: the item is empty; fill it in, or remove it", itemPath)
		}
		if err := checked.check(item, t.Elem(), itemPath); err != nil {
			return err
		}
	}
	return nil
}

func (checked shapeChecker) checkMapping(mapping *yaml.Node, t reflect.Type, path string) error {
	settings := settingsOf(t)
	for key, value := range entries(mapping) {
		keyPath := strings.TrimPrefix(path+"."+key.Value, ".")
		valueType, known := settings[key.Value]
		switch {
		case key.ShortTag() == "!!merge": // `<<: *name` brings in the keys of another mapping
			valueType, keyPath = t, path
		case t.Kind() == reflect.Map && key.Kind == yaml.ScalarNode && key.ShortTag() != "!!null":
			valueType = t.Elem()
		case !known:
			return errorAt(key.Line, "%.100s is not a setting%s; docs/reference/configuration.md lists them",
				keyPath, fault.Suggest(key.Value, slices.Collect(maps.Keys(settings))))
		}
		if err := checked.check(value, valueType, keyPath); err != nil {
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

// suit says what a node of type t must be, and whether this one is. It marks a number as one,
// as the library would otherwise refuse a number in quotes.
func suit(node *yaml.Node, t reflect.Type) (want string, suits bool) {
	switch t.Kind() {
	case reflect.Struct, reflect.Map:
		return `lines of the form "key: value"`, node.Kind == yaml.MappingNode
	case reflect.Slice:
		return `a list, with "- " before each item`, node.Kind == yaml.SequenceNode
	case reflect.Bool:
		return "true or false", node.ShortTag() == "!!bool"
	case reflect.Int:
		n, err := strconv.Atoi(node.Value)
		suits = err == nil && strconv.Itoa(n) == node.Value
		if suits {
			node.Tag = "!!int"
		}
		return "a whole number in plain digits", suits
	case reflect.Float64:
		n, err := strconv.ParseFloat(node.Value, 64)
		suits = err == nil && !math.IsNaN(n) && !math.IsInf(n, 0)
		if suits {
			node.Tag, node.Value = "!!float", strconv.FormatFloat(n, 'f', -1, 64) // or 010 would be octal
		}
		return "a number such as 0.5, with no unit", suits
	}
	return "text in quotes", node.Kind == yaml.ScalarNode && !readsDifferently(node)
}

// readsDifferently is true of a value such as 1.10 or 010, which YAML takes for a number that is written otherwise.
// Whatever else handles the file, such as Helm, would change it.
func readsDifferently(scalar *yaml.Node) bool {
	tag := scalar.ShortTag()
	isFraction := tag == "!!float" && strings.Contains(scalar.Value, ".")
	if !isFraction && tag != "!!int" && tag != "!!bool" {
		return false
	}
	var value any
	return scalar.Decode(&value) != nil || fmt.Sprint(value) != scalar.Value
}

func subject(path string) string {
	if path == "" {
		return "the file"
	}
	return path + ":"
}

func describe(node *yaml.Node) string {
	switch node.Kind {
	case yaml.MappingNode:
		return "a mapping"
	case yaml.SequenceNode:
		return "a list"
	}
	return fmt.Sprintf("%.60q", node.Value)
}
