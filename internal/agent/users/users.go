// Package users keeps an instance's accounts, their homes, and the way in by SSH.
package users

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/muster-hpc/muster/internal/agent/notice"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/protocol/unixuser"
)

// madePath tells what Ensure made from what the image or a script did, so
// that it changes and removes only its own.
const madePath = "/var/lib/muster/accounts-made.json"

// madeRecord is what Ensure has made.
type madeRecord struct {
	Users       []string     `json:"users,omitempty"`
	Groups      []string     `json:"groups,omitempty"`
	Memberships []membership `json:"memberships,omitempty"`
}

type membership struct {
	User  string `json:"user"`
	Group string `json:"group"`
}

// Ensure makes the accounts exist, and removes those that it made before and
// that are no longer wanted. An account that clashes with one of the instance's
// own is left out, with a notice. It starts no process.
func Ensure(accounts link.Accounts) error {
	notices, err := ensure("/", accounts)
	for _, text := range notices {
		notice.Tell("%s", text)
	}
	return err
}

func ensure(root string, accounts link.Accounts) (notices []string, err error) {
	madeFile := filepath.Join(root, madePath)
	if _, err := os.Stat(madeFile); errors.Is(err, fs.ErrNotExist) && len(accounts.Users)+len(accounts.Groups) == 0 && !hasHostHome(root) {
		return nil, nil
	}
	lock, err := lockTables(root)
	if err != nil {
		return nil, err
	}
	defer func() { _ = lock.Close() }()
	e, err := openEditor(root)
	if err != nil {
		return nil, err
	}
	e.apply(accounts)
	// Until the tables are saved the record claims both old and new, so that a
	// crash leaves no account that nobody owns.
	both := madeRecord{
		Users:       slices.Concat(e.before.Users, e.after.Users),
		Groups:      slices.Concat(e.before.Groups, e.after.Groups),
		Memberships: slices.Concat(e.before.Memberships, e.after.Memberships),
	}
	for _, save := range []func() error{
		func() error { return both.save(madeFile) },
		e.gshadow.save, e.group.save, e.shadow.save, e.passwd.save,
		func() error { return setDeclaredKeys(root, e.keys) },
		func() error { return e.after.save(madeFile) },
	} {
		if err := save(); err != nil {
			return e.notices, fmt.Errorf("make the users of muster.yaml: %w", err)
		}
	}
	return e.notices, nil
}

func (l madeRecord) save(path string) error {
	text, err := json.Marshal(l)
	if err != nil {
		return err
	}
	return replaceFile(path, string(text), 0o600)
}

// editor changes the tables in memory. Rows change in place, so a password or
// a member that an administrator added stays.
type editor struct {
	root                           string
	hostHome                       bool
	passwd, shadow, group, gshadow *table
	before, after                  madeRecord
	keys                           map[string][]string
	notices                        []string
}

func openEditor(root string) (*editor, error) {
	e := &editor{root: root, hostHome: hasHostHome(root), keys: map[string][]string{}}
	var errs [5]error
	e.passwd, errs[0] = readTable(filepath.Join(root, passwdPath), passwdWidth)
	e.shadow, errs[1] = readTable(filepath.Join(root, "etc/shadow"), 9)
	e.group, errs[2] = readTable(filepath.Join(root, groupPath), groupWidth)
	e.gshadow, errs[3] = readTable(filepath.Join(root, "etc/gshadow"), groupWidth)
	if text, err := os.ReadFile(filepath.Join(root, madePath)); err == nil {
		errs[4] = json.Unmarshal(text, &e.before)
	} else if !errors.Is(err, fs.ErrNotExist) {
		errs[4] = err
	}
	e.passwd.absent, e.group.absent = false, false
	return e, errors.Join(errs[:]...)
}

func (e *editor) tell(format string, args ...any) {
	e.notices = append(e.notices, fmt.Sprintf(format, args...))
}

