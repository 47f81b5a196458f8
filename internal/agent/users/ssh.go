package users

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/muster-hpc/muster/internal/agent/notice"
	"github.com/muster-hpc/muster/internal/lib/disk"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/protocol/unixuser"
)

const hostKeyPath = "/etc/ssh/ssh_host_ed25519_key"

// SSHDName is the name of an instance's own sshd.
const SSHDName = "sshd"

// HasSSHD reports whether the image has OpenSSH's server.
func HasSSHD() bool { return disk.Exists(unixuser.SSHDPath) }

// AnyoneHasKey lets a public key, which may be empty, in as the default user. It reports whether anybody
// has a key from outside the cluster: that one, or one from Ensure or Authorise. It may be called again.
func AnyoneHasKey(publicKey string) (bool, error) { return anyoneHasKey("/", publicKey) }

func anyoneHasKey(root, publicKey string) (bool, error) {
	if publicKey != "" {
		if err := authorise(root, unixuser.Default, []string{publicKey}); err != nil {
			return false, err
		}
	}
	return len(keyFiles(root, unixuser.DeclaredKeysDir))+len(keyFiles(root, unixuser.LaunchKeysDir)) > 0, nil
}

// SSHDSettings describes an instance's sshd.
type SSHDSettings struct {
	ClusterKey ClusterKey
	// Names are those by which it is reached, its addresses too.
	Names []string
	// GuardsLogins has the agent asked about each login.
	GuardsLogins bool
}

// PrepareSSHD writes sshd's files, and returns its command. It may be called again, and starts no process.
func PrepareSSHD(settings SSHDSettings) (link.Daemon, error) { return prepareSSHD("/", settings) }

func prepareSSHD(root string, settings SSHDSettings) (link.Daemon, error) {
	key, keyPath := settings.ClusterKey, filepath.Join(root, hostKeyPath)
	if err := makeHostKey(keyPath, key); err != nil || len(key) == 0 {
		return unixuser.SSHDaemon(SSHDName, hostKeyPath), err
	}
	if err := key.certifyHost(keyPath, settings.Names); err != nil {
		return link.Daemon{}, err
	}
	options := []string{"HostCertificate=" + hostKeyPath + certificateSuffix}
	// Everybody comes from the login node, so one user's refused logins must not shut out the rest.
	// OpenSSH before 9.8 has no penalties, and would refuse the option.
	if program, _ := os.ReadFile(filepath.Join(root, unixuser.SSHDPath)); bytes.Contains(program, []byte("persourcepenalties")) {
		options = append(options, "PerSourcePenalties=no")
	}
	if settings.GuardsLogins {
		guarded, err := guardLogins(root)
		if err != nil {
			return link.Daemon{}, err
		}
		if !guarded {
			notice.Tell("Users need keys of their own to reach a node by SSH, and then need no job there, as the image's sshd has no PAM with pam_exec.")
			return unixuser.SSHDaemon(SSHDName, hostKeyPath, options...), nil
		}
		options = append(options, "UsePAM=yes", "KbdInteractiveAuthentication=no")
	}
	options = append(options, unixuser.KeyFilesOption+" "+unixuser.AuthorityKeysPath)
	err := replaceFile(filepath.Join(root, unixuser.AuthorityKeysPath), "cert-authority "+key.authorityLine(), 0o644)
	return unixuser.SSHDaemon(SSHDName, hostKeyPath, options...), err
}

// Authorise lets keys in as a user, for as long as the instance lasts.
func Authorise(user string, keys []string) error { return authorise("/", user, keys) }

func authorise(root, user string, keys []string) error {
	if len(keys) == 0 {
		return nil
	}
	path := filepath.Join(root, unixuser.LaunchKeysDir, user)
	old, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	text := string(old)
	for _, key := range keys {
		if !slices.Contains(strings.Split(text, "\n"), key) {
			text += key + "\n"
		}
	}
	return replaceFile(path, text, 0o644) // sshd reads it as the user
}

// setDeclaredKeys makes the keys from muster.yaml exactly those given, by user.
func setDeclaredKeys(root string, keys map[string][]string) error {
	var errs []error
	for _, user := range keyFiles(root, unixuser.DeclaredKeysDir) {
		if len(keys[user]) == 0 {
			errs = append(errs, os.Remove(filepath.Join(root, unixuser.DeclaredKeysDir, user)))
		}
	}
	for user, lines := range keys {
		if len(lines) > 0 {
			errs = append(errs, replaceFile(filepath.Join(root, unixuser.DeclaredKeysDir, user), strings.Join(lines, "\n")+"\n", 0o644))
		}
	}
	return errors.Join(errs...)
}

func keyFiles(root, dir string) (users []string) {
	entries, _ := os.ReadDir(filepath.Join(root, dir)) // there is no folder until there is a key
	for _, entry := range entries {
		users = append(users, entry.Name())
	}
	return users
}

// makeHostKey keeps a key that the image or a script has put there. Otherwise all of a cluster's
// instances have one key, so that a client outside it sees no change when a node gets a new instance.
func makeHostKey(path string, cluster ClusterKey) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if len(cluster) == 0 {
		cluster = ClusterKey(rand.Text())
	}
	private := cluster.derive("host")
	public, err := ssh.NewPublicKey(private.Public())
	if err != nil {
		return err
	}
	if err := replaceFile(path+".pub", string(ssh.MarshalAuthorizedKey(public)), 0o644); err != nil {
		return err
	}
	return writePrivateKey(path, private)
}
