package server

import (
	"fmt"

	"github.com/muster-hpc/muster/internal/lib/idmap"
	"github.com/muster-hpc/muster/internal/server/config"
)

// checkRootless refuses the settings that an ordinary user's server cannot honour.
func checkRootless(settings config.Config) error {
	if !idmap.Rootless() {
		return nil
	}
	needsRoot := func(setting, otherwise string) error {
		return fmt.Errorf("%s: %s needs root; %s, or run Muster with sudo", config.FileName, setting, otherwise)
	}
	switch host := settings.Host; {
	case host.Accounts.Group != "":
		return needsRoot("host.accounts", "list people in users")
	case host.Home != "":
		return needsRoot("host.home", "remove it")
	case len(host.LoginMachines) > 0:
		return needsRoot("host.loginMachines", "use host.ssh")
	}
	for i, f := range settings.FileSystems {
		if f.HostDir().MapOwners {
			return needsRoot(fmt.Sprintf("fileSystems[%d].mapOwners", i), "set it to false")
		}
	}
	accounts, smaller := settings.Accounts(), fmt.Sprintf("keep ids below %d", idmap.Available())
	for _, user := range accounts.Users {
		if int(user.UID) >= idmap.Available() {
			return needsRoot("the id of the user "+user.Name, smaller)
		}
	}
	for _, group := range accounts.Groups {
		if int(group.GID) >= idmap.Available() {
			return needsRoot("the id of the group "+group.Name, smaller)
		}
	}
	return nil
}
