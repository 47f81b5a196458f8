package query

import (
	"bytes"
	"cmp"
	"encoding/xml"
	"fmt"
	"reflect"
	"strings"
	"time"
)

const (
	contentType = "text/xml;charset=UTF-8"
	// TimeLayout is how replies give a time, in UTC.
	TimeLayout = "2006-01-02T15:04:05.000Z"
)

// encoder writes replies. It leaves out a nil pointer or list, an empty string
// and a zero time, but writes an empty list that is not nil: clients tell the
// two apart, which encoding/xml cannot.
type encoder struct {
	bytes.Buffer
	ec2 bool
}

func (e *encoder) document(root, namespace string, content func()) {
	e.WriteString(xml.Header + "<" + root)
	if namespace != "" {
		e.WriteString(` xmlns="` + namespace + `"`)
	}
	e.WriteString(">")
	content()
	e.WriteString("</" + root + ">")
}

func (e *encoder) element(name string, content func()) {
	e.WriteString("<" + name + ">")
	content()
	e.WriteString("</" + name + ">")
}

func (e *encoder) text(name, text string) {
	e.element(name, func() { _ = xml.EscapeText(e, []byte(text)) }) // a Buffer never fails
}

// members writes the fields of a struct.
func (e *encoder) members(structure any) {
	v := reflect.ValueOf(structure)
	for _, m := range membersOf(v.Type()) {
		name, item := m.name, "member"
		if e.ec2 {
			name, item = strings.ToLower(name[:1])+name[1:], "item"
		}
		if field := v.FieldByIndex(m.index); m.always || !isAbsent(field) {
			e.value(cmp.Or(m.element, name), cmp.Or(m.item, item), field)
		}
	}
}

func isAbsent(v reflect.Value) bool {
	switch v.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.String:
		return v.IsZero()
	default:
		return v.Type() == reflect.TypeFor[time.Time]() && v.IsZero()
	}
}

func (e *encoder) value(name, item string, v reflect.Value) {
	v = reflect.Indirect(v)
	if at, ok := reflect.TypeAssert[time.Time](v); ok {
		e.text(name, at.UTC().Format(TimeLayout))
		return
	}
	switch v.Kind() {
	case reflect.Struct:
		e.element(name, func() { e.members(v.Interface()) })
	case reflect.Slice:
		e.element(name, func() {
			for i := range v.Len() {
				e.value(item, item, v.Index(i))
			}
		})
	default:
		e.text(name, fmt.Sprint(v.Interface()))
	}
}

// List converts each item for a reply. The result is never nil, so it is written even when empty.
func List[From, To any](items []From, convert func(From) To) []To {
	list := make([]To, len(items))
	for i, item := range items {
		list[i] = convert(item)
	}
	return list
}
