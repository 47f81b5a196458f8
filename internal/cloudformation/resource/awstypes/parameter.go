package awstypes

import (
	"cmp"

	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/ssm"
	"github.com/muster-hpc/muster/internal/cloudformation/resource"
	"github.com/muster-hpc/muster/internal/cloudformation/schema"
	"github.com/muster-hpc/muster/internal/lib/store"
)

type parameter struct {
	parameterVersion
	Name string
	ARN  string `json:"Arn"`
	Tags map[string]string
}

// parameterVersion is the properties whose change makes a version.
type parameterVersion struct{ Type, Value, Tier, DataType, Description, AllowedPattern string }

func (p *parameter) spec() ssm.ParameterSpec {
	return ssm.ParameterSpec{
		Name: p.Name, Type: p.Type, Value: p.Value, Tier: p.Tier, DataType: cmp.Or(p.DataType, "text"),
		Description: &p.Description, AllowedPattern: &p.AllowedPattern,
	}
}

func parameterType() resource.Type {
	const typeName, longestGenerated = "AWS::SSM::Parameter", 128
	return resource.Type{
		Schema: schema.Schema{
			Name: typeName, Description: "A named value that templates and nodes can read.", Identifier: []string{"Name"},
			Properties: schema.Properties{
				"Arn": output(), "Name": generatedName(longestGenerated).Length(1, 2048).Attribute(),
				"Type":  schema.Enum(ssm.ParameterString, ssm.ParameterStringList).Required().Attribute(),
				"Value": schema.String().Required().Attribute(),
				"Tier":  schema.Enum("Standard", "Advanced", "Intelligent-Tiering"), "DataType": schema.Enum("text", "aws:ec2:image"),
				"Description": schema.String(), "AllowedPattern": schema.String(), "Tags": schema.TagMap(),
				"Policies": schema.String().NoEffect("parameters do not expire"),
			},
		},
		Handler: resource.Stored[parameter]{
			OnCreate: func(tx *store.Tx, call resource.Call, p *parameter) error {
				if wasGenerated(p.Name, longestGenerated, call, typeName) {
					p.Name = "CFN-" + p.Name // a stack's name may start with aws, and a parameter's may not
				}
				spec := p.spec()
				spec.Tags = account.SortedTags(p.Tags)
				made, err := ssm.PutParameter(tx, call.Region, spec)
				if err == nil {
					p.ARN = made.ARN()
				}
				return err
			},
			OnUpdate: func(tx *store.Tx, call resource.Call, old, p *parameter) (err error) {
				if p.parameterVersion != old.parameterVersion {
					spec := p.spec()
					spec.Overwrite = true
					_, err = ssm.PutParameter(tx, call.Region, spec)
				}
				wanted := account.SortedTags(p.Tags)
				return cmp.Or(err, ssm.TagParameter(tx, call.Region, p.Name, wanted, tags(account.SortedTags(old.Tags)).removedIn(wanted)))
			},
			OnRead: func(tx *store.Tx, region string, p *parameter) error {
				found, err := ssm.GetParameter(tx, region, p.Name)
				if err == nil && found.Type != ssm.ParameterSecureString {
					p.Type, p.Value = found.Type, found.Value
				}
				return err
			},
			OnDelete: func(tx *store.Tx, call resource.Call, p *parameter) error {
				return ssm.DeleteParameter(tx, call.Region, p.Name)
			},
		},
	}
}
