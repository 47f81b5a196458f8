package userdata

import "slices"

type kind int

const (
	null kind = iota
	scalar
	list
	mapping
)

// value is YAML that knows its place. Scalars stay as they were typed, as
// cloud-init reads YAML 1.1, and the library differs from that on such words as yes.
type value struct {
	at   place
	kind kind
	text string
	// plain says that a scalar has no quotes, so it may be a number or a truth.
	plain  bool
	items  []*value
	fields []field
}

type field struct {
	key   string
	at    place
	value *value
}

// index returns where a key is in fields, or -1.
func (v *value) index(key string) int {
	return slices.IndexFunc(v.fields, func(f field) bool { return f.key == key })
}
