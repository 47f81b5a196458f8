package users

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/protocol/unixuser"
)

var imageFiles = map[string]string{
	"etc/passwd":    "# the image's\nroot:x:0:0::/root:/bin/bash\nec2-user:x:1000:1000::/home/ec2-user:/bin/bash\napp:x:1500:1500::/app:/bin/bash\n",
	"etc/shadow":    "root:*:1:0:9:7:::\n",
	"etc/group":     "root:x:0:\nwheel:x:999:app\napp:x:1500:\n",
	"etc/gshadow":   "wheel:!::app\n",
	"bin/bash":      "",
	"bin/zsh":       "",
	"usr/sbin/sshd": "",
}

type instance struct {
	*testing.T
	root string
}

func newInstance(t *testing.T) instance {
	i := instance{t, t.TempDir()}
	for path, text := range imageFiles {
		i.write(path, text)
	}
	return i
}

func (i instance) write(path, text string) {
	if err := replaceFile(filepath.Join(i.root, path), text, 0o640); err != nil {
		i.Fatal(err)
	}
}

func (i instance) read(path string) string {
	text, _ := os.ReadFile(filepath.Join(i.root, path))
	return string(text)
}

func (i instance) ensure(accounts link.Accounts, notices ...string) {
	i.Helper()
	if got, err := ensure(i.root, accounts); err != nil || !slices.EqualFunc(got, notices, strings.Contains) {
		i.Fatalf("got %q and %v, want %q", got, err, notices)
	}
}

func (i instance) has(path, want string) {
	i.Helper()
	if got := i.read(path); got != want {
		i.Errorf("%s is %q, want %q", path, got, want)
	}
}

func lab() link.Accounts {
	return link.Accounts{
		Groups: []link.Group{{Name: "lab", GID: 3000}},
		Users: []link.User{
			{Name: "ada", UID: 2001, GID: 3000, Shell: "/bin/bash", Groups: []string{"wheel"}, SSHKeys: []string{"key 1", "key 2"}},
			{Name: "bob", UID: 2002, GID: 3000, Shell: "/bin/bash", Groups: []string{"lab"}},
		},
	}
}

func TestEnsureAddsChangesAndRemovesOnlyItsOwn(t *testing.T) {
	i, accounts := newInstance(t), lab()
	for range 2 {
		i.ensure(accounts)
		i.has("etc/passwd", imageFiles["etc/passwd"]+"ada:x:2001:3000::/home/ada:/bin/bash\nbob:x:2002:3000::/home/bob:/bin/bash\n")
		i.has("etc/group", "root:x:0:\nwheel:x:999:app,ada\napp:x:1500:\nlab:x:3000:bob\n")
		i.has("etc/gshadow", "wheel:!::app,ada\nlab:!::bob\n")
		i.has(unixuser.DeclaredKeysDir+"/ada", "key 1\nkey 2\n")
	}
	if info, err := os.Stat(filepath.Join(i.root, "etc/shadow")); err != nil || info.Mode() != 0o640 {
		t.Errorf("shadow lost its mode: %v, %v", info, err)
	}

	// An administrator sets a password and adds a member; then the two users swap ids.
	i.write("etc/shadow", strings.Replace(i.read("etc/shadow"), "ada:*", "ada:hash", 1))
	i.write("etc/group", strings.Replace(i.read("etc/group"), "app:x:1500:", "app:x:1500:bob", 1))
	accounts.Users[0] = link.User{Name: "ada", UID: 2002, GID: 3000, Shell: "/bin/zsh"}
	accounts.Users[1].UID = 2001
	i.ensure(accounts)
	i.has("etc/passwd", imageFiles["etc/passwd"]+"ada:x:2002:3000::/home/ada:/bin/zsh\nbob:x:2001:3000::/home/bob:/bin/bash\n")
	i.has("etc/group", "root:x:0:\nwheel:x:999:app\napp:x:1500:bob\nlab:x:3000:bob\n")
	i.has("etc/shadow", imageFiles["etc/shadow"]+"ada:hash:::::::\nbob:*:::::::\n")
	i.has(unixuser.DeclaredKeysDir+"/ada", "")

	i.ensure(link.Accounts{})
	for path, text := range imageFiles {
		i.has(path, text)
	}
}

