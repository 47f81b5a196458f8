package ec2

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/api/wire/query"
	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/ec2"
	"github.com/muster-hpc/muster/internal/lib/fault"
)

const templateNameNotFound = "InvalidLaunchTemplateName.NotFoundException"

// templateName is how requests and replies name a template.
type templateName struct{ LaunchTemplateID, LaunchTemplateName string }

func (c *call) template(ref templateName) (*ec2.LaunchTemplate, error) {
	if err := exactlyOne("LaunchTemplateId", ref.LaunchTemplateID, "LaunchTemplateName", ref.LaunchTemplateName); err != nil {
		return nil, err
	}
	if ref.LaunchTemplateID != "" {
		return ec2.GetLaunchTemplate(c.tx, c.region, ref.LaunchTemplateID)
	}
	t, err := ec2.LaunchTemplateNamed(c.tx, c.region, ref.LaunchTemplateName)
	return t, recode(err, fault.KindNotFound, templateNameNotFound)
}

type template struct {
	templateName
	CreateTime                                time.Time
	CreatedBy                                 string
	DefaultVersionNumber, LatestVersionNumber int
	Tags                                      []account.Tag `reply:"tagSet"`
}

func (c *call) toTemplate(t *ec2.LaunchTemplate) template {
	return template{templateName{t.ID, t.Name}, t.CreatedAt, c.owner(), t.DefaultVersion, t.LatestVersion, c.tags(t.ID)}
}

func (t template) key() string { return t.LaunchTemplateID }

func (t template) attributes() attributes {
	return attributes{"launch-template-name": {t.LaunchTemplateName}, "create-time": {t.CreateTime.Format(query.TimeLayout)}}.withTags(t.Tags)
}

type templateOutput struct{ LaunchTemplate template }

// versionInput is the parameters that make a version.
type versionInput struct {
	ClientToken, VersionDescription string
	LaunchTemplateData              ec2.LaunchTemplateData
}

func (in versionInput) spec() ec2.VersionSpec {
	return ec2.VersionSpec{Description: in.VersionDescription, Data: in.LaunchTemplateData, ClientToken: in.ClientToken}
}

func createLaunchTemplate(c *call, in struct {
	tagging
	versionInput
	LaunchTemplateName string `query:",required"`
}) (out templateOutput, err error) {
	tags, err := in.tagsFor(account.TypeLaunchTemplate)
	if err != nil {
		return out, err
	}
	t, err := ec2.CreateLaunchTemplate(c.tx, c.region, in.LaunchTemplateName, in.spec(), tags)
	if err != nil {
		return out, err
	}
	out.LaunchTemplate = c.toTemplate(t)
	out.LaunchTemplate.Tags = tags
	return out, nil
}

func modifyLaunchTemplate(c *call, in struct {
	common
	templateName
	SetDefaultVersion string
	// ClientToken needs no record: a repeat sets the same version again.
	ClientToken string
}) (templateOutput, error) {
	t, err := c.template(in.templateName)
	if err != nil {
		return templateOutput{}, err
	}
	if in.SetDefaultVersion != "" {
		err = ec2.SetDefaultVersion(c.tx, t, in.SetDefaultVersion)
	}
	return templateOutput{c.toTemplate(t)}, err
}

type templateList struct {
	LaunchTemplates []template
	NextToken       string
}

func describeLaunchTemplates(c *call, in struct {
	paging
	IDs   []string `query:"LaunchTemplateId"`
	Names []string `query:"LaunchTemplateName"`
}) (out templateList, err error) {
	all, err := ec2.ListLaunchTemplates(c.tx, c.region)
	if err != nil {
		return out, err
	}
	byName := selector[template]{in.Names, func(t template) string { return t.LaunchTemplateName }, func(name string) error {
		return recode(account.Missing(account.TypeLaunchTemplate, c.region, name), fault.KindNotFound, templateNameNotFound)
	}}
	out.LaunchTemplates, out.NextToken, err = describe(in.paging, query.List(all, c.toTemplate), byID[template](c, account.TypeLaunchTemplate, in.IDs), byName)
	return out, err
}

func deleteLaunchTemplate(c *call, in struct {
	common
	templateName
}) (templateOutput, error) {
	t, err := c.template(in.templateName)
	if err != nil {
		return templateOutput{}, err
	}
	return templateOutput{c.toTemplate(t)}, ec2.DeleteLaunchTemplate(c.tx, t)
}

type version struct {
	templateName
	VersionNumber                 int
	VersionDescription, CreatedBy string
	CreateTime                    time.Time
	DefaultVersion                bool
	LaunchTemplateData            ec2.LaunchTemplateData
}

func (c *call) toVersion(t *ec2.LaunchTemplate, v *ec2.LaunchTemplateVersion) version {
	return version{
		templateName: templateName{t.ID, t.Name}, VersionNumber: v.Number, VersionDescription: v.Description,
		CreatedBy: c.owner(), CreateTime: v.CreatedAt, DefaultVersion: v.Number == t.DefaultVersion, LaunchTemplateData: v.Data,
	}
}

