package awstypes

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"time"

	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/ec2"
	"github.com/muster-hpc/muster/internal/cloudformation/resource"
	"github.com/muster-hpc/muster/internal/cloudformation/schema"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
)

type launchTemplate struct {
	ID                                        string          `json:"LaunchTemplateId"`
	Name                                      string          `json:"LaunchTemplateName"`
	Data                                      json.RawMessage `json:"LaunchTemplateData"`
	VersionDescription                        string
	TagSpecifications                         []ec2.TagSpecification
	DefaultVersionNumber, LatestVersionNumber string
}

// launchTemplateType gives no notices: a node group names the fields of its template that have no effect.
func launchTemplateType() resource.Type {
	data := membersOf[ec2.LaunchTemplateData]("ElasticGpuSpecifications", "ElasticInferenceAccelerators", "Operator")
	return resource.Type{
		Schema: schema.Schema{
			Name: "AWS::EC2::LaunchTemplate", Description: "How a node group's instances are set up.", Identifier: []string{"LaunchTemplateId"},
			Properties: schema.Properties{
				"LaunchTemplateId": output(), "DefaultVersionNumber": output(), "LatestVersionNumber": output().Varies(),
				"LaunchTemplateName": generatedName(128), "VersionDescription": schema.String(),
				"LaunchTemplateData": schema.Object(data).Required().WriteOnly(), // user data may hold secrets
				"TagSpecifications": schema.List(schema.Object(schema.Properties{
					"ResourceType": schema.Enum(account.TypeLaunchTemplate), "Tags": schema.TagList(),
				})),
			},
		},
		Handler: resource.Stored[launchTemplate]{
			OnCreate: createLaunchTemplate,
			OnUpdate: updateLaunchTemplate,
			OnRead:   func(tx *store.Tx, region string, p *launchTemplate) error { return p.refresh(tx, region) },
			OnDelete: func(tx *store.Tx, call resource.Call, p *launchTemplate) error {
				found, err := ec2.GetLaunchTemplate(tx, call.Region, p.ID)
				if err != nil {
					return err
				}
				return ec2.DeleteLaunchTemplate(tx, found)
			},
		},
	}
}

func createLaunchTemplate(tx *store.Tx, call resource.Call, p *launchTemplate) error {
	version, err := p.version()
	if err != nil {
		return err
	}
	made, err := ec2.CreateLaunchTemplate(tx, call.Region, p.Name, version, p.tags())
	if err != nil {
		return err
	}
	p.ID = made.ID
	return p.refresh(tx, call.Region)
}

// updateLaunchTemplate adds a version and, as on AWS, leaves the default one as it is.
func updateLaunchTemplate(tx *store.Tx, call resource.Call, old, p *launchTemplate) error {
	version, err := p.version()
	if err == nil && (!bytes.Equal(old.Data, p.Data) || old.VersionDescription != p.VersionDescription) {
		_, err = ec2.CreateLaunchTemplateVersion(tx, call.Region, p.ID, "", version)
	}
	return cmp.Or(err, retagEC2(tx, call.Region, p.ID, old.tags(), p.tags()), p.refresh(tx, call.Region))
}

func (p *launchTemplate) version() (ec2.VersionSpec, error) {
	spec := ec2.VersionSpec{Description: p.VersionDescription}
	if err := json.Unmarshal(withISOTime(p.Data), &spec.Data); err != nil { // the schema has checked all else
		return spec, fault.Invalid("LaunchTemplateData.InstanceMarketOptions.SpotOptions.ValidUntil", "must be a time such as 2030-01-31T12:00:00Z")
	}
	return spec, nil
}

// withISOTime respells a ValidUntil that is in HTTP's form, as CDK writes it.
func withISOTime(data json.RawMessage) json.RawMessage {
	const member = `"ValidUntil":"`
	before, rest, _ := bytes.Cut(data, []byte(member))
	written, after, _ := bytes.Cut(rest, []byte(`"`))
	at, err := time.Parse(time.RFC1123, string(written))
	if err != nil {
		return data
	}
	return slices.Concat(before, []byte(member+at.Format(time.RFC3339)+`"`), after)
}

func (p *launchTemplate) tags() (all tags) {
	for _, spec := range p.TagSpecifications {
		all = append(all, spec.Tags...)
	}
	return all
}

func (p *launchTemplate) refresh(tx *store.Tx, region string) error {
	found, err := ec2.GetLaunchTemplate(tx, region, p.ID)
	if err == nil {
		p.DefaultVersionNumber, p.LatestVersionNumber = strconv.Itoa(found.DefaultVersion), strconv.Itoa(found.LatestVersion)
	}
	return err
}
