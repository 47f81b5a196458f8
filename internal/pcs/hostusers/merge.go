package hostusers

import (
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/lib/idmap"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/protocol/nodepath"
	"github.com/muster-hpc/muster/internal/protocol/unixuser"
)

const (
	// loginShells give all that bash does. Any other shell is taken for a restriction.
	loginShells = "bash sh dash zsh fish csh tcsh ksh mksh"
	noLogin     = "/usr/sbin/nologin"
	// maxNamesShown bounds a notice.
	maxNamesShown = 10
)

func among(names, name string) bool { return slices.Contains(strings.Fields(names), name) }

// merger adds the host's people to the declared accounts, which come first in any clash.
type merger struct {
	Settings
	accounts link.Accounts
}

// merge returns the accounts of instances, and says who is missing from them.
func merge(settings Settings, people []person) (link.Accounts, []string) {
	m := merger{settings, link.Accounts{Users: slices.Clone(settings.Declared.Users), Groups: slices.Clone(settings.Declared.Groups)}}
	for i, u := range m.accounts.Users {
		if m.Home != "" && u.Name != unixuser.Default {
			m.accounts.Users[i].HostHome = path.Join(nodepath.Home, u.Name)
		}
	}
	affected := map[string][]string{}
	for _, p := range people {
		var remark string
		if reason := m.refusal(p); reason != "" {
			remark = "have no account here, as " + reason
		} else if m.add(p); p.Unknown {
			remark = "cannot log in, as `getent passwd` no longer knows them"
		} else {
			continue
		}
		affected[remark] = append(affected[remark], p.Name)
	}
	var notices []string
	for _, remark := range slices.Sorted(maps.Keys(affected)) {
		names := affected[remark]
		if more := len(names) - maxNamesShown; more > 0 {
			names = append(names[:maxNamesShown], fmt.Sprintf("and %d more", more))
		}
		notices = append(notices, fmt.Sprintf("These members of the host's group %s %s: %s.", m.Group, remark, strings.Join(names, ", ")))
	}
	return m.accounts, notices
}

// usable reports whether instances can give an id to a person, or to a group of people.
func (m *merger) usable(id uint32) bool {
	return idmap.Ordinary(id) && (m.Home != "" || id != idmap.FirstOrdinary && id < idmap.Size)
}

func (m *merger) refusal(p person) string {
	switch {
	case p.Unknown && p.Home == "":
		return "`getent passwd` does not know them"
	case !idmap.Ordinary(p.UID) || !idmap.Ordinary(p.GID) && p.GID != idmap.UsersGroup:
		return "their ids or their primary groups are the system's"
	case !m.usable(p.UID) || !m.usable(p.GID) && p.GID != idmap.UsersGroup:
		return fmt.Sprintf("the id 1000, which is %s's, and ids above %d can be used only with host.home", unixuser.Default, idmap.Size-1)
	case !unixuser.ValidName(p.Name):
		return "their names are not up to 32 letters, digits, dots, - and _"
	case p.Expired:
		return "their accounts have expired"
	case p.Shell != "" && !among(loginShells, path.Base(p.Shell)):
		return "their shells allow no ordinary login"
	case among(unixuser.ImageUsers, p.Name) || p.Name == unixuser.Default ||
		slices.ContainsFunc(m.accounts.Users, func(u link.User) bool { return u.Name == p.Name || u.UID == p.UID && u.Name != unixuser.Default }):
		return "the image, muster.yaml or another member has their name or their id"
	}
	return ""
}

func (m *merger) add(p person) {
	user := link.User{Name: p.Name, UID: p.UID, GID: p.GID, Shell: "/bin/bash", HomeKeys: p.Keys}
	if relative, err := filepath.Rel(m.Home, p.Home); m.Home != "" && err == nil && filepath.IsLocal(relative) && relative != "." {
		user.HostHome = path.Join(nodepath.Home, relative)
	}
	for _, group := range p.Groups {
		switch {
		case group.GID == p.GID && m.usable(group.GID):
			m.addGroup(group)
		case m.usable(group.GID):
			user.Groups = append(user.Groups, m.addGroup(group))
		}
	}
	if p.Unknown { // their waiting jobs still need the account
		user.Shell, user.HomeKeys = noLogin, nil
	} else if p.Sudo {
		user.Groups = append(user.Groups, "wheel")
	}
	m.accounts.Users = append(m.accounts.Users, user)
}

// addGroup returns the name that instances have for the group's id. The host's
// name is not used if it means something else there, as wheel does.
func (m *merger) addGroup(group link.Group) string {
	groups := m.accounts.Groups
	if i := slices.IndexFunc(groups, func(g link.Group) bool { return g.GID == group.GID }); i >= 0 {
		return groups[i].Name
	}
	if !unixuser.ValidName(group.Name) || among(unixuser.ImageGroups, group.Name) || slices.ContainsFunc(groups, func(g link.Group) bool { return g.Name == group.Name }) {
		group.Name = fmt.Sprintf("group-%d", group.GID)
	}
	m.accounts.Groups = append(m.accounts.Groups, group)
	return group.Name
}
