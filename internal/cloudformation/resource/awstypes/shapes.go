package awstypes

import (
	"math"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/cloudformation/resource"
)

// fixed is a string whose change replaces the resource.
func fixed() resource.Shape { return resource.String().CreateOnly() }

// parent is the required id or name of what a resource belongs to.
func parent() resource.Shape { return fixed().Required() }

// output is a string that the handler sets.
func output() resource.Shape { return resource.String().ReadOnly() }

// generatedName is a name that may be left out.
func generatedName(longest int) resource.Shape {
	return resource.String().Length(1, int64(longest)).Generated(resource.Naming{Longest: longest})
}

// wasGenerated reports whether a new resource's name is the one that generatedName gives it.
func wasGenerated(name string, longest int, call resource.Call, typeName string) bool {
	return name == resource.Naming{Longest: longest}.Name(call, typeName)
}

// membersOf returns the properties that decode into a struct of package
// account, whose JSON names are CloudFormation's too. It leaves out those that
// only the service's own API has.
func membersOf[T any](apiOnly ...string) resource.Properties {
	members := structMembers(reflect.TypeFor[T]())
	for _, name := range apiOnly {
		delete(members, name)
	}
	return members
}

func structMembers(t reflect.Type) resource.Properties {
	members := resource.Properties{}
	for field := range t.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		members[name] = shapeOf(field.Type)
	}
	return members
}

func shapeOf(t reflect.Type) resource.Shape {
	switch kind := t.Kind(); {
	case kind == reflect.String, t == reflect.TypeFor[time.Time]():
		return resource.String()
	case kind == reflect.Bool:
		return resource.Boolean()
	case kind == reflect.Int, kind == reflect.Int32:
		return resource.Integer().Range(0, math.MaxInt32)
	case kind == reflect.Float64:
		return resource.Number()
	case kind == reflect.Pointer:
		return shapeOf(t.Elem())
	case kind == reflect.Slice:
		return resource.List(shapeOf(t.Elem()))
	}
	return resource.Object(structMembers(t))
}

// withIdle returns a real type's properties, with those that have no effect marked so.
func withIdle(idle resource.Properties, why string, effective resource.Properties) resource.Properties {
	for name, shape := range idle {
		effective[name] = shape.NoEffect(why)
	}
	return effective
}

// exactlyOne is a rule for an object at a path: one of the named properties is
// set, and no more. One that is not known yet may turn out either way.
func exactlyOne(path resource.Path, object map[string]any, names ...string) []resource.Problem {
	var set []string
	var mayBeSet bool
	for _, name := range names {
		if _, unknown := object[name].(resource.Unknown); unknown {
			mayBeSet = true
		} else if object[name] != nil && object[name] != "" {
			set = append(set, name)
		}
	}
	switch {
	case len(set) > 1:
		return []resource.Problem{{Path: append(slices.Clip(path), set[1]), Message: "cannot be given with " + set[0] + "; remove one"}}
	case len(set) == 0 && !mayBeSet:
		return []resource.Problem{{Path: path, Message: "needs one of " + strings.Join(names, ", ")}}
	}
	return nil
}
