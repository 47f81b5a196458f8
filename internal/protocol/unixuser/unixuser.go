// Package unixuser has the names of the users and groups of an instance, the rules for those names, and the SSH daemons that let them in.
package unixuser

import "strings"

// Default is the user that every image has, as on Amazon Linux.
const Default = "ec2-user"

// ValidName says whether a user or a group may have a name. Such a name is also
// safe in a path, in sudoers and as an argument.
func ValidName(name string) bool {
	const first = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"
	return name != "" && len(name) <= 32 && name != "ALL" &&
		strings.Contains(first, name[:1]) && strings.Trim(name, first+"0123456789.-") == ""
}

// The stock image's users and groups. Another image's clashes show when it boots.
const (
	ImageUsers = "root daemon bin sys sync games man lp mail news uucp proxy www-data backup list irc _apt nobody slurm munge sshd"
	// OpenGroups are those that a user may join.
	OpenGroups  = "wheel users adm video staff " + Default
	ImageGroups = OpenGroups + " root daemon bin sys tty disk lp mail news uucp man proxy kmem dialout fax voice cdrom floppy tape" +
		" sudo audio dip www-data backup operator list irc src shadow utmp sasl plugdev games nogroup slurm munge _ssh"
)
