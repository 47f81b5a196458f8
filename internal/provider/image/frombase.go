package image

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"regexp"
	"strings"

	"github.com/muster-hpc/muster/internal/lib/idmap"
)

const (
	baseVariable = "MUSTER_BASE_IMAGE"
	// DefaultBase is what the stock image is built on where there is no mmdebstrap.
	DefaultBase = "debian:13-slim"
)

// prepareBaseScript leaves the base with one source of packages, and no daemon starting as it is installed.
const prepareBaseScript = `. /etc/os-release
if [ "${ID:-} ${VERSION_ID:-}" != "debian 13" ]; then
	echo "the base image is ${PRETTY_NAME:-not Debian}, and must be Debian 13" >&2
	exit 1
fi
rm -f /etc/apt/sources.list.d/*
printf 'deb %s trixie main\n' "$MIRROR" >/etc/apt/sources.list
printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d
chmod 755 /usr/sbin/policy-rc.d
echo force-unsafe-io >/etc/dpkg/dpkg.cfg.d/muster`

const leaveBaseScript = `printf 'deb %s trixie main\n' "$PUBLIC_MIRROR" >/etc/apt/sources.list
`

// stockPackages reads mmdebstrap's list, so that there is only the one.
func stockPackages() (packages []string) {
	for _, match := range regexp.MustCompile(`--include=(\S+)`).FindAllStringSubmatch(bootstrapScript, -1) {
		packages = append(packages, strings.Split(match[1], ",")...)
	}
	return packages
}

// draftStock uses mmdebstrap, unless the host has none or the user names a base image.
func (s *Store) draftStock(ctx context.Context, j *job) (draft, error) {
	base := os.Getenv(baseVariable)
	if _, err := FindProgram("mmdebstrap"); err == nil && base == "" {
		return bootstrap(ctx, j)
	}
	base = cmp.Or(base, DefaultBase)
	d, err := s.buildOnBase(ctx, j, base)
	if err != nil {
		return d, fmt.Errorf("%w\n%s names another Debian 13 image than %s, and %s another mirror", err, baseVariable, base, mirrorVariable)
	}
	return d, nil
}

func (s *Store) buildOnBase(ctx context.Context, j *job, base string) (draft, error) {
	mirror, err := mainArchive.mirror(ctx)
	if err = cmp.Or(err, requireRunc()); err != nil {
		return draft{}, err
	}
	public := withoutPassword(mirror)

	j.report("Building the stock image on %s, which happens once and takes a few minutes", base)
	layers, err := s.importLayers(ctx, j, base, "")
	if err != nil {
		return draft{}, err
	}
	c, err := newContainer(j, layers.dirs, nil, hostAptSettings(ctx))
	if err != nil {
		return draft{}, err
	}
	c.env = []string{"MIRROR=" + mirror.String(), "PUBLIC_MIRROR=" + public}
	if err := c.run(ctx, "preparing "+base, nil, "/bin/sh", "-ec", prepareBaseScript); err != nil {
		return draft{}, err
	}
	j.report("Installing Slurm and Open MPI from %s", public)
	if err := c.run(ctx, "apt-get", nil, append([]string{"/bin/sh", "-ec", installScript, "sh"}, stockPackages()...)...); err != nil {
		return draft{}, err
	}
	c.ownResolver = true
	var output strings.Builder
	if err := c.run(ctx, "configuring the image", &output, "/bin/sh", "-euc", leaveBaseScript+configureScript+finishScript); err != nil {
		return draft{}, err
	}
	version, err := parseSlurmVersion(output.String())
	return draft{base: layers.descriptors, staged: layers.staged, tree: c.upper(), rootID: idmap.HostBase, slurmVersion: version}, err
}
