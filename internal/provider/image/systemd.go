package image

import (
	"context"
	"fmt"
	"io"

	"github.com/opencontainers/go-digest"

	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/protocol/nodepath"
)

// systemdPackages give the commands reboot and shutdown, and systemctl to
// ordinary users. The default image has systemd itself already.
var systemdPackages = []string{"systemd", "systemd-sysv", "dbus"}

// systemdScript also removes the machine id that installing dbus may leave.
const systemdScript = `install -D -m 644 /dev/null ` + nodepath.SystemdMarker + `
rm -f /var/lib/dbus/machine-id
: >/etc/machine-id
`

func systemdRecipe(base entry) string {
	return digest.FromString(fmt.Sprint(base.descriptor.Digest, systemdPackages, systemdScript)).String()
}

// followDefault builds the systemd image anew if the store has it on an earlier default image.
func (s *Store) followDefault(ctx context.Context, progress io.Writer) error {
	if _, err := s.find(SystemdID); fault.Is(err, fault.KindNotFound) {
		return nil
	}
	_, err := s.ensureSystemd(ctx, progress)
	return err
}

// ensureSystemd returns the stock image that boots systemd, which is the
// default one and a layer. It is built anew whenever the default one is.
func (s *Store) ensureSystemd(ctx context.Context, progress io.Writer) (Image, error) {
	base, lock, err := s.hold(DefaultName)
	if err != nil {
		return Image{}, err
	}
	defer release(lock)

	return s.ensureStock(ctx, SystemdName, systemdRecipe(base), progress, func(ctx context.Context, j *job) (draft, error) {
		if err := requireRunc(); err != nil {
			return draft{}, err
		}
		j.report("Building the stock image that boots systemd")
		return s.derive(ctx, j, base, BuildOptions{Packages: systemdPackages, Script: "the set-up for systemd"}, []byte(systemdScript))
	})
}
