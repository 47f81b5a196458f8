package account

import (
	"regexp"
	"sync"

	"github.com/muster-hpc/muster/internal/lib/store"
)

var (
	adoptableID = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(vpc|subnet|sg|ami|lt|fs)-[0-9a-z]{1,40}$`) })
	profileARN  = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^arn:aws[a-zA-Z-]{0,10}:iam::\d{12}:instance-profile(/(?:[!-~]{1,510}/)?)([\w+=,.@-]{1,128})$`)
	})
)

// TypeByForm returns the type of resource that an adoptable id stands for, or "" if it has no such form.
func TypeByForm(id string) string {
	if match := adoptableID().FindStringSubmatch(id); match != nil {
		return map[string]string{
			"vpc": TypeVPC, "subnet": TypeSubnet, "sg": TypeSecurityGroup,
			"ami": TypeImage, "lt": TypeLaunchTemplate, "fs": TypeFileSystem,
		}[match[1]]
	}
	if profileARN().MatchString(id) {
		return TypeInstanceProfile
	}
	return ""
}

// SplitProfileARN returns the path and the name in an id for which TypeByForm gives TypeInstanceProfile.
func SplitProfileARN(arn string) (path, name string) {
	match := profileARN().FindStringSubmatch(arn)
	return match[1], match[2]
}

// AdoptedRecord returns the record of an id from elsewhere.
func AdoptedRecord(region, id string) Record {
	record := NewRecord(region, id)
	record.Adopted = true
	return record
}

// Adopt calls create unless a row has the id already. It returns what the id stands for, and whether that is new.
func (k Kind[T]) Adopt(tx *store.Tx, region, id, description string, create func() error) (string, bool, error) {
	existing, err := k.Find(tx, region, id)
	if err != nil {
		return "", false, err
	}
	if existing != nil {
		return "an existing " + Noun(k.Type), false, nil
	}
	if err := create(); err != nil {
		return "", false, err
	}
	return description, true, nil
}
