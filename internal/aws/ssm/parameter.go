// Package ssm keeps Systems Manager's parameters, and answers for AWS's public ones.
package ssm

import (
	"cmp"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dlclark/regexp2"

	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/partition"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// TypeParameter is the type of a parameter's record, and TypeParameterVersion
// the Resource.Type of a fault about one of its versions.
const (
	TypeParameter        = "parameter"
	TypeParameterVersion = "parameter-version"
)

// The types of a parameter's value.
const (
	ParameterString       = "String"
	ParameterStringList   = "StringList"
	ParameterSecureString = "SecureString"
)

// The tiers, which decide how large a value can be.
const (
	tierStandard    = "Standard"
	tierAdvanced    = "Advanced"
	tierIntelligent = "Intelligent-Tiering"
)

// The limits are SSM's own.
const (
	maxParameters           = 10000
	maxParameterVersions    = 100
	maxParameterARN         = 1011
	maxParameterLevels      = 15
	maxParameterDescription = 1024
	maxParameterPattern     = 1024
	maxStandardValueBytes   = 4 << 10
	maxAdvancedValueBytes   = 8 << 10
)

// patternTimeout bounds one match of a parameter's AllowedPattern.
const patternTimeout = 100 * time.Millisecond

// privateKeyPath is where stacks keep the private halves of the key pairs that they make.
const privateKeyPath = "/ec2/keypair/"

// Parameter is one version of a named value in SSM's Parameter Store. A
// SecureString is stored like any other: only the state file's mode guards it.
type Parameter struct {
	Region         string    `json:"region"`
	Name           string    `json:"name"`
	Version        int       `json:"version"`
	Type           string    `json:"type"`
	Value          string    `json:"value"`
	Description    string    `json:"description,omitempty"`
	AllowedPattern string    `json:"allowedPattern,omitempty"`
	Tier           string    `json:"tier"`
	DataType       string    `json:"dataType"`
	ChangedAt      time.Time `json:"changedAt"`
	// Tags are kept on the latest version alone.
	Tags map[string]string `json:"tags,omitempty"`
	// BuiltIn marks a read-only parameter, which is not stored.
	BuiltIn bool `json:"-"`
}

var (
	parameters = account.Kind[Parameter]{Type: TypeParameter, Key: func(p *Parameter) (string, string, string) { return p.Region, p.Path(), "" }}
	// earlierParameters are the versions before the latest, listed by parameter.
	earlierParameters = account.Kind[Parameter]{Type: TypeParameterVersion, Key: func(p *Parameter) (string, string, string) {
		return p.historyScope(), strconv.Itoa(p.Version), ""
	}}
)

// Path is the name with a leading slash. As on AWS, "a" and "/a" are one parameter.
func (p *Parameter) Path() string { return parameterPath(p.Name) }

func parameterPath(name string) string { return "/" + strings.TrimPrefix(name, "/") }

// historyScope ends in a character that no name has, so that one parameter's rows are never another's.
func (p *Parameter) historyScope() string { return p.Region + p.Path() + ":" }

// ARN returns the parameter's ARN. AWS's public parameters are in no account.
func (p *Parameter) ARN() string {
	if strings.HasPrefix(p.Name, publicPath) {
		return "arn:" + partition.Of(p.Region) + ":ssm:" + p.Region + "::parameter" + p.Path()
	}
	return account.ARN("ssm", p.Region, "parameter"+p.Path())
}

// PrivateKeyParameter returns the name of the parameter with a key pair's private half.
func PrivateKeyParameter(keyPairID string) string { return privateKeyPath + keyPairID }

// HoldsPrivateKey reports whether the parameter is among those that jobs may not read.
func (p *Parameter) HoldsPrivateKey() bool { return strings.HasPrefix(p.Path(), privateKeyPath) }

func parameterRef(name string) fault.Resource { return fault.Resource{Type: TypeParameter, ID: name} }

// GetParameter returns the latest version of a stored parameter. Parameters.Find knows the built-in ones too.
func GetParameter(tx *store.Tx, region, name string) (*Parameter, error) {
	p, err := parameters.Find(tx, region, parameterPath(name))
	if p == nil && err == nil {
		fix := "make it with `aws ssm put-parameter`"
		if strings.HasPrefix(name, publicPath) {
			fix = "of AWS's public parameters Muster has only the image ids of PCS, Amazon Linux, Ubuntu and the Deep Learning AMIs"
		}
		return nil, fault.NotFound(parameterRef(name), "the parameter %.200q does not exist in %s; %s", name, region, fix)
	}
	return p, err
}

// ListParameters returns the latest version of each of a region's stored parameters.
func ListParameters(tx *store.Tx, region string) ([]*Parameter, error) {
	return parameters.List(tx, region)
}

// ParameterHistory returns the versions that are kept of a parameter, given its latest, oldest first.
func ParameterHistory(tx *store.Tx, latest *Parameter) ([]*Parameter, error) {
	earlier, err := earlierParameters.List(tx, latest.historyScope())
	return append(earlier, latest), err
}

// ParameterSpec asks for a parameter, or with Overwrite for a new version of
// one. What a new version leaves empty or nil stays as it was.
type ParameterSpec struct {
	Name, Type, Value, Tier, DataType string
	Description, AllowedPattern       *string
	Tags                              []account.Tag
	Overwrite                         bool
}

// PutParameter stores a value and returns its version.
func PutParameter(tx *store.Tx, region string, spec ParameterSpec) (*Parameter, error) {
	if err := spec.check(region); err != nil {
		return nil, err
	}
	p, err := parameters.Find(tx, region, parameterPath(spec.Name))
	switch {
	case err != nil:
	case p == nil:
		p, err = newParameter(tx, region, spec)
	case spec.Overwrite:
		err = archiveParameter(tx, *p)
	default:
		err = fault.Exists(parameterRef(spec.Name), "the parameter %s exists already; overwrite it, or choose another name", spec.Name)
	}
	if err != nil {
		return nil, err
	}
	if err := p.advance(spec); err != nil {
		return nil, err
	}
	return p, parameters.Put(tx, p)
}

func (s ParameterSpec) check(region string) error {
	var bad fault.List
	checkParameterName(&bad, region, s.Name)
	fault.OneOfIfSet(&bad, "Type", s.Type, ParameterString, ParameterStringList, ParameterSecureString)
	fault.OneOfIfSet(&bad, "Tier", s.Tier, tierStandard, tierAdvanced, tierIntelligent)
	fault.OneOfIfSet(&bad, "DataType", s.DataType, textData, imageData)
	if s.Value == "" {
		bad.Add("Value", "must not be empty")
	}
	if s.Description != nil && utf8.RuneCountInString(*s.Description) > maxParameterDescription {
		bad.Add("Description", "must be at most %d characters", maxParameterDescription)
	}
	if s.AllowedPattern != nil && len(*s.AllowedPattern) > maxParameterPattern {
		bad.Add("AllowedPattern", "must be at most %d characters", maxParameterPattern)
	}
	if s.Overwrite && len(s.Tags) > 0 {
		bad.Add("Tags", "cannot be given with Overwrite; tag the parameter with AddTagsToResource")
	}
	return bad.Err()
}

func checkParameterName(bad *fault.List, region, name string) {
	const characters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-/"
	path := parameterPath(name)
	switch lower := strings.ToLower(path); {
	case strings.Trim(name, characters) != "" || strings.Contains(path+"/", "//"):
		bad.Add("Name", "%.200q must be letters, digits and any of _.- with single slashes between levels, such as /hpc/image", name)
	case strings.Index(name, "/") > 0:
		bad.Add("Name", "%.200q has levels, so it must start with a slash", name)
	case strings.HasPrefix(lower, "/aws") || strings.HasPrefix(lower, "/ssm"):
		bad.Add("Name", "%.200q starts with aws or ssm, which are reserved; choose another", name)
	case bootstrapVersionName().MatchString(name):
		bad.Add("Name", "%.200q is built in and read-only: CDK needs no bootstrap step here", name)
	case strings.Count(path, "/") > maxParameterLevels:
		bad.Add("Name", "can have %d levels at most", maxParameterLevels)
	case len(account.ARN("ssm", region, "parameter"+path)) > maxParameterARN:
		bad.Add("Name", "is too long: the parameter's ARN can have %d characters", maxParameterARN)
	}
}

// newParameter returns a parameter that has no version yet.
func newParameter(tx *store.Tx, region string, spec ParameterSpec) (*Parameter, error) {
	if spec.Type == "" {
		return nil, fault.Invalid("Type", "is required for a new parameter: %s, %s or %s", ParameterString, ParameterStringList, ParameterSecureString)
	}
	others, err := parameters.Table().Count(tx, parameters.Scope(region))
	if err != nil {
		return nil, err
	}
	if others >= maxParameters {
		return nil, fault.Quota(parameterRef(spec.Name), "%s has %d parameters, which is the limit; delete one first", region, others)
	}
	tags, err := account.ChangedTags(nil, spec.Tags, nil)
	return &Parameter{Region: region, Name: spec.Name, Tier: tierStandard, DataType: textData, Tags: tags}, err
}

// archiveParameter keeps the version that is about to be replaced, and drops the oldest beyond the limit.
func archiveParameter(tx *store.Tx, p Parameter) error {
	p.Tags = nil
	if err := earlierParameters.Put(tx, &p); err != nil {
		return err
	}
	return earlierParameters.Delete(tx, p.historyScope(), strconv.Itoa(p.Version+1-maxParameterVersions))
}

// advance makes p its own next version.
func (p *Parameter) advance(spec ParameterSpec) error {
	p.Version, p.Value, p.ChangedAt = p.Version+1, spec.Value, account.Now()
	p.Type, p.DataType = cmp.Or(spec.Type, p.Type), cmp.Or(spec.DataType, p.DataType)
	p.Description = *cmp.Or(spec.Description, &p.Description)
	p.AllowedPattern = *cmp.Or(spec.AllowedPattern, &p.AllowedPattern)
	large := len(p.Value) > maxStandardValueBytes
	switch {
	case spec.Tier == tierAdvanced, spec.Tier == tierIntelligent && large:
		p.Tier = tierAdvanced
	case spec.Tier == tierStandard:
		p.Tier = tierStandard
	}
	if len(p.Value) > maxAdvancedValueBytes || large && p.Tier == tierStandard {
		return fault.Invalid("Value", "has %d bytes, and the limit is %d, or %d with Tier set to %s",
			len(p.Value), maxStandardValueBytes, maxAdvancedValueBytes, tierAdvanced)
	}
	if p.DataType == imageData && account.TypeByForm(p.Value) != account.TypeImage {
		return fault.Invalid("Value", "must be an image's id, which starts with ami-, because DataType is %s", imageData)
	}
	return p.checkPattern()
}

// checkPattern never quotes the value, which may be a secret.
func (p *Parameter) checkPattern() error {
	if p.AllowedPattern == "" {
		return nil
	}
	// The pattern is compiled alone first, so that it cannot close the group around it.
	pattern, err := regexp2.Compile(p.AllowedPattern, regexp2.None)
	if err == nil {
		pattern, err = regexp2.Compile(`\A(?:`+p.AllowedPattern+`)\z`, regexp2.None)
	}
	if err != nil {
		return fault.Invalid("AllowedPattern", "is not a regular expression: %v", err)
	}
	pattern.MatchTimeout = patternTimeout
	if matches, err := pattern.MatchString(p.Value); err != nil {
		return fault.Invalid("AllowedPattern", "took more than %s to match; simplify it", patternTimeout)
	} else if !matches {
		return fault.Invalid("Value", "does not match the parameter's AllowedPattern, %s", p.AllowedPattern)
	}
	return nil
}

// TagParameter adds and removes tags.
func TagParameter(tx *store.Tx, region, name string, add []account.Tag, remove []string) error {
	p, err := usersParameter(tx, region, name)
	if err != nil {
		return err
	}
	if p.Tags, err = account.ChangedTags(p.Tags, add, remove); err != nil {
		return err
	}
	return parameters.Put(tx, p)
}

// DeleteParameter deletes a parameter with all its versions.
func DeleteParameter(tx *store.Tx, region, name string) error {
	p, err := usersParameter(tx, region, name)
	if err != nil {
		return err
	}
	if err := earlierParameters.Table().DeleteScope(tx, earlierParameters.Scope(p.historyScope())); err != nil {
		return err
	}
	return parameters.Delete(tx, region, p.Path())
}

func usersParameter(tx *store.Tx, region, name string) (*Parameter, error) {
	if (Parameters{}).builtIn(region, name) != nil {
		return nil, fault.Denied("the parameter %.200q is built in and read-only", name)
	}
	return GetParameter(tx, region, name)
}