func TestEnsureLeavesTheImagesAccounts(t *testing.T) {
	i := newInstance(t)
	i.ensure(link.Accounts{
		Groups: []link.Group{{Name: "wheel", GID: 3000}, {Name: "lab", GID: 1500}},
		Users: []link.User{
			{Name: "root", UID: 2000, SSHKeys: []string{"key"}},
			{Name: "ada", UID: 1500, SSHKeys: []string{"key"}},
			{Name: unixuser.Default, UID: 1000, GID: 1000, Shell: "/bin/bash", Groups: []string{"wheel", "app"}, SSHKeys: []string{"key"}},
		},
	}, "group wheel (3000)", "own group app has that id", "user root (2000)", "own user app has that id", "not in the group wheel")
	i.has("etc/passwd", imageFiles["etc/passwd"])
	i.has("etc/group", "root:x:0:\nwheel:x:999:app\napp:x:1500:ec2-user\n")
	if got := keyFiles(i.root, unixuser.DeclaredKeysDir); !slices.Equal(got, []string{unixuser.Default}) {
		t.Errorf("%q have keys, want only %s", got, unixuser.Default)
	}
	i.ensure(link.Accounts{})
	for path, text := range imageFiles {
		i.has(path, text)
	}
}

func TestKeysFromOutsideAreNoticed(t *testing.T) {
	i := newInstance(t)
	if has, err := anyoneHasKey(i.root, ""); has || err != nil {
		t.Fatalf("with no keys: got %v, %v", has, err)
	}
	i.ensure(lab())
	for _, key := range []string{"", "pair", "pair"} {
		if has, err := anyoneHasKey(i.root, key); !has || err != nil {
			t.Fatalf("got %v, %v, want a key", has, err)
		}
	}
	i.has(unixuser.LaunchKeysDir+"/"+unixuser.Default, "pair\n")
}

func TestInstancesOfAClusterHaveOneHostKey(t *testing.T) {
	hostKey := func(cluster string) string {
		i := newInstance(t)
		if _, err := prepareSSHD(i.root, SSHDSettings{ClusterKey: ClusterKey(cluster), Names: []string{"login"}}); err != nil {
			t.Fatal(err)
		}
		if _, err := ssh.ParsePrivateKey([]byte(i.read(hostKeyPath))); err != nil {
			t.Fatal(err)
		}
		return i.read(hostKeyPath + ".pub")
	}
	if red := hostKey("red"); red != hostKey("red") || red == hostKey("blue") {
		t.Error("want one key within a cluster, and another in the next")
	}
}

func TestAnSSHDThatCannotGuardLoginsDoesNotTrustTheCluster(t *testing.T) {
	i := newInstance(t)
	settings := SSHDSettings{ClusterKey: ClusterKey("red"), Names: []string{"compute-1"}, GuardsLogins: true}
	trusts := func() bool {
		daemon, err := prepareSSHD(i.root, settings)
		if err != nil {
			t.Fatal(err)
		}
		return strings.Contains(strings.Join(daemon.Args, " "), unixuser.AuthorityKeysPath)
	}
	if trusts() {
		t.Error("without PAM, every user could log in")
	}
	for path, text := range map[string]string{"etc/pam.d/sshd": "@include common-account\n", "usr/lib64/security/pam_exec.so": ""} {
		if err := replaceFile(filepath.Join(i.root, path), text, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	for range 2 {
		if !trusts() {
			t.Error("with PAM, the cluster's users cannot log in")
		}
	}
	i.has("/etc/pam.d/sshd", "account requisite pam_exec.so quiet stdout /opt/muster/hooks/ssh-login\n@include common-account\n")
}

func TestManyMakeOneHomeAtOnce(t *testing.T) {
	homes := t.TempDir()
	account := Account{Home: filepath.Join(homes, "ada"), UID: uint32(os.Getuid()), GID: uint32(os.Getgid())}
	var nodes sync.WaitGroup
	for range 20 {
		nodes.Go(func() {
			if err := account.makeHome(); err != nil {
				t.Error(err)
			}
		})
	}
	nodes.Wait()
	if entries, _ := os.ReadDir(homes); fmt.Sprint(entries) != "[d ada/]" {
		t.Errorf("/home holds %v, want only ada's", entries)
	}
}
