package unixuser

import (
	"strconv"

	"github.com/muster-hpc/muster/internal/protocol/link"
)

// Keys are kept outside /home, which boot scripts mount over and which groups
// with different key pairs share. Each folder has a file for each user.
const (
	DeclaredKeysDir = "/etc/ssh/muster/declared" // from muster.yaml
	LaunchKeysDir   = "/etc/ssh/muster/launch"   // from the launch template
)

// AuthorityKeysPath lets every user in with a certificate from the cluster's own authority.
const AuthorityKeysPath = "/etc/ssh/muster/authority"

// SSHDPath is where an image has OpenSSH's server.
const SSHDPath = "/usr/sbin/sshd"

// PublishedPort is where the daemon of PublishedSSH listens.
const PublishedPort = 1022

// PublishedSSH returns the daemon behind a published port, and the file of its
// host key. It is apart from the instance's own, which has a key of its own.
func PublishedSSH(hostKey []byte) (link.Daemon, link.File) {
	key := link.File{Path: "/etc/ssh/muster_published_key", Mode: 0o600, Content: hostKey}
	// All clients come from one address, so one's failures must not shut out the
	// rest, and a class may log in together.
	return SSHDaemon("sshd-published", key.Path, "Port="+strconv.Itoa(PublishedPort), "PidFile=none", "PermitRootLogin=no",
		"KbdInteractiveAuthentication=no", "PerSourcePenalties=no", "MaxStartups=200:30:400", "LoginGraceTime=60"), key
}

// KeyFilesOption names the files of the keys that come from outside the cluster.
const KeyFilesOption = "AuthorizedKeysFile=" + LaunchKeysDir + "/%u " + DeclaredKeysDir + "/%u .ssh/authorized_keys"

// SSHDaemon returns an sshd that takes keys only, with more of its options if given.
func SSHDaemon(name, hostKey string, options ...string) link.Daemon {
	args := []string{SSHDPath, "-D", "-e", "-h", hostKey}
	// Of two values for an option, sshd takes the first.
	for _, option := range append(options, KeyFilesOption, "PasswordAuthentication=no") {
		args = append(args, "-o", option)
	}
	return link.Daemon{Name: name, Dirs: []string{"/run/sshd"}, Args: args}
}
