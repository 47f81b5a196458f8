package users

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/muster-hpc/muster/internal/protocol/unixuser"
)

// sudoGroup may use sudo and has no members. Only sessions that an operator
// opens as Default are given it, so a job cannot become root and read Slurm's key.
const sudoGroup = "wheel"

const (
	passwdPath, passwdWidth = "/etc/passwd", 7
	groupPath, groupWidth   = "/etc/group", 4
)

// Account is a user of this instance. It is read from the files because
// os/user does not give the shell.
type Account struct {
	Name, Home, Shell string
	UID, GID          uint32
}

// LookUp returns the account with a name.
func LookUp(name string) (Account, error) {
	passwd, err := readTable(passwdPath, passwdWidth)
	if err != nil {
		return Account{}, err
	}
	return passwd.account(name)
}

func (t *table) account(name string) (Account, error) {
	if row := t.find(nameColumn, name); row != nil {
		uid, uidErr := strconv.ParseUint(row[idColumn], 10, 32)
		gid, gidErr := strconv.ParseUint(row[gidColumn], 10, 32)
		if uidErr == nil && gidErr == nil {
			return Account{name, row[homeColumn], cmp.Or(row[shellColumn], "/bin/sh"), uint32(uid), uint32(gid)}, nil
		}
	}
	return Account{}, fmt.Errorf("this instance has no user %q; name %s, root, or a user of muster.yaml, "+
		"which `muster up` applies after a change", name, unixuser.Default)
}

// SessionGroups returns the account's groups, and for Default sudoGroup too.
// Any other user's session can do just what their jobs can.
func (a Account) SessionGroups() ([]uint32, error) {
	groups, err := readTable(groupPath, groupWidth)
	ids := []uint32{a.GID}
	for _, row := range groups.rows {
		if len(row) != groupWidth {
			continue
		}
		id, err := strconv.ParseUint(row[idColumn], 10, 32)
		if err == nil && (row[nameColumn] == sudoGroup && a.Name == unixuser.Default || slices.Contains(members(row), a.Name)) {
			ids = append(ids, uint32(id))
		}
	}
	return ids, err
}

// Owner returns the ids of a user and a group, for chown: -1 for an empty name.
func Owner(user, group string) (uid, gid int, err error) {
	if uid, err = idOf("user", user, passwdPath, passwdWidth); err == nil {
		gid, err = idOf("group", group, groupPath, groupWidth)
	}
	return uid, gid, err
}

func idOf(what, name, path string, width int) (int, error) {
	if name == "" {
		return -1, nil
	}
	t, err := readTable(path, width)
	if err != nil {
		return -1, err
	}
	if row := t.find(nameColumn, name); row != nil {
		return strconv.Atoi(row[idColumn])
	}
	return -1, fmt.Errorf("there is no %s %q", what, name)
}
