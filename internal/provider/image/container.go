package image

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/profiles/seccomp"
	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/muster-hpc/muster/internal/lib/idmap"
)

// The paths at which a build container finds its inputs.
const (
	inputDir   = "/run/muster-build"
	scriptPath = inputDir + "/script"
)

// The caps of a confined container.
const (
	confinedBytes     = 1 << 30
	confinedProcesses = 512
)

// runcScript runs the container whose bundle is ./bundle. The container's root
// cannot pass through the cache's directories, so the bundle moves to a private
// /run, where runc's state also vanishes with the namespace.
const runcScript = `mount -t tmpfs -o mode=755 muster-build /run
cp -R bundle /run/bundle
chmod -R a+rX /run/bundle
mkdir /run/bundle/rootfs
mount -t overlay -o "lowerdir=$LOWER,upperdir=upper,workdir=overlay,$OPTIONS" overlay /run/bundle/rootfs
cd /run/bundle
exec runc --root /run/runc run "$NAME"`

// container runs commands as a node's root, on an overlay that gathers their changes.
type container struct {
	job   *job
	lower []string // relative to the workspace, top first
	// confined keeps commands from the host's network and proxy settings, and caps them.
	confined bool
	// ownResolver shows commands the image's own resolv.conf and hosts, not the host's.
	ownResolver bool
	env         []string
}

func newContainer(j *job, layers []string, script, aptSettings []byte) (*container, error) {
	c := &container{job: j}
	errs := []error{
		makeRoot(c.upper()),
		os.Mkdir(j.path("overlay"), 0o700),
		os.MkdirAll(j.path("bundle", "input"), 0o700),
		os.WriteFile(j.path("bundle", "input", "script"), script, 0o700),
		os.WriteFile(j.path("bundle", "input", "apt.conf"), aptSettings, 0o600),
		copyIfPresent("/etc/resolv.conf", j.path("bundle", "resolv.conf")),
		copyIfPresent("/etc/hosts", j.path("bundle", "hosts")),
	}
	// Short links keep the cache's path, with any ':' or ',', out of the mount options.
	for i, layer := range layers {
		c.lower = append(c.lower, strconv.Itoa(i))
		errs = append(errs, os.Symlink(layer, j.path(c.lower[i])))
	}
	return c, errors.Join(errs...)
}

func (c *container) upper(elem ...string) string {
	return c.job.path("upper", filepath.Join(elem...))
}

// run runs one command. Its output goes to the log unless stdout is given.
func (c *container) run(ctx context.Context, what string, stdout io.Writer, args ...string) error {
	name := c.job.containerName()
	spec, err := containerSpec(name, args)
	if err != nil {
		return err
	}
	spec.Process.Env = append(spec.Process.Env, c.env...)
	if c.ownResolver {
		spec.Mounts = slices.DeleteFunc(spec.Mounts, func(m specs.Mount) bool { return strings.HasPrefix(m.Destination, "/etc/") })
	}
	if c.confined {
		spec.Linux.Resources = &specs.LinuxResources{
			Memory: &specs.LinuxMemory{Limit: new(int64(confinedBytes))},
			Pids:   &specs.LinuxPids{Limit: new(int64(confinedProcesses))},
		}
		spec.Linux.Namespaces = append(spec.Linux.Namespaces, specs.LinuxNamespace{Type: specs.NetworkNamespace})
	} else {
		spec.Process.Env = append(spec.Process.Env, proxyEnvironment()...)
	}
	if idmap.Rootless() {
		spec.Linux.CgroupsPath, spec.Linux.Resources = "", nil
	}
	if err := c.job.replaceJSON(c.job.path("bundle", "config.json"), spec); err != nil {
		return err
	}
	return c.job.run(ctx, command{
		what:   what,
		script: runcScript,
		dir:    c.job.dir,
		env:    []string{"NAME=" + name, "OPTIONS=" + overlayOptions(), "LOWER=" + strings.Join(c.lower, ":")},
		stdout: stdout,
	})
}

func containerSpec(name string, args []string) (spec *specs.Spec, err error) {
	capabilities := []string{
		"CAP_AUDIT_WRITE", "CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_FSETID", "CAP_KILL",
		"CAP_SETFCAP", "CAP_SETGID", "CAP_SETPCAP", "CAP_SETUID", "CAP_SYS_CHROOT",
	}
	mapping := []specs.LinuxIDMapping{{ContainerID: 0, HostID: idmap.HostBase, Size: uint32(idmap.Available())}}
	bind := func(source, destination string) specs.Mount {
		return specs.Mount{Destination: destination, Type: "bind", Source: source, Options: []string{"rbind", "ro"}}
	}
	spec = &specs.Spec{
		Version:  "1.0.2",
		Hostname: "localhost",
		Root:     &specs.Root{Path: "rootfs"},
		Process: &specs.Process{
			Args: args,
			Cwd:  "/",
			Env: []string{
				"PATH=" + systemPath, "HOME=/root", "LANG=C.UTF-8",
				"DEBIAN_FRONTEND=noninteractive", "APT_CONFIG=" + inputDir + "/apt.conf",
			},
			Capabilities: &specs.LinuxCapabilities{Bounding: capabilities, Effective: capabilities, Permitted: capabilities},
		},
		Mounts: []specs.Mount{
			{Destination: "/proc", Type: "proc", Source: "proc"},
			{Destination: "/dev", Type: "tmpfs", Source: "tmpfs", Options: []string{"nosuid", "mode=755"}},
			{Destination: "/dev/pts", Type: "devpts", Source: "devpts", Options: []string{"newinstance", "ptmxmode=0666", "mode=0620", "gid=5"}},
			{Destination: "/dev/shm", Type: "tmpfs", Source: "shm", Options: []string{"nosuid", "nodev", "mode=1777"}},
			{Destination: "/run", Type: "tmpfs", Source: "tmpfs", Options: []string{"nosuid", "nodev", "mode=755"}},
			{Destination: "/run/lock", Type: "tmpfs", Source: "tmpfs", Options: []string{"nosuid", "nodev", "mode=1777"}},
			// A user namespace that shares the host's network may not mount a sysfs of its own.
			{Destination: "/sys", Type: "bind", Source: "/sys", Options: []string{"rbind", "ro", "nosuid", "nodev", "noexec"}},
			bind("input", inputDir),
			bind("resolv.conf", "/etc/resolv.conf"),
			bind("hosts", "/etc/hosts"),
		},
		Linux: &specs.Linux{
			CgroupsPath: "/" + name,
			UIDMappings: mapping,
			GIDMappings: mapping,
			Namespaces: []specs.LinuxNamespace{
				{Type: specs.UserNamespace}, {Type: specs.MountNamespace}, {Type: specs.PIDNamespace},
				{Type: specs.IPCNamespace}, {Type: specs.UTSNamespace},
			},
		},
	}
	spec.Linux.Seccomp, err = seccomp.GetDefaultProfile(spec)
	return spec, err
}

// copyIfPresent makes an empty copy of a file that does not exist.
func copyIfPresent(from, to string) error {
	data, err := os.ReadFile(from)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.WriteFile(to, data, 0o600)
}