func (e *editor) apply(accounts link.Accounts) {
	if e.hostHome {
		e.moveDefaultAside()
	}
	for _, g := range accounts.Groups {
		e.addGroup(g)
	}
	for _, name := range dropped(e.before.Groups, e.after.Groups) {
		e.group.remove(name)
		e.gshadow.remove(name)
	}
	for _, u := range accounts.Users {
		if e.hostHome && u.Name == unixuser.Default {
			u.UID, u.GID = asideID, asideID
		}
		if e.addUser(u) {
			e.keys[u.Name] = e.keysOf(u)
			e.join(u, accounts.Groups)
		}
	}
	for _, m := range dropped(e.before.Memberships, e.after.Memberships) {
		e.setMember(m, false)
	}
	for _, name := range dropped(e.before.Users, e.after.Users) {
		e.passwd.remove(name)
		e.shadow.remove(name)
		for _, row := range e.group.rows { // or the next user of that name would inherit them
			e.setMember(membership{name, row[nameColumn]}, false)
		}
	}
}

func dropped[T comparable](before, after []T) []T {
	return slices.DeleteFunc(slices.Clone(before), func(item T) bool { return slices.Contains(after, item) })
}

// standing is how a wanted account compares with those that Ensure did not make.
type standing int

const (
	free     standing = iota
	existing          // with the same name and id
	clashing
)

func (e *editor) standingOf(t *table, own []string, what, name, id string) standing {
	const fix = "give it another name or id"
	if row := t.find(nameColumn, name); row != nil && !slices.Contains(own, name) {
		if row[idColumn] == id {
			return existing
		}
		e.tell("The %s %s (%s) of muster.yaml is left out, as the instance has its own of that name, with the id %s; %s.",
			what, name, id, row[idColumn], fix)
		return clashing
	}
	if row := t.find(idColumn, id); row != nil && !slices.Contains(own, row[nameColumn]) {
		e.tell("The %s %s (%s) of muster.yaml is left out, as the instance's own %s %s has that id; %s.",
			what, name, id, what, row[nameColumn], fix)
		return clashing
	}
	return free
}

func decimal(id uint32) string { return strconv.FormatUint(uint64(id), 10) }

func (e *editor) addGroup(g link.Group) {
	if e.standingOf(e.group, e.before.Groups, "group", g.Name, decimal(g.GID)) != free {
		return
	}
	e.group.add(g.Name, "x", "", "")
	e.group.find(nameColumn, g.Name)[idColumn] = decimal(g.GID)
	e.gshadow.add(g.Name, "!", "", "")
	e.after.Groups = append(e.after.Groups, g.Name)
}

// addUser returns whether the user now exists with the wanted id.
func (e *editor) addUser(u link.User) bool {
	switch e.standingOf(e.passwd, e.before.Users, "user", u.Name, decimal(u.UID)) {
	case clashing:
		return false
	case existing:
		if row := e.passwd.find(nameColumn, u.Name); row[gidColumn] != decimal(u.GID) || row[shellColumn] != u.Shell {
			e.tell("The user %s of muster.yaml is the instance's own, and keeps its gid %s and its shell %s.",
				u.Name, row[gidColumn], row[shellColumn])
		}
		return true
	}
	if _, err := os.Stat(filepath.Join(e.root, u.Shell)); err != nil {
		e.tell("The user %s of muster.yaml cannot log in until %s is installed, as the image lacks that shell.", u.Name, u.Shell)
	}
	e.passwd.add(u.Name, "x", "", "", "", "", "")
	row := e.passwd.find(nameColumn, u.Name)
	row[idColumn], row[gidColumn], row[homeColumn], row[shellColumn] = decimal(u.UID), decimal(u.GID), e.homeOf(u), u.Shell
	// No password matches "*". With "!", sshd without PAM would refuse keys too.
	e.shadow.add(u.Name, "*", "", "", "", "", "", "", "")
	e.after.Users = append(e.after.Users, u.Name)
	return true
}

func (e *editor) join(u link.User, declared []link.Group) {
	for _, name := range u.Groups {
		m, row := membership{u.Name, name}, e.group.find(nameColumn, name)
		switch {
		case row == nil || slices.ContainsFunc(declared, func(g link.Group) bool { return g.Name == name && decimal(g.GID) != row[idColumn] }):
			e.tell("The user %s of muster.yaml is not in the group %s, as the instance lacks that group.", u.Name, name)
		case !slices.Contains(members(row), u.Name) || slices.Contains(e.before.Memberships, m):
			e.setMember(m, true)
			e.after.Memberships = append(e.after.Memberships, m)
		}
	}
}

func (e *editor) setMember(m membership, member bool) {
	e.group.setMember(m.Group, m.User, member)
	e.gshadow.setMember(m.Group, m.User, member)
}
