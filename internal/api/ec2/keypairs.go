package ec2

import (
	"time"

	"github.com/muster-hpc/muster/internal/api/wire/query"
	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/ec2"
	"github.com/muster-hpc/muster/internal/lib/fault"
)

// keyIdentity is what every reply says of a key pair.
type keyIdentity struct {
	KeyPairID, KeyName, KeyFingerprint string
	Tags                               []account.Tag `reply:"tagSet"`
}

type createdKey struct {
	keyIdentity
	KeyMaterial string
}

func createKeyPair(c *call, in struct {
	tagging
	KeyName            string `query:",required"`
	KeyType, KeyFormat string
}) (createdKey, error) {
	if in.KeyFormat != "" && in.KeyFormat != "pem" {
		return createdKey{}, fault.Invalid("KeyFormat", "Muster writes only pem, not %q; PuTTYgen converts it to ppk", in.KeyFormat)
	}
	tags, err := in.tagsFor(account.TypeKeyPair)
	if err != nil {
		return createdKey{}, err
	}
	k, private, err := ec2.CreateKeyPair(c.tx, c.region, in.KeyName, in.KeyType, tags)
	if err != nil {
		return createdKey{}, err
	}
	return createdKey{keyIdentity{k.ID, k.Name, k.Fingerprint, tags}, private}, nil
}

func importKeyPair(c *call, in struct {
	tagging
	KeyName           string `query:",required"`
	PublicKeyMaterial []byte `query:",required"`
}) (keyIdentity, error) {
	tags, err := in.tagsFor(account.TypeKeyPair)
	if err != nil {
		return keyIdentity{}, err
	}
	k, err := ec2.ImportKeyPair(c.tx, c.region, in.KeyName, in.PublicKeyMaterial, tags)
	if err != nil {
		return keyIdentity{}, err
	}
	return keyIdentity{k.ID, k.Name, k.Fingerprint, tags}, nil
}

type keyPair struct {
	keyIdentity
	KeyType, PublicKey string
	CreateTime         time.Time
}

func (k keyPair) key() string { return k.KeyPairID }

func (k keyPair) attributes() attributes {
	return attributes{"key-pair-id": {k.KeyPairID}, "key-name": {k.KeyName}, "key-type": {k.KeyType}, "fingerprint": {k.KeyFingerprint}}.withTags(k.Tags)
}

type keyList struct {
	Keys []keyPair `reply:"keySet"`
}

func describeKeyPairs(c *call, in struct {
	filtering
	IDs              []string `query:"KeyPairId"`
	Names            []string `query:"KeyName"`
	IncludePublicKey bool
}) (out keyList, err error) {
	for _, name := range in.Names {
		k, err := ec2.GetKeyPair(c.tx, c.region, name)
		if err != nil {
			return out, err
		}
		in.IDs = append(in.IDs, k.ID)
	}
	stored, err := ec2.ListKeyPairs(c.tx, c.region)
	if err != nil {
		return out, err
	}
	all := query.List(stored, func(k *ec2.KeyPair) keyPair {
		pair := keyPair{keyIdentity: keyIdentity{k.ID, k.Name, k.Fingerprint, c.tags(k.ID)}, KeyType: k.Type, CreateTime: k.CreatedAt}
		if in.IncludePublicKey {
			pair.PublicKey = k.PublicKey + "\n"
		}
		return pair
	})
	out.Keys, _, err = describe(paging{filtering: in.filtering}, all, byID[keyPair](c, account.TypeKeyPair, in.IDs))
	return out, err
}

type deletedKey struct {
	done
	KeyPairID string
}

// deleteKeyPair succeeds for a key pair that does not exist, as on AWS.
func deleteKeyPair(c *call, in struct {
	common
	KeyPairID, KeyName string
}) (deletedKey, error) {
	if err := exactlyOne("KeyPairId", in.KeyPairID, "KeyName", in.KeyName); err != nil {
		return deletedKey{}, err
	}
	if in.KeyName != "" {
		k, err := ec2.GetKeyPair(c.tx, c.region, in.KeyName)
		if fault.Is(err, fault.KindNotFound) {
			return deletedKey{done: done{true}}, nil
		} else if err != nil {
			return deletedKey{}, err
		}
		in.KeyPairID = k.ID
	}
	return deletedKey{done{true}, in.KeyPairID}, ec2.DeleteKeyPair(c.tx, c.region, in.KeyPairID)
}
