package query

import (
	"encoding/base64"
	"fmt"
	"maps"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/muster-hpc/muster/internal/lib/fault"
)

const (
	// maxDepth is the most dot-separated parts in a parameter's name. EC2's deepest has 7.
	maxDepth = 12
	// maxIndex is the highest position in a list.
	maxIndex = 1000
)

// node is the parameters whose names share a prefix: A.1.B=x is x at A, 1, B.
type node struct {
	value    *string
	children map[string]*node
}

func parseForm(form string) (*node, error) {
	values, err := url.ParseQuery(form)
	if err != nil {
		return nil, err
	}
	root := &node{}
	for name, given := range values {
		switch {
		case len(given) > 1:
			return nil, fmt.Errorf("%.100q is given %d times; give it once", name, len(given))
		case strings.Count(name, ".") >= maxDepth:
			return nil, fmt.Errorf("%.100q has more than %d parts", name, maxDepth)
		case !utf8.ValidString(given[0]):
			return nil, fmt.Errorf("the value of %.100q is not UTF-8", name)
		}
		n := root
		for part := range strings.SplitSeq(name, ".") {
			n = n.child(part)
		}
		n.value = &given[0]
	}
	return root, nil
}

func (n *node) child(name string) *node {
	if n.children == nil {
		n.children = map[string]*node{}
	}
	if n.children[name] == nil {
		n.children[name] = &node{}
	}
	return n.children[name]
}

// take removes a plain parameter and returns its value.
func (n *node) take(name string) string {
	child := n.children[name]
	if child == nil || child.value == nil || child.children != nil {
		return ""
	}
	delete(n.children, name)
	return *child.value
}

type decoder struct {
	ec2 bool
	bad fault.List
	// code is EC2's for the first thing wrong.
	code string
}

// decode fills the struct that into points to, or returns an *Error that names each bad parameter.
func decode(form *node, into any, ec2 bool) error {
	d := &decoder{ec2: ec2}
	d.structure("", form, reflect.ValueOf(into).Elem())
	err := d.bad.Err()
	if err == nil {
		return nil
	}
	if !ec2 {
		d.code = "ValidationError"
	}
	return Errorf(d.code, "%v", err)
}

func (d *decoder) refuse(code, path, format string, args ...any) {
	if d.code == "" {
		d.code = code
	}
	d.bad.Add(path, format, args...)
}

func (d *decoder) invalid(path, format string, args ...any) {
	d.refuse("InvalidParameterValue", path, format, args...)
}

func (d *decoder) value(path string, n *node, v reflect.Value) {
	if d.bad.Full() {
		return
	}
	if v.Kind() == reflect.Pointer {
		v.Set(reflect.New(v.Type().Elem()))
		v = v.Elem()
	}
	switch {
	case isScalar(v.Type()) && n.children != nil:
		d.invalid(path, "takes one value, not a list or members")
	case isScalar(v.Type()):
		if want := setScalar(v, *n.value); want != "" {
			d.invalid(path, "must be %s, not %.100q", want, *n.value)
		}
	case n.value != nil && *n.value != "": // clients write an empty list as "Name="
		d.invalid(path, "takes a list or members, not one value")
	case v.Kind() == reflect.Slice:
		d.list(path, n, v)
	default:
		d.structure(path+".", n, v)
	}
}

func (d *decoder) structure(prefix string, n *node, v reflect.Value) {
	members := membersOf(v.Type())
	known := make([]string, len(members))
	for i, m := range members {
		known[i] = m.parameter
	}
	for _, name := range slices.Sorted(maps.Keys(n.children)) {
		if !slices.Contains(known, name) && !d.bad.Full() {
			d.refuse("UnknownParameter", prefix+name, "is not a parameter that Muster supports here%s; remove it", fault.Suggest(name, known))
		}
	}
	for _, m := range members {
		child := n.children[m.parameter]
		if m.required && (child == nil || child.children == nil && *child.value == "") {
			d.refuse("MissingParameter", prefix+m.parameter, "is required")
		} else if child != nil {
			d.value(prefix+m.parameter, child, v.FieldByIndex(m.index))
		}
	}
}

// list keeps the order of the indices and closes their gaps, so a high index costs nothing.
func (d *decoder) list(path string, n *node, v reflect.Value) {
	if !d.ec2 && n.children != nil {
		items := n.children["member"]
		if items == nil || items.value != nil || len(n.children) > 1 {
			d.invalid(path, "is a list, written %s.member.1, %s.member.2 and so on", path, path)
			return
		}
		path, n = path+".member", items
	}
	var indices []int
	for name := range n.children {
		i, err := strconv.Atoi(name)
		if err != nil || i < 1 || i > maxIndex || strconv.Itoa(i) != name {
			d.invalid(path+"."+name, "a list's index must be a number from 1 to %d", maxIndex)
			return
		}
		indices = append(indices, i)
	}
	slices.Sort(indices)
	for _, i := range indices {
		item := reflect.New(v.Type().Elem()).Elem()
		d.value(path+"."+strconv.Itoa(i), n.children[strconv.Itoa(i)], item)
		v.Set(reflect.Append(v, item))
	}
}

func isScalar(t reflect.Type) bool {
	return t == reflect.TypeFor[time.Time]() || t == reflect.TypeFor[[]byte]() || t.Kind() != reflect.Struct && t.Kind() != reflect.Slice
}

// setScalar returns what text should have been, or "" if it was that.
func setScalar(v reflect.Value, text string) (want string) {
	var err error
	switch target := v.Addr().Interface().(type) {
	case *string:
		*target = text
	case *bool:
		want = "true or false"
		*target, err = strconv.ParseBool(text)
	case *int, *int32:
		want = "a whole number of at most 32 bits"
		var n int64
		n, err = strconv.ParseInt(text, 10, 32)
		v.SetInt(n)
	case *float64:
		want = "a number"
		if *target, err = strconv.ParseFloat(text, 64); strings.ContainsAny(text, "nN") { // NaN and Inf
			return want
		}
	case *time.Time:
		want = "a time such as 2030-01-31T12:00:00Z"
		*target, err = time.Parse(time.RFC3339, text)
	case *[]byte:
		want = "base64"
		*target, err = base64.StdEncoding.DecodeString(text)
	default:
		panic("query: a request cannot have a member of type " + v.Type().String())
	}
	if err != nil {
		return want
	}
	return ""
}
