package cluster

import (
	"fmt"
	"regexp"
	"sync"
	"unicode/utf8"

	"github.com/muster-hpc/muster/internal/lib/fault"
)

// form compiles on first use: this package is in every node's first process too.
func form(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(?:` + pattern + `)$`) })
}

var (
	clusterIdentifierForm = form(`pcs_[a-zA-Z0-9]+|[A-Za-z][A-Za-z0-9-]{2,40}`)
	childIdentifierForm   = form(`pcs_[a-zA-Z0-9]+|[A-Za-z][A-Za-z0-9-]{2,25}`)
	subnetIDForm          = form(`subnet-\w{8,17}`)
	securityGroupIDForm   = form(`sg-\w{8,17}`)
	nameForm              = form(NamePattern)
)

func checkName(bad *fault.List, field, name string, longest int) {
	if !nameForm().MatchString(name) || len(name) < MinName || len(name) > longest {
		bad.Add(field, "%q must be %d to %d letters, digits and hyphens, starting with a letter", name, MinName, longest)
	}
}

// CheckClusterName is for a client that would rather refuse a name before it asks for anything.
func CheckClusterName(field, name string) error {
	var bad fault.List
	checkName(&bad, field, name, MaxClusterName)
	return bad.Err()
}

func checkLength(bad *fault.List, field, value string, shortest, longest int) {
	if n := utf8.RuneCountInString(value); n < shortest || n > longest {
		bad.Add(field, "must have %d to %d characters, not %d", shortest, longest, n)
	}
}

func checkRange(bad *fault.List, field string, value, least, most int) {
	if value < least || value > most {
		bad.Add(field, "must be from %d to %d, not %d", least, most, value)
	}
}

// checkIDs reports whether every id of a list has the form that the example has.
func checkIDs(bad *fault.List, field string, ids []string, idForm *regexp.Regexp, example string) bool {
	sound := true
	for i, id := range ids {
		if !idForm.MatchString(id) {
			bad.Add(fmt.Sprintf("%s[%d]", field, i), "%q is not an id such as %s, with 8 to 17 characters after the hyphen", id, example)
			sound = false
		}
	}
	return sound
}

// blame turns a failed look-up into a bad field, and returns any other error.
func blame(bad *fault.List, field string, err error) error {
	if fault.Is(err, fault.KindNotFound) || fault.Is(err, fault.KindInvalid) {
		bad.Add(field, "%s", err)
		return nil
	}
	return err
}

// assign sets a field that a change has a value for.
func assign[T any](field, value *T) {
	if value != nil {
		*field = *value
	}
}
