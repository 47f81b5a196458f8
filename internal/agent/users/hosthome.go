package users

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/lib/idmap"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/protocol/nodepath"
	"github.com/muster-hpc/muster/internal/protocol/unixuser"
)

// asideID is the default user's id where /home is the host's. There its usual
// one, 1000, is a person's, whose files its jobs must not have.
const asideID = idmap.FirstReserved

func hasHostHome(root string) bool {
	_, err := os.Stat(filepath.Join(root, nodepath.OwnHomes))
	return err == nil
}

// inHostHome is true of a home that Muster must neither make nor look into.
func (a Account) inHostHome() bool {
	return strings.HasPrefix(a.Home, nodepath.Home+"/") && hasHostHome("/")
}

func (e *editor) moveDefaultAside() {
	if row := e.passwd.find(nameColumn, unixuser.Default); row != nil {
		row[idColumn], row[gidColumn], row[homeColumn] = decimal(asideID), decimal(asideID), path.Join(nodepath.OwnHomes, unixuser.Default)
	}
	if row := e.group.find(nameColumn, unixuser.Default); row != nil {
		row[idColumn] = decimal(asideID)
	}
}

func (e *editor) homeOf(u link.User) string {
	switch {
	case !e.hostHome:
		return path.Join(nodepath.Home, u.Name)
	case u.HostHome == "":
		return path.Join(nodepath.OwnHomes, u.Name)
	}
	return u.HostHome
}

// keysOf leaves out the copy where sshd can read the original, so that a key's removal holds at once.
func (e *editor) keysOf(u link.User) []string {
	if e.hostHome && u.HostHome != "" {
		return u.SSHKeys
	}
	return slices.Concat(u.SSHKeys, u.HomeKeys)
}
