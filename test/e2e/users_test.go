package e2e

import (
	"crypto/ed25519"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"golang.org/x/crypto/ssh"

	"github.com/muster-hpc/muster/test/rig"
)

func newSSHKey(m *rig.Muster) (ssh.Signer, string) {
	_, private, err := ed25519.GenerateKey(nil)
	m.Check(err)
	signer, err := ssh.NewSignerFromKey(private)
	m.Check(err)
	return signer, strings.TrimSpace(string(ssh.MarshalAuthorizedKey(signer.PublicKey())))
}

// overSSH returns a command's output on a terminal, or else the error.
func overSSH(address string, hostKey ssh.PublicKey, user string, key ssh.Signer, command string) string {
	client, err := ssh.Dial("tcp", net.JoinHostPort(address, "22"), &ssh.ClientConfig{
		User: user, Auth: []ssh.AuthMethod{ssh.PublicKeys(key)}, Timeout: rig.Patience,
		HostKeyCallback: ssh.FixedHostKey(hostKey), HostKeyAlgorithms: []string{hostKey.Type()},
	})
	if err != nil {
		return err.Error()
	}
	defer client.Close()
	session, err := client.NewSession()
	if err == nil {
		err = session.RequestPty("xterm", 24, 80, nil)
	}
	if err != nil {
		return err.Error()
	}
	out, _ := session.CombinedOutput(command) // its output says how it went
	return strings.Join(strings.Fields(string(out)), " ")
}

func TestDeclaredUsers(t *testing.T) {
	t.Parallel()
	m := rig.New(t, "")
	pairKey, pairPublic := newSSHKey(m)
	adaKey, adaPublic := newSSHKey(m)
	appKey, appPublic := newSSHKey(m)
	declare := func(users string) {
		m.Check(os.WriteFile(filepath.Join(m.Home, "muster.yaml"), []byte("groups: [{name: lab, gid: 3000}]\nusers:\n"+users), 0o600))
		m.Up("--egress", "none", "--listen", "127.0.0.1:0")
	}
	declare(fmt.Sprintf("- {name: ada, uid: 2001, groups: [lab], sshKeys: [%s]}\n- {name: bob, uid: 2002, group: lab}", adaPublic))
	_, err := ec2.NewFromConfig(m.Config()).ImportKeyPair(t.Context(), &ec2.ImportKeyPairInput{KeyName: new("pair"), PublicKeyMaterial: []byte(pairPublic)})
	m.Check(err)
	c := m.CreateCluster("lab")
	userData := fmt.Sprintf("#cloud-config\nusers: [{name: app, uid: 1500, ssh_authorized_keys: [%s]}]\nmounts: [[none, /home, tmpfs, mode=755]]", appPublic)
	c.CreateQueue("batch", rig.Settings("Default=YES"), c.CreateGroup("compute", 1, 1, launchedWith(t, m, userData, new("pair"))))
	c.UntilRunning("compute-1")
	as := func(user, script string) rig.Result {
		return m.Try("", "exec", "lab", "--user", user, "--", "bash", "-c", script)
	}
	everywhere := func(script, want string) {
		for _, node := range []string{"controller", "login", "compute-1"} {
			rig.UntilEqual(t, script+" on "+node, want, func() string {
				return m.Try("", "exec", "lab", "--node", node, "--user", "root", "--", "bash", "-c", script).Stdout
			})
		}
	}

	const ada = "uid=2001(ada) gid=2001(ada) groups=2001(ada),3000(lab)"
	equal(t, "ada's session and job", as("ada", "id; srun id; srun stat -c '%n %U %a' ~").Stdout, ada+"\n"+ada+"\n/home/ada ada 700")
	everywhere("id ada; id bob", ada+"\nuid=2002(bob) gid=3000(lab) groups=3000(lab)")
	fails(t, as("ada", "sudo -n true"), "password is required")
	fails(t, as("bob", "ls ~ada"), "Permission denied")

	hostKey, _, _, _, err := ssh.ParseAuthorizedKey([]byte(c.RootSh("compute-1", "cat /etc/ssh/ssh_host_ed25519_key.pub")))
	m.Check(err)
	address := c.Nodes()[0].Address
	logIn := func(user string, key ssh.Signer, command string) string {
		return overSSH(address, hostKey, user, key, command)
	}
	rig.UntilEqual(t, "a login with the key pair", "ec2-user /home/ec2-user tmpfs batch*", func() string {
		return logIn("ec2-user", pairKey, "id -nG; pwd; stat -fc %T .; sinfo -ho %P")
	})
	for range 6 { // more than sshd would take from one address, if it gave penalties
		lacks(t, logIn("ada", adaKey, "id"), ada)
	}
	job := submit(c, "ada", "-o /dev/null", "sleep 600")
	rig.UntilEqual(t, "ada's login beside her job", ada, func() string { return logIn("ada", adaKey, "id") })
	c.RootSh("controller", "scancel "+job)
	equal(t, "the login of a user from cloud-config", logIn("app", appKey, "id -u"), "1500")
	contains(t, logIn("ec2-user", adaKey, "id"), "unable to authenticate")
	contains(t, logIn("root", pairKey, "id"), "unable to authenticate")

	// Instances that are up follow muster.yaml when the server next starts.
	m.Kill()
	declare("- {name: ada, uid: 2001}\n- {name: cat, uid: 2003, groups: [wheel]}")
	everywhere("id -nG ada; id bob; id -nG cat", "ada\ncat wheel")
	rig.UntilEqual(t, "cat's session", "/home/cat\n0", func() string { return as("cat", "pwd; sudo -n id -u").Stdout })
	contains(t, logIn("ada", adaKey, "id"), "unable to authenticate")
	equal(t, "the owner of the home that bob left", c.RootSh("login", "stat -c %u /home/bob"), "2002")
	m.Kill()
	declare("- {name: ada, uid: 2001, groups: [lab]}")
	everywhere("id cat; id ada", ada)
}
