package users

import (
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/muster-hpc/muster/internal/protocol/unixuser"
	"github.com/muster-hpc/muster/internal/slurm"
)

// Within a cluster, SSH needs no set-up. The cluster has an authority, of which every instance's root holds the key.
// It certifies each instance's host key, and the agent gives a user a certificate whenever they run ssh.

// The first words of the calls that SSH's hooks make to the agent.
const (
	IdentityCall = "ssh-identity"
	LoginCall    = "ssh-login"
)

// Admitted is the answer that lets a login in. Any other is shown to the user.
const Admitted = "admitted"

const (
	hooksDir          = "/opt/muster/hooks"
	identitiesDir     = "/run/muster/ssh"
	certificateSuffix = "-cert.pub"
	// identityLife need only outlast the start of one connection, and the clocks' differences.
	identityLife = time.Hour
)

// clientConfig applies to nodes' names, which have no dot, and to their addresses.
// Naming any identity drops the default ones, so those are named again.
const clientConfig = `# Written by Muster.
Match host *,!*.* exec %[1]s
%[2]sMatch host 10.* exec %[1]s
%[2]s`

const clientSettings = `	GlobalKnownHostsFile ` + identitiesDir + `/known_hosts /etc/ssh/ssh_known_hosts
	IdentityFile ` + identitiesDir + `/%i
	IdentityFile ~/.ssh/id_rsa
	IdentityFile ~/.ssh/id_ecdsa
	IdentityFile ~/.ssh/id_ecdsa_sk
	IdentityFile ~/.ssh/id_ed25519
	IdentityFile ~/.ssh/id_ed25519_sk
`

// hookScript sends a call to the agent, and then runs a command on its $answer.
func hookScript(call, then string) string {
	const script = "#!/bin/bash -p\n{ echo \"%s\" >&0 && read -r -t 20 answer; } <>/dev/tcp/%s || exit\n%s\n"
	return fmt.Sprintf(script, call, strings.Replace(slurm.NodeHookAddress, ":", "/", 1), then)
}

// ClusterKey is the secret that all of a cluster's SSH keys follow from. It is empty in a boot file of the first release.
type ClusterKey []byte

func (k ClusterKey) derive(purpose string) ed25519.PrivateKey {
	seed, _ := hkdf.Key(sha256.New, k, nil, purpose, ed25519.SeedSize) // it fails only for a far longer key
	return ed25519.NewKeyFromSeed(seed)
}

func (k ClusterKey) authority() ssh.Signer {
	signer, _ := ssh.NewSignerFromKey(k.derive("authority")) // it knows this kind of key
	return signer
}

func (k ClusterKey) authorityLine() string {
	return string(ssh.MarshalAuthorizedKey(k.authority().PublicKey()))
}

func (k ClusterKey) certify(certificate *ssh.Certificate) (string, error) {
	err := certificate.SignCert(rand.Reader, k.authority())
	if err != nil {
		return "", err
	}
	return string(ssh.MarshalAuthorizedKey(certificate)), nil
}

// PrepareClient has ssh ask the agent for an identity. It does no arithmetic, as it is part of every boot.
func PrepareClient() error {
	hook := hooksDir + "/" + IdentityCall
	return errors.Join(
		replaceFile(hook, hookScript(IdentityCall, ""), 0o755),
		replaceFile("/etc/ssh/ssh_config.d/90-muster.conf", fmt.Sprintf(clientConfig, hook, clientSettings), 0o644),
	)
}

// GiveIdentity writes a user's key and a fresh certificate where ssh will look for them.
func (k ClusterKey) GiveIdentity(uid int, name string) error {
	private := k.derive("user " + name)
	public, err := ssh.NewPublicKey(private.Public())
	if err != nil {
		return err
	}
	extensions := map[string]string{}
	for _, right := range []string{"pty", "port-forwarding", "agent-forwarding", "X11-forwarding", "user-rc"} {
		extensions["permit-"+right] = ""
	}
	certificate, err := k.certify(&ssh.Certificate{
		Key: public, CertType: ssh.UserCert, KeyId: name, ValidPrincipals: []string{name},
		ValidBefore: uint64(time.Now().Add(identityLife).Unix()), Permissions: ssh.Permissions{Extensions: extensions},
	})
	if err != nil {
		return err
	}
	// The folder is root's, so the user can put no link in it.
	path := filepath.Join(identitiesDir, strconv.Itoa(uid))
	return errors.Join(
		writePrivateKey(path, private), os.Chown(path, uid, -1), replaceFile(path+certificateSuffix, certificate, 0o644),
		replaceFile(identitiesDir+"/known_hosts", "@cert-authority * "+k.authorityLine(), 0o644),
	)
}

func writePrivateKey(path string, key ed25519.PrivateKey) error {
	block, err := ssh.MarshalPrivateKey(key, "")
	if err != nil {
		return err
	}
	return replaceFile(path, string(pem.EncodeToMemory(block)), 0o600)
}

// certifyHost writes the certificate of the instance's host key, for its names.
func (k ClusterKey) certifyHost(keyPath string, names []string) error {
	text, err := os.ReadFile(keyPath)
	if err != nil {
		return err
	}
	key, err := ssh.ParsePrivateKey(text)
	if err != nil {
		return fmt.Errorf("read %s: %w", keyPath, err)
	}
	certificate, err := k.certify(&ssh.Certificate{
		Key: key.PublicKey(), CertType: ssh.HostCert, ValidPrincipals: names, ValidBefore: ssh.CertTimeInfinity,
	})
	if err != nil {
		return err
	}
	return replaceFile(keyPath+certificateSuffix, certificate, 0o644)
}

// guardLogins has sshd ask the agent about every login, whatever key it has. It reports false if the image's sshd has no PAM to do that with.
func guardLogins(root string) (bool, error) {
	const hook = hooksDir + "/" + LoginCall
	const rule = "account requisite pam_exec.so quiet stdout " + hook + "\n"
	rules := filepath.Join(root, "etc/pam.d/sshd")
	old, err := os.ReadFile(rules)
	debian, _ := filepath.Glob(filepath.Join(root, "usr/lib/*/security/pam_exec.so")) // the patterns are sound
	redHat, _ := filepath.Glob(filepath.Join(root, "usr/lib*/security/pam_exec.so"))
	if err != nil || len(debian)+len(redHat) == 0 {
		return false, nil
	}
	script := hookScript(LoginCall+` $PPID $PAM_USER`, `[ "$answer" = `+Admitted+` ] || { echo "$answer"; exit 1; }`)
	if err := replaceFile(filepath.Join(root, hook), script, 0o755); err != nil {
		return false, err
	}
	return true, replaceFile(rules, rule+strings.Replace(string(old), rule, "", 1), 0o644)
}

// HasLaunchKey reports whether the launch template gives a user a key. sshd does not tell PAM which key a login has used.
func HasLaunchKey(user string) bool {
	return slices.Contains(keyFiles("/", unixuser.LaunchKeysDir), user)
}
