package image

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/lib/idmap"
)

// maxLayers keeps a node's overlay options within the one page that mount(2) takes.
const maxLayers = 128

const installScript = `apt-get update --error-on=any
apt-get install --yes --no-install-recommends -o APT::Cmd::Pattern-Only=true -o Dpkg::Use-Pty=false -- "$@"`

const finishScript = `rm -rf /var/lib/apt/lists/* /var/cache/apt/*.bin /var/cache/apt/archives/*.deb
slurmd -V`

// Build makes a new image of a base and one more layer, which holds what
// installing the packages and then running the script changed. Both run as root
// in a user namespace, on the host's network. progress may be nil.
func (s *Store) Build(ctx context.Context, opts BuildOptions, progress io.Writer) (Image, error) {
	script, err := opts.check()
	if err != nil {
		return Image{}, err
	}
	if err := s.view(func(c catalog) error { return c.checkFree(opts.Name) }); err != nil {
		return Image{}, err
	}
	if err := requireRunc(); err != nil {
		return Image{}, err
	}
	if progress == nil {
		progress = io.Discard
	}
	from := cmp.Or(opts.From, DefaultName)
	if IsStock(from) {
		if _, err := s.EnsureStock(ctx, from, progress); err != nil {
			return Image{}, err
		}
	}
	base, lock, err := s.hold(from)
	if err != nil {
		return Image{}, err
	}
	defer release(lock)
	if len(base.manifest.Layers) >= maxLayers {
		return Image{}, fmt.Errorf("image %s has %d layers, the most there can be; build on an image with fewer", base.name(), maxLayers)
	}

	return s.runJob(ctx, opts.Name, progress, func(j *job) (Image, error) {
		j.report("Building image %s on %s", opts.Name, base.name())
		d, err := s.derive(ctx, j, base, opts, script)
		if err != nil {
			return Image{}, err
		}
		j.report("Storing the image")
		return s.publish(ctx, j.workspace, d)
	})
}

// derive drafts the layer that opts asks for. The caller holds base.
func (s *Store) derive(ctx context.Context, j *job, base entry, opts BuildOptions, script []byte) (draft, error) {
	c, err := newContainer(j, s.lowerDirs(base), script, hostAptSettings(ctx))
	if err != nil {
		return draft{}, err
	}
	version, err := customise(ctx, c, opts, script)
	d := draft{name: opts.Name, base: base.manifest.Layers, tree: c.upper(), rootID: idmap.HostBase, slurmVersion: version, updatedAt: base.updatedAt()}
	if opts.Refresh {
		d.updatedAt = time.Now()
	}
	return d, err
}

// customise makes the changes that opts asks for, and returns the version of
// Slurm that is then installed.
func customise(ctx context.Context, c *container, opts BuildOptions, script []byte) (string, error) {
	if opts.Refresh {
		if err := installUpdates(ctx, c); err != nil {
			return "", err
		}
	}
	if len(opts.Packages) > 0 {
		list := strings.Join(opts.Packages, ", ")
		c.job.report("Installing %s", list)
		args := append([]string{"/bin/sh", "-ec", installScript, "sh"}, opts.Packages...)
		if err := c.run(ctx, "installing "+list, nil, args...); err != nil {
			return "", err
		}
	}
	if script != nil {
		c.job.report("Running %s", opts.Script)
		// Going through a shell gets a missing interpreter named in the error.
		args := []string{"/bin/bash", "-c", scriptPath}
		if !bytes.HasPrefix(script, []byte("#!")) {
			args = []string{"/bin/bash", "-e", scriptPath}
		}
		if err := c.run(ctx, "script "+opts.Script, nil, args...); err != nil {
			return "", err
		}
	}

	var output strings.Builder
	if err := c.run(ctx, "checking that slurmd still runs", &output, "/bin/sh", "-ec", finishScript); err != nil {
		return "", err
	}
	if _, err := os.Lstat(c.upper("home")); err == nil {
		c.job.report("Notice: the changes under /home have no effect, because nodes mount the shared /home there; use /opt or /etc/skel")
	}
	if err := os.RemoveAll(c.upper("tmp")); err != nil {
		return "", err
	}
	return parseSlurmVersion(output.String())
}
