package hostusers

import (
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/pem"

	"golang.org/x/crypto/ssh"
)

// Port is an address of the host's that leads to a cluster's SSH.
type Port struct {
	Region, Cluster string
	Listen          string
}

// Name says what the port is for.
func (p Port) Name() string { return "SSH of " + p.Cluster + " in " + p.Region }

// Ports returns those of a cluster.
func (s *Site) Ports(region, cluster string) (ports []Port) {
	if s == nil {
		return nil
	}
	for _, port := range s.settings.Ports {
		if port.Region == region && port.Cluster == cluster {
			ports = append(ports, port)
		}
	}
	return ports
}

// key follows from the cluster's name, so a cluster that is made anew keeps it,
// and no cluster's root learns another's. Users' known_hosts depend on the formula.
func (s *Site) key(port Port) (ed25519.PrivateKey, error) {
	seed, err := hkdf.Key(sha256.New, s.record.Seed, nil, "ssh host key/"+port.Region+"/"+port.Cluster, ed25519.SeedSize)
	if err != nil {
		return nil, err
	}
	return ed25519.NewKeyFromSeed(seed), nil
}

// ClusterSSHKey returns the secret from which a cluster's instances derive their own SSH keys. Like a port's key, it follows from the name.
func (s *Site) ClusterSSHKey(region, cluster string) []byte {
	if s == nil {
		return nil
	}
	key, _ := hkdf.Key(sha256.New, s.record.Seed, nil, "ssh cluster key/"+region+"/"+cluster, sha256.Size) // it fails only for a far longer key
	return key
}

// HostKey returns the private key of a port's cluster, as sshd reads it.
func (s *Site) HostKey(port Port) ([]byte, error) {
	key, err := s.key(port)
	if err != nil {
		return nil, err
	}
	block, err := ssh.MarshalPrivateKey(key, "")
	if err != nil {
		return nil, err
	}
	return pem.EncodeToMemory(block), nil
}

func (s *Site) fingerprint(port Port) (string, error) {
	key, err := s.key(port)
	if err != nil {
		return "", err
	}
	public, err := ssh.NewPublicKey(key.Public())
	if err != nil {
		return "", err
	}
	return ssh.FingerprintSHA256(public), nil
}
