package users

import (
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/muster-hpc/muster/internal/agent/notice"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

// Keys are kept outside /home, which boot scripts mount over and which groups
// with different key pairs share. Each folder has a file for each user.
const (
	declaredKeysDir = "/etc/ssh/muster/declared" // from muster.yaml
	launchKeysDir   = "/etc/ssh/muster/launch"   // from the launch template

	hostKeyPath = "/etc/ssh/ssh_host_ed25519_key"
	sshdPath    = "/usr/sbin/sshd"
)

// SSH lets a public key, which may be empty, in as the default user. It returns
// the daemon to keep, or nil if nobody has a key: neither that one, nor one from
// Ensure or Authorise. It may be called again, and starts no process.
func SSH(publicKey string) (*link.Daemon, error) { return prepareSSH("/", publicKey) }

func prepareSSH(root, publicKey string) (*link.Daemon, error) {
	if publicKey != "" {
		if err := authorise(root, Default, []string{publicKey}); err != nil {
			return nil, err
		}
	}
	if len(keyFiles(root, declaredKeysDir))+len(keyFiles(root, launchKeysDir)) == 0 {
		return nil, nil
	}
	if _, err := os.Stat(filepath.Join(root, sshdPath)); err != nil {
		notice.Tell("SSH keys have no effect, as the image has no %s; install openssh-server in it.", sshdPath)
		return nil, nil
	}
	if err := makeHostKey(filepath.Join(root, hostKeyPath)); err != nil {
		return nil, err
	}
	return new(sshDaemon("sshd", hostKeyPath)), nil
}

// Authorise lets keys in as a user, for as long as the instance lasts.
func Authorise(user string, keys []string) error { return authorise("/", user, keys) }

func authorise(root, user string, keys []string) error {
	if len(keys) == 0 {
		return nil
	}
	path := filepath.Join(root, launchKeysDir, user)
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
	for _, user := range keyFiles(root, declaredKeysDir) {
		if len(keys[user]) == 0 {
			errs = append(errs, os.Remove(filepath.Join(root, declaredKeysDir, user)))
		}
	}
	for user, lines := range keys {
		if len(lines) > 0 {
			errs = append(errs, replaceFile(filepath.Join(root, declaredKeysDir, user), strings.Join(lines, "\n")+"\n", 0o644))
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

// makeHostKey keeps a key that exists, so that a reboot does not alarm clients.
func makeHostKey(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return err
	}
	block, err := ssh.MarshalPrivateKey(private, "")
	if err != nil {
		return err
	}
	key, err := ssh.NewPublicKey(public)
	if err != nil {
		return err
	}
	if err := replaceFile(path+".pub", string(ssh.MarshalAuthorizedKey(key)), 0o644); err != nil {
		return err
	}
	return replaceFile(path, string(pem.EncodeToMemory(block)), 0o600)
}

// PublishedPort is where the daemon of PublishedSSH listens.
const PublishedPort = 1022

// PublishedSSH returns the daemon behind a published port, and the file of its
// host key. It is apart from the instance's own, which has a key of its own.
func PublishedSSH(hostKey []byte) (link.Daemon, link.File) {
	key := link.File{Path: "/etc/ssh/muster_published_key", Mode: 0o600, Content: hostKey}
	// All clients come from one address, so one's failures must not shut out the
	// rest, and a class may log in together.
	return sshDaemon("sshd-published", key.Path, "Port="+strconv.Itoa(PublishedPort), "PidFile=none", "PermitRootLogin=no",
		"KbdInteractiveAuthentication=no", "PerSourcePenalties=no", "MaxStartups=200:30:400", "LoginGraceTime=60"), key
}

func sshDaemon(name, hostKey string, options ...string) link.Daemon {
	args := []string{sshdPath, "-D", "-e", "-h", hostKey}
	keys := "AuthorizedKeysFile=" + launchKeysDir + "/%u " + declaredKeysDir + "/%u .ssh/authorized_keys"
	for _, option := range append(options, keys, "PasswordAuthentication=no") {
		args = append(args, "-o", option)
	}
	return link.Daemon{Name: name, Dirs: []string{"/run/sshd"}, Args: args}
}
