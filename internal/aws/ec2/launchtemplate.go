package ec2

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"regexp"
	"strconv"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/ids"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// The names that stand for a version's number.
const (
	LatestVersion  = "$Latest"
	DefaultVersion = "$Default"
)

// LaunchTemplate is a named series of versions.
type LaunchTemplate struct {
	account.Record
	Name           string `json:"name"`
	DefaultVersion int    `json:"defaultVersion"`
	LatestVersion  int    `json:"latestVersion"`
	// LastNumber is the highest number ever given, so that a deleted version's is not used again.
	LastNumber int    `json:"lastNumber"`
	Origin     Origin `json:"origin,omitzero"`
}

// LaunchTemplateVersion is one version of a template. It never changes.
type LaunchTemplateVersion struct {
	Region      string             `json:"region"`
	TemplateID  string             `json:"templateId"`
	Number      int                `json:"number"`
	Description string             `json:"description,omitempty"`
	Data        LaunchTemplateData `json:"data"`
	CreatedAt   time.Time          `json:"createdAt"`
	Origin      Origin             `json:"origin,omitzero"`
}

// Origin recognises a repeat of the request that made a record.
type Origin struct {
	ClientToken string `json:"clientToken"`
	Digest      string `json:"digest"`
}

var (
	launchTemplates = account.Kind[LaunchTemplate]{
		Type: account.TypeLaunchTemplate,
		Key:  func(t *LaunchTemplate) (string, string, string) { return t.Region, t.ID, t.Name },
	}
	// Versions are listed by template, and named by their client token.
	templateVersions = account.Kind[LaunchTemplateVersion]{
		Type: account.TypeLaunchTemplateVersion,
		Key: func(v *LaunchTemplateVersion) (string, string, string) {
			return v.Region + "/" + v.TemplateID, strconv.Itoa(v.Number), v.Origin.ClientToken
		},
	}
	templateName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[\w().\-/]{3,128}$`) })
)

func (t *LaunchTemplate) versionScope() string { return t.Region + "/" + t.ID }

// GetLaunchTemplate returns the template with an id.
func GetLaunchTemplate(tx *store.Tx, region, id string) (*LaunchTemplate, error) {
	return launchTemplates.Get(tx, region, id)
}

// LaunchTemplateNamed returns the template with a name.
func LaunchTemplateNamed(tx *store.Tx, region, name string) (*LaunchTemplate, error) {
	return launchTemplates.GetNamed(tx, region, name)
}

// ListLaunchTemplates returns a region's templates.
func ListLaunchTemplates(tx *store.Tx, region string) ([]*LaunchTemplate, error) {
	return launchTemplates.List(tx, region)
}

// ListLaunchTemplateVersions returns a template's versions, oldest first.
func ListLaunchTemplateVersions(tx *store.Tx, t *LaunchTemplate) ([]*LaunchTemplateVersion, error) {
	return templateVersions.List(tx, t.versionScope())
}

// ResolveLaunchTemplate returns a version, given as a number, $Latest or
// $Default. An adopted template has every version: those not made here are empty.
func ResolveLaunchTemplate(tx *store.Tx, region, id, version string) (*LaunchTemplateVersion, error) {
	t, err := GetLaunchTemplate(tx, region, id)
	if err != nil {
		return nil, err
	}
	number, ok := t.number(version)
	if !ok {
		return nil, fault.NotFound(fault.Resource{Type: account.TypeLaunchTemplateVersion, ID: version},
			"the launch template %s has no version %.100q; give a number from 1, %s or %s", id, version, LatestVersion, DefaultVersion)
	}
	v, err := templateVersions.Find(tx, t.versionScope(), strconv.Itoa(number))
	switch {
	case v != nil || err != nil:
		return v, err
	case t.Adopted:
		return &LaunchTemplateVersion{Region: region, TemplateID: id, Number: number, CreatedAt: t.CreatedAt}, nil
	}
	return nil, fault.NotFound(fault.Resource{Type: account.TypeLaunchTemplateVersion, ID: version},
		"the launch template %s has no version %d; its latest is %d", id, number, t.LatestVersion)
}

func (t *LaunchTemplate) number(version string) (int, bool) {
	switch version {
	case LatestVersion:
		return t.LatestVersion, true
	case DefaultVersion:
		return t.DefaultVersion, true
	}
	n, err := strconv.ParseUint(version, 10, 31)
	return int(n), err == nil && n > 0
}

// VersionSpec asks for a version of a template.
type VersionSpec struct {
	Description string
	Data        LaunchTemplateData
	// ClientToken, if set, makes a repeat of the request return the first result.
	ClientToken string
}

func (s VersionSpec) check(bad *fault.List) {
	const maxDescription, maxToken = 255, 128
	if utf8.RuneCountInString(s.Description) > maxDescription {
		bad.Add("VersionDescription", "must be at most %d characters", maxDescription)
	}
	if s.ClientToken != "" && !account.Printable(s.ClientToken, maxToken) {
		bad.Add("ClientToken", "must be at most %d ASCII characters", maxToken)
	}
	s.Data.check(bad)
}

// origin digests s with the request's other parameters.
func (s VersionSpec) origin(others ...any) (Origin, error) {
	if s.ClientToken == "" {
		return Origin{}, nil
	}
	request, err := json.Marshal(append(others, s))
	sum := sha256.Sum256(request)
	return Origin{ClientToken: s.ClientToken, Digest: hex.EncodeToString(sum[:])}, err
}

func (o Origin) checkRepeatOf(first Origin) error {
	if o == first {
		return nil
	}
	return fault.Conflict(fault.Resource{Type: account.TypeClientToken, ID: o.ClientToken},
		"the client token %q was used for a request with other parameters; use a new token", o.ClientToken)
}

// CreateLaunchTemplate makes a template and its version 1.
func CreateLaunchTemplate(tx *store.Tx, region, name string, spec VersionSpec, tags []account.Tag) (*LaunchTemplate, error) {
	var bad fault.List
	if !templateName().MatchString(name) {
		bad.Add("LaunchTemplateName", "%q must be 3 to 128 letters, digits or ( ) . - / _", name)
	}
	spec.check(&bad)
	if err := bad.Err(); err != nil {
		return nil, err
	}
	origin, err := spec.origin(name, tags)
	if err != nil {
		return nil, err
	}
	others, err := ListLaunchTemplates(tx, region)
	if err != nil {
		return nil, err
	}
	for _, other := range others {
		if spec.ClientToken != "" && other.Origin.ClientToken == spec.ClientToken {
			return other, origin.checkRepeatOf(other.Origin)
		}
	}
	t := &LaunchTemplate{Record: account.NewRecord(region, ids.EC2("lt")), Name: name, Origin: origin}
	return t, putNewTemplate(tx, t, spec, tags)
}

func putNewTemplate(tx *store.Tx, t *LaunchTemplate, spec VersionSpec, tags []account.Tag) error {
	other, err := launchTemplates.Named(tx, t.Region, t.Name)
	if err != nil {
		return err
	}
	if other != nil {
		return fault.Exists(fault.Resource{Type: account.TypeLaunchTemplate, ID: t.Name},
			"the launch template %s is already named %q; choose another name, or add a version to it", other.ID, t.Name)
	}
	if err := tagNew(tx, account.TypeLaunchTemplate, t.Region, t.ID, tags); err != nil {
		return err
	}
	t.DefaultVersion = 1
	_, err = addVersion(tx, t, spec, Origin{})
	return err
}

// CreateLaunchTemplateVersion adds a version. If source names one, the new
// version takes from it each top-level field that spec does not set.
func CreateLaunchTemplateVersion(tx *store.Tx, region, id, source string, spec VersionSpec) (*LaunchTemplateVersion, error) {
	t, err := GetLaunchTemplate(tx, region, id)
	if err != nil {
		return nil, err
	}
	origin, err := spec.origin(source)
	if err != nil {
		return nil, err
	}
	first, err := templateVersions.Named(tx, t.versionScope(), spec.ClientToken)
	if err != nil {
		return nil, err
	}
	if first != nil {
		return first, origin.checkRepeatOf(first.Origin)
	}
	if source != "" {
		base, err := ResolveLaunchTemplate(tx, region, id, source)
		if err != nil {
			return nil, err
		}
		spec.Data = spec.Data.over(base.Data)
	}
	var bad fault.List
	spec.check(&bad)
	if err := bad.Err(); err != nil {
		return nil, err
	}
	return addVersion(tx, t, spec, origin)
}

func addVersion(tx *store.Tx, t *LaunchTemplate, spec VersionSpec, origin Origin) (*LaunchTemplateVersion, error) {
	t.LastNumber++
	t.LatestVersion = t.LastNumber
	v := &LaunchTemplateVersion{
		Region: t.Region, TemplateID: t.ID, Number: t.LastNumber,
		Description: spec.Description, Data: spec.Data, CreatedAt: account.Now(), Origin: origin,
	}
	if err := templateVersions.Put(tx, v); err != nil {
		return nil, err
	}
	return v, launchTemplates.Put(tx, t)
}

// SetDefaultVersion makes a version the one that $Default stands for.
func SetDefaultVersion(tx *store.Tx, t *LaunchTemplate, version string) error {
	v, err := ResolveLaunchTemplate(tx, t.Region, t.ID, version)
	if err != nil {
		return err
	}
	t.DefaultVersion = v.Number
	return launchTemplates.Put(tx, t)
}

// DeleteLaunchTemplateVersion deletes a version other than the default. If it
// returns a fault it has written nothing.
func DeleteLaunchTemplateVersion(tx *store.Tx, t *LaunchTemplate, number int) error {
	if _, err := ResolveLaunchTemplate(tx, t.Region, t.ID, strconv.Itoa(number)); err != nil {
		return err
	}
	if number == t.DefaultVersion {
		return fault.Denied("version %d is the default of %s; make another the default first, or delete the template", number, t.ID)
	}
	if err := deleteTagged(tx, templateVersions, t.versionScope(), strconv.Itoa(number)); err != nil || number != t.LatestVersion {
		return err
	}
	left, err := ListLaunchTemplateVersions(tx, t)
	if err != nil {
		return err
	}
	t.LatestVersion = t.DefaultVersion
	for _, other := range left {
		t.LatestVersion = max(t.LatestVersion, other.Number)
	}
	return launchTemplates.Put(tx, t)
}

// DeleteLaunchTemplate deletes a template and its versions.
func DeleteLaunchTemplate(tx *store.Tx, t *LaunchTemplate) error {
	if err := templateVersions.Table().DeleteScope(tx, templateVersions.Scope(t.versionScope())); err != nil {
		return err
	}
	return deleteTagged(tx, launchTemplates, t.Region, t.ID)
}
