package ssm

import (
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/aws/ssm"
	"github.com/muster-hpc/muster/internal/lib/fault"
)

// The options of a filter. The last two are for the key Path alone.
const (
	equals     = "Equals"
	beginsWith = "BeginsWith"
	contains   = "Contains"
	oneLevel   = "OneLevel"
	recursive  = "Recursive"
)

const maxFilterValues = 50

type filter struct {
	Key    string `wire:"required"`
	Option string
	Values []string
}

func (f filter) check(bad *fault.List, field string) {
	keys, options := []string{"Name", "Path", "Type", "Tier", "DataType", "KeyId"}, []string{equals, beginsWith, contains}
	if f.Key == "Path" {
		options = []string{oneLevel, recursive}
	}
	isTag := strings.HasPrefix(f.Key, "tag:")
	switch {
	case !isTag && !slices.Contains(keys, f.Key):
		bad.Add(field+".Key", "%.100q is not a filter that Muster supports; use %s or tag:KEY", f.Key, strings.Join(keys, ", "))
	case f.Option != "" && !slices.Contains(options, f.Option):
		bad.Add(field+".Option", "must be one of %s, not %.100q", strings.Join(options, ", "), f.Option)
	case !isTag && len(f.Values) == 0, len(f.Values) > maxFilterValues:
		bad.Add(field+".Values", "must have 1 to %d values", maxFilterValues)
	}
}

func (f filter) matches(p *ssm.Parameter) bool {
	texts := f.texts(p)
	if len(f.Values) == 0 { // a tag with any value
		return len(texts) > 0
	}
	return slices.ContainsFunc(texts, func(text string) bool {
		return slices.ContainsFunc(f.Values, func(value string) bool { return f.accepts(text, value) })
	})
}

// texts returns what the filter's values are compared with.
func (f filter) texts(p *ssm.Parameter) []string {
	switch f.Key {
	case "Name":
		return []string{p.Name, p.Path()}
	case "Path":
		return []string{p.Path()}
	case "Type":
		return []string{p.Type}
	case "Tier":
		return []string{p.Tier}
	case "DataType":
		return []string{p.DataType}
	case "KeyId":
		return []string{keyID(p)}
	}
	if value, tagged := p.Tags[strings.TrimPrefix(f.Key, "tag:")]; tagged {
		return []string{value}
	}
	return nil
}

func (f filter) accepts(text, value string) bool {
	switch {
	case f.Key == "Path":
		rest, under := strings.CutPrefix(text, strings.TrimSuffix(value, "/")+"/")
		return under && (f.Option == recursive || !strings.Contains(rest, "/"))
	case f.Option == beginsWith:
		return strings.HasPrefix(text, value)
	case f.Option == contains:
		return strings.Contains(text, value)
	}
	return text == value
}