// key puts the newest first, as EC2 does.
func (v version) key() string {
	return fmt.Sprintf("%s %010d", v.LaunchTemplateID, math.MaxInt32-v.VersionNumber)
}

func (v version) attributes() attributes {
	return attributes{
		"create-time": {v.CreateTime.Format(query.TimeLayout)}, "is-default-version": flag(v.DefaultVersion),
		"image-id": {v.LaunchTemplateData.ImageID}, "instance-type": {v.LaunchTemplateData.InstanceType},
	}
}

type versionOutput struct{ LaunchTemplateVersion version }

func createLaunchTemplateVersion(c *call, in struct {
	common
	templateName
	versionInput
	SourceVersion string
}) (versionOutput, error) {
	t, err := c.template(in.templateName)
	if err != nil {
		return versionOutput{}, err
	}
	v, err := ec2.CreateLaunchTemplateVersion(c.tx, c.region, t.ID, in.SourceVersion, in.spec())
	if err != nil {
		return versionOutput{}, err
	}
	return versionOutput{c.toVersion(t, v)}, nil
}

type describeVersionsInput struct {
	paging
	templateName
	Versions               []string `query:"LaunchTemplateVersion"`
	MinVersion, MaxVersion *int
}

type versionList struct {
	Versions  []version `reply:"launchTemplateVersionSet"`
	NextToken string
}

func describeLaunchTemplateVersions(c *call, in describeVersionsInput) (out versionList, err error) {
	templates, err := c.templatesToDescribe(in)
	if err != nil {
		return out, err
	}
	for _, t := range templates {
		versions, err := c.versionsOf(t, in.Versions)
		if err != nil {
			return out, err
		}
		for _, v := range versions {
			if (in.MinVersion == nil || v.Number >= *in.MinVersion) && (in.MaxVersion == nil || v.Number <= *in.MaxVersion) {
				out.Versions = append(out.Versions, c.toVersion(t, v))
			}
		}
	}
	out.Versions, out.NextToken, err = describe(in.paging, out.Versions)
	return out, err
}

// templatesToDescribe reads a request for only $Latest or $Default, of no template, as one for every template's.
func (c *call) templatesToDescribe(in describeVersionsInput) ([]*ec2.LaunchTemplate, error) {
	numbered := slices.ContainsFunc(in.Versions, func(v string) bool { return v != ec2.LatestVersion && v != ec2.DefaultVersion })
	if in.templateName == (templateName{}) && len(in.Versions) > 0 && !numbered {
		return ec2.ListLaunchTemplates(c.tx, c.region)
	}
	t, err := c.template(in.templateName)
	return []*ec2.LaunchTemplate{t}, err
}

// versionsOf returns the wanted versions, each once, or all if none is wanted.
func (c *call) versionsOf(t *ec2.LaunchTemplate, wanted []string) ([]*ec2.LaunchTemplateVersion, error) {
	if len(wanted) == 0 {
		return ec2.ListLaunchTemplateVersions(c.tx, t)
	}
	var versions []*ec2.LaunchTemplateVersion
	for _, name := range wanted {
		v, err := ec2.ResolveLaunchTemplate(c.tx, c.region, t.ID, name)
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(versions, func(other *ec2.LaunchTemplateVersion) bool { return other.Number == v.Number }) {
			versions = append(versions, v)
		}
	}
	return versions, nil
}

type deletedVersion struct {
	templateName
	VersionNumber int
	ResponseError *responseError
}

type responseError struct{ Code, Message string }

type deletedVersions struct {
	Deleted []deletedVersion `reply:"successfullyDeletedLaunchTemplateVersionSet"`
	Failed  []deletedVersion `reply:"unsuccessfullyDeletedLaunchTemplateVersionSet"`
}

func deleteLaunchTemplateVersions(c *call, in struct {
	common
	templateName
	Versions []int `query:"LaunchTemplateVersion,required"`
}) (deletedVersions, error) {
	out := deletedVersions{[]deletedVersion{}, []deletedVersion{}}
	t, err := c.template(in.templateName)
	if err != nil {
		return out, err
	}
	for _, n := range in.Versions {
		result := deletedVersion{templateName: templateName{t.ID, t.Name}, VersionNumber: n}
		switch err := ec2.DeleteLaunchTemplateVersion(c.tx, t, n); {
		case err == nil:
			out.Deleted = append(out.Deleted, result)
			continue
		case fault.Is(err, fault.KindNotFound):
			result.ResponseError = &responseError{"launchTemplateVersionDoesNotExist", err.Error()}
		case fault.Is(err, fault.KindDenied):
			result.ResponseError = &responseError{"unexpectedError", err.Error()} // EC2 has no nearer code
		default:
			return out, err
		}
		out.Failed = append(out.Failed, result)
	}
	return out, nil
}
