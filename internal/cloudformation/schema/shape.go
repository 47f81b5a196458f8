package schema

// Kind is the JSON type of a Shape.
type Kind string

// The kinds. Their values are JSON Schema's.
const (
	KindAny     Kind = ""
	KindString  Kind = "string"
	KindInteger Kind = "integer"
	KindNumber  Kind = "number"
	KindBoolean Kind = "boolean"
	KindList    Kind = "array"
	KindObject  Kind = "object"
)

// Properties are the members of an object, by name.
type Properties map[string]Shape

// Shape is what a property may hold. It is made by one of the functions below
// and refined by its methods, each of which returns a changed copy:
//
//	String().Length(3, 40).Required().CreateOnly()
type Shape struct {
	kind Kind
	// members is nil for a map, whose values have the shape of element.
	members Properties
	element *Shape

	choices     []string
	pattern     string
	patternSays string
	// bounds are of a number's value, a string's characters or a list's items.
	bounds *bounds

	required, createOnly, readOnly, writeOnly, attribute bool
	tags, document, varies                               bool
	naming                                               *Naming
	noEffect, refusal                                    string
}

type bounds struct{ least, most int64 }

// String is text. A template may write a number or a boolean for it.
func String() Shape { return Shape{kind: KindString} }

// Enum is one of some strings.
func Enum(choices ...string) Shape { return Shape{kind: KindString, choices: choices} }

// Integer is a whole number. A template may write it as a string.
func Integer() Shape { return Shape{kind: KindInteger} }

// Number is any number. A template may write it as a string.
func Number() Shape { return Shape{kind: KindNumber} }

// Boolean is true or false. A template may write it as a string.
func Boolean() Shape { return Shape{kind: KindBoolean} }

// Any is any JSON value, left as it is written.
func Any() Shape { return Shape{} }

// Document is a JSON object with any members, such as a policy. It may be
// written as a string of JSON, and reaches the handler as it was written.
func Document() Shape { return Shape{kind: KindObject, element: new(Any()), document: true} }

// List is an ordered list.
func List(element Shape) Shape { return Shape{kind: KindList, element: &element} }

// Strings is a list of strings.
func Strings() Shape { return List(String()) }

// Map is an object with any keys.
func Map(element Shape) Shape { return Shape{kind: KindObject, element: &element} }

// Object has the given members and no others.
func Object(members Properties) Shape { return Shape{kind: KindObject, members: members} }

// TagList is tags as a list of Key and Value. As a top-level property it is
// also given the stack's tags.
func TagList() Shape {
	s := List(Object(Properties{"Key": String().Length(1, 128).Required(), "Value": String().Length(0, 256)}))
	s.tags = true
	return s
}

// TagMap is tags as a map. A list of Key and Value is taken too, with a notice.
// As a top-level property it is also given the stack's tags.
func TagMap() Shape {
	s := Map(String().Length(0, 256))
	s.tags = true
	return s
}

// Required means that the property must be given.
func (s Shape) Required() Shape { s.required = true; return s }

// CreateOnly means that a change replaces the resource.
func (s Shape) CreateOnly() Shape { s.createOnly = true; return s }

// ReadOnly means that the handler sets the property, and that it is an attribute.
func (s Shape) ReadOnly() Shape { s.readOnly, s.attribute = true, true; return s }

// Attribute lets Fn::GetAtt name a property that users may also write.
func (s Shape) Attribute() Shape { s.attribute = true; return s }

// Varies marks a read-only property that an update in place may change.
func (s Shape) Varies() Shape { s.varies = true; return s }

// WriteOnly means that no read gives the property back.
func (s Shape) WriteOnly() Shape { s.writeOnly = true; return s }

// Range bounds a number.
func (s Shape) Range(least, most int64) Shape { s.bounds = &bounds{least, most}; return s }

// Length bounds a string's characters or a list's items.
func (s Shape) Length(least, most int64) Shape { return s.Range(least, most) }

// Pattern is a regular expression that all of a string must match. It keeps to
// the syntax that Go and JavaScript share. says completes "must be".
func (s Shape) Pattern(pattern, says string) Shape {
	s.pattern, s.patternSays = "^(?:"+pattern+")$", says
	return s
}

// NoEffect gives a notice that names the property whenever it is set.
func (s Shape) NoEffect(why string) Shape { s.noEffect = why; return s }

// Refused makes it an error to set the property. why gives the cause and the fix.
func (s Shape) Refused(why string) Shape { s.refusal = why; return s }

// Generated makes the Registry name a resource whose user does not. It suits
// one top-level string, and makes it create-only.
func (s Shape) Generated(naming Naming) Shape { s.naming, s.createOnly = &naming, true; return s }

// Constant reports whether an attribute keeps its value through every update in place.
func (s Shape) Constant() bool { return s.createOnly || s.readOnly && !s.varies }

// Kind returns the shape's JSON type.
func (s Shape) Kind() Kind { return s.kind }
