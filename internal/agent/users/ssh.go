package users

import (
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/muster-hpc/muster/internal/agent/notice"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/protocol/unixuser"
)

const hostKeyPath = "/etc/ssh/ssh_host_ed25519_key"

// SSH lets a public key, which may be empty, in as the default user. It returns
// the daemon to keep, or nil if nobody has a key: neither that one, nor one from
// Ensure or Authorise. It may be called again, and starts no process.
func SSH(publicKey string) (*link.Daemon, error) { return prepareSSH("/", publicKey) }

func prepareSSH(root, publicKey string) (*link.Daemon, error) {
	if publicKey != "" {
		if err := authorise(root, unixuser.Default, []string{publicKey}); err != nil {
			return nil, err
		}
	}
	if len(keyFiles(root, unixuser.DeclaredKeysDir))+len(keyFiles(root, unixuser.LaunchKeysDir)) == 0 {
		return nil, nil
	}
	if _, err := os.Stat(filepath.Join(root, unixuser.SSHDPath)); err != nil {
		notice.Tell("SSH keys have no effect, as the image has no %s; install openssh-server in it.", unixuser.SSHDPath)
		return nil, nil
	}
	if err := makeHostKey(filepath.Join(root, hostKeyPath)); err != nil {
		return nil, err
	}
	return new(unixuser.SSHDaemon("sshd", hostKeyPath)), nil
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
