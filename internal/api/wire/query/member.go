package query

import (
	"cmp"
	"reflect"
	"strings"
	"sync"
)

// member is a struct's field as the wire knows it.
type member struct {
	index []int
	// name is AWS's spelling of the field's name.
	name string

	parameter string
	required  bool

	// element and item are empty unless a tag gives them.
	element, item string
	always        bool
}

var (
	memberCache sync.Map // reflect.Type to []member
	awsSpelling = strings.NewReplacer("API", "Api", "ARN", "Arn", "CIDR", "Cidr", "CPU", "Cpu", "DNS", "Dns", "GPU", "Gpu",
		"HTTP", "Http", "ID", "Id", "IP", "Ip", "RAM", "Ram", "TCP", "Tcp", "UDP", "Udp", "VPC", "Vpc")
)

func membersOf(t reflect.Type) []member {
	if cached, ok := memberCache.Load(t); ok {
		return cached.([]member)
	}
	var members []member
	for _, field := range reflect.VisibleFields(t) {
		if field.Anonymous || !field.IsExported() {
			continue
		}
		m := member{index: field.Index, name: awsSpelling.Replace(field.Name)}
		m.parameter, m.required = strings.CutSuffix(field.Tag.Get("query"), ",required")
		m.parameter = cmp.Or(m.parameter, m.name)
		m.element, m.always = strings.CutSuffix(field.Tag.Get("reply"), ",always")
		m.element, m.item, _ = strings.Cut(m.element, ">")
		members = append(members, m)
	}
	memberCache.Store(t, members)
	return members
}
