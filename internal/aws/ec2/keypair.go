package ec2

import (
	"bytes"
	"crypto/ed25519"
	"crypto/md5" //nolint:gosec // EC2's fingerprint of an imported RSA key
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha1" //nolint:gosec // EC2's fingerprint of an RSA key that it made
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/ids"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// KeyPair is the public half of an SSH key. The private half is never stored.
type KeyPair struct {
	account.Record
	Name string `json:"name"`
	// Type is rsa or ed25519.
	Type        string `json:"type"`
	Fingerprint string `json:"fingerprint"`
	// PublicKey is one line of authorized_keys, with no options and no line end.
	PublicKey string `json:"publicKey"`
}

var keyPairs = account.Kind[KeyPair]{Type: account.TypeKeyPair, Key: func(k *KeyPair) (string, string, string) { return k.Region, k.ID, k.Name }}

// GetKeyPair returns the key pair with a name.
func GetKeyPair(tx *store.Tx, region, name string) (*KeyPair, error) {
	key, err := keyPairs.Named(tx, region, name)
	if key == nil && err == nil {
		return nil, fault.NotFound(fault.Resource{Type: account.TypeKeyPair, ID: name},
			"the key pair %.255q does not exist in %s; add your public key under that name with `aws ec2 import-key-pair`", name, region)
	}
	return key, err
}

// ListKeyPairs returns a region's key pairs.
func ListKeyPairs(tx *store.Tx, region string) ([]*KeyPair, error) { return keyPairs.List(tx, region) }

// DeleteKeyPair deletes the key pair with an id, if there is one.
func DeleteKeyPair(tx *store.Tx, region, id string) error {
	if key, err := keyPairs.Find(tx, region, id); key == nil {
		return err
	}
	return deleteTagged(tx, keyPairs, region, id)
}

// CreateKeyPair makes a key of type rsa (the default) or ed25519, and returns
// its private half in PEM.
func CreateKeyPair(tx *store.Tx, region, name, keyType string, tags []account.Tag) (*KeyPair, string, error) {
	var generate func() (ssh.PublicKey, *pem.Block, string, error)
	switch keyType {
	case "", "rsa":
		generate = generateRSA
	case "ed25519":
		generate = generateEd25519
	default:
		return nil, "", fault.Invalid("KeyType", "must be rsa or ed25519, not %q", keyType)
	}
	public, private, fingerprint, err := generate()
	if err != nil {
		return nil, "", err
	}
	key, err := putKeyPair(tx, region, name, public, fingerprint, tags)
	return key, string(pem.EncodeToMemory(private)), err
}

func generateRSA() (public ssh.PublicKey, private *pem.Block, fingerprint string, err error) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return nil, nil, "", err
	}
	der, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, nil, "", err
	}
	sum := sha1.Sum(der) //nolint:gosec // see the import
	public, err = ssh.NewPublicKey(&key.PublicKey)
	return public, &pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}, colonHex(sum[:]), err
}

func generateEd25519() (public ssh.PublicKey, private *pem.Block, fingerprint string, err error) {
	key := ed25519.NewKeyFromSeed(ids.Bytes(ed25519.SeedSize))
	if public, err = ssh.NewPublicKey(key.Public()); err != nil {
		return nil, nil, "", err
	}
	private, err = ssh.MarshalPrivateKey(key, "")
	return public, private, ed25519Fingerprint(public), err
}

// ImportKeyPair stores one RSA or Ed25519 public key, given in OpenSSH's form.
func ImportKeyPair(tx *store.Tx, region, name string, material []byte, tags []account.Tag) (*KeyPair, error) {
	public, _, options, rest, err := ssh.ParseAuthorizedKey(material)
	if err != nil || len(options) > 0 || len(bytes.TrimSpace(rest)) > 0 {
		return nil, fault.Invalid("PublicKeyMaterial", "must be one public key in OpenSSH's form with no options, such as the file id_ed25519.pub")
	}
	if public.Type() == ssh.KeyAlgoED25519 {
		return putKeyPair(tx, region, name, public, ed25519Fingerprint(public), tags)
	}
	rsaKey, ok := public.(ssh.CryptoPublicKey)
	if !ok || public.Type() != ssh.KeyAlgoRSA {
		return nil, fault.Invalid("PublicKeyMaterial", "is an %s key, and EC2 takes only RSA and Ed25519", public.Type())
	}
	der, err := x509.MarshalPKIXPublicKey(rsaKey.CryptoPublicKey())
	if err != nil {
		return nil, err
	}
	sum := md5.Sum(der) //nolint:gosec // see the import
	return putKeyPair(tx, region, name, public, colonHex(sum[:]), tags)
}

func putKeyPair(tx *store.Tx, region, name string, public ssh.PublicKey, fingerprint string, tags []account.Tag) (*KeyPair, error) {
	const maxName = 255
	if !account.Printable(name, maxName) {
		return nil, fault.Invalid("KeyName", "%q must be 1 to %d printable ASCII characters", name, maxName)
	}
	other, err := keyPairs.Named(tx, region, name)
	if err != nil {
		return nil, err
	}
	if other != nil {
		return nil, fault.Exists(fault.Resource{Type: account.TypeKeyPair, ID: name}, "the key pair %q already exists; choose another name, or delete it first", name)
	}
	key := &KeyPair{
		Record: account.NewRecord(region, ids.EC2("key")), Name: name,
		Type: strings.TrimPrefix(public.Type(), "ssh-"), Fingerprint: fingerprint,
		PublicKey: strings.TrimSpace(string(ssh.MarshalAuthorizedKey(public))) + " " + name,
	}
	return key, putTagged(tx, keyPairs, key, tags)
}

func ed25519Fingerprint(public ssh.PublicKey) string {
	sum := sha256.Sum256(public.Marshal())
	return base64.StdEncoding.EncodeToString(sum[:])
}

func colonHex(b []byte) string { return strings.ReplaceAll(fmt.Sprintf("% x", b), " ", ":") }
