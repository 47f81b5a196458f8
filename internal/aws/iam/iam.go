// Package iam keeps roles, policies and instance profiles, with AWS's rules for each.
package iam

import (
	"cmp"
	"errors"
	"regexp"
	"sync"
	"unicode/utf8"

	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/iam/policy"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/ids"
	"github.com/muster-hpc/muster/internal/lib/text"
)

// Entity is what IAM's roles, policies and instance profiles share. Names are
// unique whatever their case.
type Entity struct {
	account.Record
	Name string            `json:"name"`
	Path string            `json:"path"`
	ARN  string            `json:"arn"`
	Tags map[string]string `json:"tags,omitempty"`
}

const maxIAMName = 128

var (
	iamName   = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[\w+=,.@-]+$`) })
	iamPath   = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^/([!-~]+/)?$`) })
	policyARN = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^arn:aws[a-z-]*:iam::(aws|\d{12}):policy/[!-~]+$`)
	})
)

// newEntity makes the common part. The region chooses only the ARN's partition.
func newEntity(region, typ, idPrefix, name, path string, tags []account.Tag) (Entity, error) {
	const maxPath = 512
	path = cmp.Or(path, "/")
	if len(path) > maxPath || !iamPath().MatchString(path) {
		return Entity{}, fault.Invalid("Path", "%q must start and end with /, have no spaces, and be at most %d characters", path, maxPath)
	}
	e := Entity{Record: account.NewRecord(account.Global, idPrefix+ids.Upper(17)), Name: name, Path: path, ARN: account.ARN("iam", region, typ+path+name)}
	return e, e.changeTags(tags, nil)
}

func (e *Entity) changeTags(add []account.Tag, remove []string) (err error) {
	e.Tags, err = account.ChangedTags(e.Tags, add, remove)
	return err
}

func checkIAMName(bad *fault.List, field, name string, most int) {
	if len(name) > most || !iamName().MatchString(name) {
		bad.Add(field, "%q must be 1 to %d letters, digits or + = , . @ _ -", name, most)
	}
}

func checkIAMDescription(bad *fault.List, description string) {
	const most = 1000
	if utf8.RuneCountInString(description) > most {
		bad.Add("Description", "must be at most %d characters", most)
	}
}

func checkPolicyARN(bad *fault.List, field, arn string) {
	const maxARN = 2048
	if len(arn) > maxARN || !policyARN().MatchString(arn) {
		bad.Add(field, "%q must be a policy's ARN, such as arn:aws:iam::aws:policy/AmazonSSMManagedInstanceCore", arn)
	}
}

// checkPolicy refuses what AWS would. Of a trust policy, which decides nothing here, it asks only for statements.
// It returns the document without a byte order mark, at which the clients that read it back would fail.
func checkPolicy(bad *fault.List, field string, kind policy.Kind, document string) string {
	const maxDocument = 128 << 10
	document = text.Decode(document)
	if len(document) > maxDocument {
		bad.Add(field, "must be at most %d bytes", maxDocument)
		return document
	}
	if _, err := policy.Parse("", kind, document); err != nil && (kind != policy.Trust || errors.Is(err, policy.ErrNoStatement)) {
		bad.Add(field, "%v", err)
	}
	return document
}
