package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/crypto/ssh"

	"github.com/muster-hpc/muster/internal/lib/idmap"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/protocol/unixuser"
)

// User is an account on every node.
type User struct {
	Name string `yaml:"name"`
	UID  int    `yaml:"uid"`
	// GID or Group gives the primary group. With neither, or with a gid that is
	// no group's, the user has a group of their own name.
	GID     *int     `yaml:"gid"`
	Group   string   `yaml:"group"`
	Groups  []string `yaml:"groups"`
	Shell   string   `yaml:"shell"`
	SSHKeys []string `yaml:"sshKeys"`
}

// Group is a group of users on every node.
type Group struct {
	Name string `yaml:"name"`
	GID  int    `yaml:"gid"`
}

const (
	// defaultID is the uid and gid of users.Default. Packages take the ids below it.
	defaultID    = 1000
	defaultShell = "/bin/bash"
)

func among(names, name string) bool { return slices.Contains(strings.Fields(names), name) }

// Accounts returns the users and groups as instances are given them.
func (c Config) Accounts() link.Accounts {
	var accounts link.Accounts
	for _, g := range c.Groups {
		accounts.Groups = append(accounts.Groups, link.Group{Name: g.Name, GID: uint32(g.GID)})
	}
	for _, u := range c.Users {
		gid, own := c.primaryGroup(u)
		if own {
			accounts.Groups = append(accounts.Groups, link.Group{Name: u.Name, GID: uint32(gid)})
		}
		user := link.User{Name: u.Name, UID: uint32(u.UID), GID: uint32(gid), Shell: cmp.Or(u.Shell, defaultShell), Groups: u.Groups}
		for _, key := range u.SSHKeys {
			user.SSHKeys = append(user.SSHKeys, strings.TrimSpace(key))
		}
		accounts.Users = append(accounts.Users, user)
	}
	return accounts
}

// primaryGroup returns a user's gid, and whether a group is to be made for it.
// A gid that was left out never picks another's group by chance.
func (c Config) primaryGroup(u User) (gid int, own bool) {
	gid = u.UID
	if u.GID != nil {
		gid = *u.GID
	}
	for _, g := range c.Groups {
		if g.Name == u.Group || u.Group == "" && g.GID == gid && (u.GID != nil || g.Name == u.Name) {
			return g.GID, false
		}
	}
	return gid, u.Name != unixuser.Default
}

// claims holds the names and ids that are taken, of users or of groups.
type claims struct {
	what, reserved string
	names          map[string]bool
	ids            map[int]string
}

func newClaims(what, reserved string) claims {
	const slurmID, nobodyID, noID = 64030, 65534, 65535
	return claims{what, reserved, map[string]bool{}, map[int]string{
		defaultID: unixuser.Default, slurmID: "slurm", nobodyID: "nobody", noID: "nobody",
	}}
}

func (c claims) name(name string) error {
	switch {
	case name == "":
		return fmt.Errorf("the %s needs a name", c.what)
	case !unixuser.ValidName(name):
		return fmt.Errorf("%q must be at most 32 letters, digits, dots, - and _, and start with a letter or _", name)
	case among(c.reserved, name):
		return fmt.Errorf("the image has its own %s %s; choose another name", c.what, name)
	case c.names[name]:
		return fmt.Errorf("there is a %s %s already; choose another name", c.what, name)
	}
	c.names[name] = true
	return nil
}

func (c claims) id(id int, name string) error {
	if owner := c.ids[id]; owner != "" && owner != name {
		return fmt.Errorf("%d is the id of the %s %s; choose another", id, c.what, owner)
	}
	if id < defaultID || id >= idmap.Size {
		return fmt.Errorf("the %s %s needs an id from %d to %d; it is never chosen for you, as files keep it", c.what, name, defaultID+1, idmap.Size-1)
	}
	c.ids[id] = name
	return nil
}

// member is the path of a setting, or of what holds it if it was left out.
func member(path, name string, given bool) string {
	if given {
		return path + "." + name
	}
	return path
}

// checkAccounts returns the first bad setting's path, and what is wrong with it.
func (c Config) checkAccounts() (path string, err error) {
	people, groups := newClaims("user", unixuser.ImageUsers), newClaims("group", unixuser.ImageGroups)
	for i, g := range c.Groups {
		path := fmt.Sprintf("groups[%d]", i)
		if err := groups.name(g.Name); err != nil {
			return member(path, "name", g.Name != ""), err
		}
		if err := groups.id(g.GID, g.Name); err != nil {
			return member(path, "gid", g.GID != 0), err
		}
	}
	for i, u := range c.Users {
		if path, err := c.checkUser(fmt.Sprintf("users[%d]", i), u, people, groups); err != nil {
			return path, err
		}
	}
	for i, u := range c.Users {
		for j, name := range u.Groups {
			if !groups.names[name] && !among(unixuser.OpenGroups, name) {
				return fmt.Sprintf("users[%d].groups[%d]", i, j), fmt.Errorf("there is no group %q to join; add it to groups, or name one of: %s", name, unixuser.OpenGroups)
			}
		}
	}
	return "", nil
}

func (c Config) checkUser(path string, u User, people, groups claims) (string, error) {
	if err := people.name(u.Name); err != nil {
		return member(path, "name", u.Name != ""), err
	}
	gid, own := c.primaryGroup(u)
	if u.Name == unixuser.Default && (u.UID != defaultID || gid != defaultID || cmp.Or(u.Shell, defaultShell) != defaultShell) {
		return path, fmt.Errorf("%s is the image's; give it uid: %d, and beside that only groups and sshKeys", u.Name, defaultID)
	}
	if err := people.id(u.UID, u.Name); err != nil {
		return member(path, "uid", u.UID != 0), err
	}
	switch {
	case u.Group != "" && u.GID != nil:
		return path + ".gid", errors.New("gid and group both give the primary group; keep one")
	case u.Group != "" && !slices.ContainsFunc(c.Groups, func(g Group) bool { return g.Name == u.Group }):
		return path + ".group", fmt.Errorf("there is no group %q; add it to groups, with a gid", u.Group)
	case own:
		if err := cmp.Or(groups.name(u.Name), groups.id(gid, u.Name)); err != nil {
			return member(path, "gid", u.GID != nil), fmt.Errorf("%s cannot have a group of their own (%w), or set group to one of groups", u.Name, err)
		}
	}
	if u.Shell != "" && (u.Shell[0] != '/' || strings.ContainsFunc(u.Shell, func(r rune) bool { return r == ':' || r == ' ' || unicode.IsControl(r) })) {
		return path + ".shell", fmt.Errorf("must be a program's full path, such as %s, not %q", defaultShell, u.Shell)
	}
	for i, key := range u.SSHKeys {
		// The message leaves the text out, as it may be a private key.
		if _, _, _, _, err := ssh.ParseAuthorizedKey([]byte(key)); err != nil || strings.ContainsAny(strings.TrimSpace(key), "\r\n") {
			return fmt.Sprintf("%s.sshKeys[%d]", path, i), errors.New("must be one public key on one line; paste the content of a file such as id_ed25519.pub")
		}
	}
	return "", nil
}
