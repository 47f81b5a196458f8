package awstypes

import (
	"cmp"
	"context"

	"github.com/muster-hpc/muster/internal/aws/ec2"
	"github.com/muster-hpc/muster/internal/aws/ssm"
	"github.com/muster-hpc/muster/internal/cloudformation/resource"
	"github.com/muster-hpc/muster/internal/cloudformation/schema"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
)

type keyPair struct {
	ID                                             string `json:"KeyPairId"`
	KeyName, KeyType, KeyFormat, PublicKeyMaterial string
	KeyFingerprint                                 string
	Tags                                           tags
}

func keyPairType() resource.Type {
	return resource.Type{
		Schema: schema.Schema{
			Name: "AWS::EC2::KeyPair", Description: "An SSH key. The private half of a new one is the parameter /ec2/keypair/KeyPairId.", Identifier: []string{"KeyName"},
			Properties: schema.Properties{
				"KeyPairId": output(), "KeyFingerprint": output(), "KeyName": parent(), "PublicKeyMaterial": fixed(),
				"KeyType": schema.Enum("rsa", "ed25519").CreateOnly(), "KeyFormat": schema.Enum("pem", "ppk").CreateOnly(), "Tags": schema.TagList(),
			},
		},
		Handler: keyPairHandler{resource.Stored[keyPair]{
			OnCreate: createKeyPair,
			OnUpdate: func(tx *store.Tx, call resource.Call, old, p *keyPair) error {
				return retagEC2(tx, call.Region, p.ID, old.Tags, p.Tags)
			},
			OnRead: func(tx *store.Tx, region string, p *keyPair) error {
				return errorOf(ec2.TypeOfID(tx, region, p.ID))
			},
			OnDelete: func(tx *store.Tx, call resource.Call, p *keyPair) error {
				return cmp.Or(ec2.DeleteKeyPair(tx, call.Region, p.ID), unlessGone(ssm.DeleteParameter(tx, call.Region, ssm.PrivateKeyParameter(p.ID))))
			},
		}},
	}
}

func createKeyPair(tx *store.Tx, call resource.Call, p *keyPair) (err error) {
	var made *ec2.KeyPair
	var private string
	switch {
	case p.PublicKeyMaterial != "":
		made, err = ec2.ImportKeyPair(tx, call.Region, p.KeyName, []byte(p.PublicKeyMaterial), p.Tags)
	case p.KeyFormat == "ppk":
		err = fault.Invalid("KeyFormat", "must be pem, which is all that Muster writes; puttygen converts it")
	default:
		made, private, err = ec2.CreateKeyPair(tx, call.Region, p.KeyName, p.KeyType, p.Tags)
	}
	if err != nil {
		return err
	}
	if p.ID, p.KeyFingerprint = made.ID, made.Fingerprint; private == "" {
		return nil
	}
	return errorOf(ssm.PutParameter(tx, call.Region, ssm.ParameterSpec{
		Name: ssm.PrivateKeyParameter(p.ID), Type: ssm.ParameterSecureString, Value: private,
	}))
}

type keyPairHandler struct{ resource.Stored[keyPair] }

// Delete does not first look for the key: if EC2's API deleted that, its private half is still there.
func (h keyPairHandler) Delete(ctx context.Context, r resource.Request) error {
	h.OnRead = nil
	return h.Stored.Delete(ctx, r)
}
