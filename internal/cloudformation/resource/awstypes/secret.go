package awstypes

import (
	"cmp"
	"reflect"

	"github.com/muster-hpc/muster/internal/aws/secrets"
	"github.com/muster-hpc/muster/internal/cloudformation/resource"
	"github.com/muster-hpc/muster/internal/cloudformation/schema"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
)

type secret struct {
	ARN                             string `json:"Id"`
	Name, Description, SecretString string
	GenerateSecretString            *passwordRecipe
	Tags                            tags
}

func secretType() resource.Type {
	text, flag := schema.String(), schema.Boolean()
	return resource.Type{
		Schema: schema.Schema{
			Name: "AWS::SecretsManager::Secret", Description: "A secret that templates and nodes can read.", Identifier: []string{"Id"},
			Properties: schema.Properties{
				"Id": output(), "Name": generatedName(256).Length(1, 512), "Description": text, "SecretString": text.WriteOnly(),
				"GenerateSecretString": schema.Object(schema.Properties{
					"PasswordLength": schema.Integer().Range(1, maxPasswordLength), "ExcludeCharacters": text.Length(0, maxPasswordLength),
					"ExcludeLowercase": flag, "ExcludeUppercase": flag, "ExcludeNumbers": flag, "ExcludePunctuation": flag,
					"IncludeSpace": flag, "RequireEachIncludedType": flag, "SecretStringTemplate": text, "GenerateStringKey": text,
				}).WriteOnly(),
				"KmsKeyId": text.NoEffect("Muster encrypts nothing; only the state file's mode guards a secret"),
				"Type":     text.NoEffect("Muster rotates no secrets"),
				"ReplicaRegions": schema.List(schema.Object(schema.Properties{"Region": text.Required(), "KmsKeyId": text})).
					NoEffect("a secret is only in its own region"),
				"Tags": schema.TagList(),
			},
		},
		Handler: resource.Stored[secret]{
			OnCreate: func(tx *store.Tx, call resource.Call, p *secret) error {
				made, err := secrets.CreateSecret(tx, call.Region, p.Name, p.Description, secrets.SecretVersion{})
				if err != nil {
					return err
				}
				p.ARN = made.ARN
				return updateSecret(tx, call, &secret{}, p)
			},
			OnUpdate: updateSecret,
			OnRead: func(tx *store.Tx, region string, p *secret) error {
				return errorOf(secrets.GetSecret(tx, region, p.ARN))
			},
			OnDelete: func(tx *store.Tx, call resource.Call, p *secret) error {
				return errorOf(secrets.DeleteSecret(tx, call.Region, p.ARN))
			},
		},
	}
}

func updateSecret(tx *store.Tx, call resource.Call, old, p *secret) error {
	value, err := p.newValue(old)
	if err == nil && value != "" {
		_, err = secrets.PutSecretValue(tx, call.Region, p.ARN, secrets.SecretVersion{String: value})
	}
	return cmp.Or(err,
		errorOf(secrets.SetSecretDescription(tx, call.Region, p.ARN, p.Description)),
		secrets.TagSecret(tx, call.Region, p.ARN, p.Tags, old.Tags.removedIn(p.Tags)),
	)
}

// newValue returns "" unless the properties that give the value have changed,
// so that an update keeps a generated password, or one that was put since.
func (p *secret) newValue(old *secret) (string, error) {
	switch {
	case p.SecretString != "" && p.GenerateSecretString != nil:
		return "", fault.Invalid("GenerateSecretString", "cannot be given with SecretString; remove one")
	case p.SecretString == old.SecretString && reflect.DeepEqual(p.GenerateSecretString, old.GenerateSecretString):
		return "", nil
	case p.GenerateSecretString != nil:
		return p.GenerateSecretString.generate()
	}
	return p.SecretString, nil
}
