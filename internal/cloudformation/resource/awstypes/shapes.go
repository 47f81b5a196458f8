package awstypes

import (
	"math"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/cloudformation/resource"
	"github.com/muster-hpc/muster/internal/cloudformation/schema"
)

// fixed is a string whose change replaces the resource.
func fixed() schema.Shape { return schema.String().CreateOnly() }

// parent is the required id or name of what a resource belongs to.
func parent() schema.Shape { return fixed().Required() }

// output is a string that the handler sets.
func output() schema.Shape { return schema.String().ReadOnly() }

// generatedName is a name that may be left out.
func generatedName(longest int) schema.Shape {
	return schema.String().Length(1, int64(longest)).Generated(schema.Naming{Longest: longest})
}

// wasGenerated reports whether a new resource's name is the one that generatedName gives it.
func wasGenerated(name string, longest int, call resource.Call, typeName string) bool {
	return name == resource.GenerateName(schema.Naming{Longest: longest}, call, typeName)
}

// membersOf returns the properties that decode into a struct of package
// account, whose JSON names are CloudFormation's too. It leaves out those that
// only the service's own API has.
func membersOf[T any](apiOnly ...string) schema.Properties {
	members := structMembers(reflect.TypeFor[T]())
	for _, name := range apiOnly {
		delete(members, name)
	}
	return members
}

func structMembers(t reflect.Type) schema.Properties {
	members := schema.Properties{}
	for field := range t.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		members[name] = shapeOf(field.Type)
	}
	return members
}

func shapeOf(t reflect.Type) schema.Shape {
	switch kind := t.Kind(); {
	case kind == reflect.String, t == reflect.TypeFor[time.Time]():
		return schema.String()
	case kind == reflect.Bool:
		return schema.Boolean()
	case kind == reflect.Int, kind == reflect.Int32:
		return schema.Integer().Range(0, math.MaxInt32)
	case kind == reflect.Float64:
		return schema.Number()
	case kind == reflect.Pointer:
		return shapeOf(t.Elem())
	case kind == reflect.Slice:
		return schema.List(shapeOf(t.Elem()))
	}
	return schema.Object(structMembers(t))
}

// withIdle returns a real type's properties, with those that have no effect marked so.
func withIdle(idle schema.Properties, why string, effective schema.Properties) schema.Properties {
	for name, shape := range idle {
		effective[name] = shape.NoEffect(why)
	}
	return effective
}

// exactlyOne is a rule for an object at a path: one of the named properties is
// set, and no more. One that is not known yet may turn out either way.
func exactlyOne(path schema.Path, object map[string]any, names ...string) []schema.Problem {
	var set []string
	var mayBeSet bool
	for _, name := range names {
		if _, unknown := object[name].(schema.Unknown); unknown {
			mayBeSet = true
		} else if object[name] != nil && object[name] != "" {
			set = append(set, name)
		}
	}
	switch {
	case len(set) > 1:
		return []schema.Problem{{Path: append(slices.Clip(path), set[1]), Message: "cannot be given with " + set[0] + "; remove one"}}
	case len(set) == 0 && !mayBeSet:
		return []schema.Problem{{Path: path, Message: "needs one of " + strings.Join(names, ", ")}}
	}
	return nil
}
