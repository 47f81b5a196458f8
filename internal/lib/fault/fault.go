// Package fault holds the errors that are the caller's to fix. Each API maps
// them to its own wire errors in one place; any other error is Muster's own.
package fault

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Kind is what a caller branches on.
type Kind int

// The kinds of fault.
const (
	KindInvalid  Kind = iota + 1 // the request is wrong as it stands
	KindNotFound                 // it names something that does not exist
	KindExists                   // it would make a second thing of one name
	KindConflict                 // it does not fit the resource's present state
	KindQuota                    // it would pass a count limit
	KindDenied                   // this caller may not make it
)

// Error is a fault, worded for the user: the cause and, if there is one, the fix.
type Error struct {
	Kind    Kind
	Message string
	// Resource is the thing at fault, for every kind but Invalid and Denied.
	Resource Resource
	// Fields lists each bad field of an invalid request.
	Fields []Field
}

// Resource names a thing by its type and by the id or name that the caller used.
type Resource struct {
	Type string
	ID   string
}

// Field is one bad field. Name is its path in the request, such as "subnetIds[0]".
type Field struct {
	Name    string
	Message string
}

func (e *Error) Error() string { return e.Message }

// Is reports whether err is a fault of the given kind.
func Is(err error, kind Kind) bool {
	f, ok := errors.AsType[*Error](err)
	return ok && f.Kind == kind
}

// Invalid reports one bad field.
func Invalid(field, format string, args ...any) error {
	var list List
	list.Add(field, format, args...)
	return list.Err()
}

// NotFound reports that r does not exist.
func NotFound(r Resource, format string, args ...any) error {
	return newError(KindNotFound, r, format, args)
}

// Exists reports that r exists already.
func Exists(r Resource, format string, args ...any) error {
	return newError(KindExists, r, format, args)
}

// Conflict reports that r is in no state for the request.
func Conflict(r Resource, format string, args ...any) error {
	return newError(KindConflict, r, format, args)
}

// Quota reports that there is no room for r.
func Quota(r Resource, format string, args ...any) error {
	return newError(KindQuota, r, format, args)
}

// Denied reports that the caller may not do this.
func Denied(format string, args ...any) error {
	return newError(KindDenied, Resource{}, format, args)
}

func newError(kind Kind, r Resource, format string, args []any) error {
	r.ID = shorten(r.ID)
	return &Error{Kind: kind, Resource: r, Message: shorten(fmt.Sprintf(format, args...))}
}

// These bounds keep a reply small however much bad input a request holds.
const (
	maxFields       = 25
	maxMessageBytes = 600
)

// List gathers bad fields, so that one reply names them all. The zero value is ready.
type List struct {
	fields []Field
}

// Add records a bad field.
func (l *List) Add(field, format string, args ...any) {
	if !l.Full() {
		l.fields = append(l.fields, Field{Name: shorten(field), Message: shorten(fmt.Sprintf(format, args...))})
	}
}

// OneOf records a field whose value is none of the choices.
func OneOf[S ~string](bad *List, field string, value S, choices ...S) {
	if slices.Contains(choices, value) {
		return
	}
	words := make([]string, len(choices))
	for i, choice := range choices {
		words[i] = string(choice)
	}
	bad.Add(field, "must be one of %s, not %.80q", strings.Join(words, ", "), value)
}

// OneOfIfSet is OneOf for a field that may be left out.
func OneOfIfSet[S ~string](bad *List, field string, value S, choices ...S) {
	if value != "" {
		OneOf(bad, field, value, choices...)
	}
}

// Full reports whether Add would drop further fields, so that a loop can stop.
func (l *List) Full() bool { return len(l.fields) >= maxFields }

// Err returns an Invalid fault, or nil if nothing was added.
func (l *List) Err() error {
	if len(l.fields) == 0 {
		return nil
	}
	parts := make([]string, len(l.fields))
	for i, f := range l.fields {
		parts[i] = f.Name + ": " + f.Message
	}
	return &Error{Kind: KindInvalid, Message: strings.Join(parts, "; "), Fields: l.fields}
}

// shorten cuts the middle, because a message ends with the fix.
func shorten(s string) string {
	if len(s) <= maxMessageBytes {
		return s
	}
	return strings.ToValidUTF8(s[:maxMessageBytes/3]+" … "+s[len(s)-maxMessageBytes*2/3:], "")
}
