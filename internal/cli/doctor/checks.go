package doctor

import (
	"context"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/lib/cgroup"
	"github.com/muster-hpc/muster/internal/lib/idmap"
	"github.com/muster-hpc/muster/internal/lib/rootless"
	"github.com/muster-hpc/muster/internal/provider/image"
)

const (
	// buildBytes is the stock image twice over (packed and unpacked), and a margin.
	buildBytes = 3 * humanize.GByte
	// lowBytes is little room for what nodes and jobs write.
	lowBytes = 1 * humanize.GByte

	controllersPath = "/sys/fs/cgroup/cgroup.controllers"
	arpLimitPath    = "/proc/sys/net/ipv4/neigh/default/gc_thresh3"
	// fewARPEntries is what a job on 64 nodes can need.
	fewARPEntries = 64 * 64
)

func (e exam) runc(ctx context.Context) Check {
	return e.program(ctx, "runc", failed("not installed; it runs every node", "apt-get install runc"))
}

func (e exam) nft(ctx context.Context) Check {
	return e.program(ctx, "nft", failed("not installed; it keeps clusters apart from each other and the host", "apt-get install nftables"))
}

func (e exam) mmdebstrap(ctx context.Context) Check {
	c := e.program(ctx, "mmdebstrap", warning("not installed; the stock image is built on the container image "+image.DefaultBase+" instead",
		"nothing, if this host can pull that; else install mmdebstrap, or name another Debian 13 image in MUSTER_BASE_IMAGE"))
	if c.Status == OK {
		c.Detail += "; no keyring needed (Debian's archive key " + image.ArchiveKeyFingerprint[32:] + " is built in)"
	}
	return c
}

// program returns missing if the program is absent, and as bad a status if it does not run.
func (e exam) program(ctx context.Context, name string, missing Check) Check {
	path, err := e.host.findProgram(name)
	if err != nil {
		return missing
	}
	if e.quick {
		return ok("%s", path)
	}
	out, err := e.host.output(ctx, name, "--version")
	if err != nil {
		return Check{
			Status: missing.Status,
			Detail: fmt.Sprintf("%s does not run: %v", path, err),
			Fix:    strings.Replace(missing.Fix, "install", "install --reinstall", 1),
		}
	}
	version, _, _ := strings.Cut(out, "\n")
	return ok("%s", version)
}

func (e exam) userNamespaces(ctx context.Context) Check {
	if !e.host.isRoot() {
		return needsRoot()
	}
	err := e.host.tryUserNamespace(ctx)
	switch {
	case e.host.isRootless() && err != nil:
		return failed(fmt.Sprintf("cannot make one: %v", err), rootless.NamespaceFix)
	case e.host.isRootless():
		return ok("a node's ids map to %d of your subordinate ones", idmap.Available())
	case err != nil:
		return failed(fmt.Sprintf("cannot make one: %v", err),
			"sysctl -w user.max_user_namespaces=65536; if this is an unprivileged container, use its host or a virtual machine")
	}
	return ok("a node's ids map to the host's from %d", idmap.HostBase)
}

func (e exam) overlay(ctx context.Context) Check {
	const move = "set MUSTER_HOME to a directory on ext4, XFS or Btrfs"
	if !e.host.isRoot() {
		return needsRoot()
	}
	fs, err := e.host.fileSystem(e.state)
	if err != nil {
		return failed(err.Error(), move)
	}
	if kind := unfitForUpper(fs.magic); kind != "" {
		return failed(fmt.Sprintf("%s is on %s, which cannot hold a node's writable layer", e.state, kind), move)
	}
	if e.quick {
		return ok("%s is on a local file system", e.state)
	}
	if err := e.host.tryOverlay(ctx, e.state); err != nil {
		return failed(fmt.Sprintf("cannot mount an overlay at %s: %v", e.state, err), "use Linux 5.10 or later, modprobe overlay, or "+move)
	}
	return ok("%s can hold nodes' writable layers", e.state)
}

// unfitForUpper names a file system that cannot be an overlay's upper layer.
func unfitForUpper(magic int64) string {
	switch magic {
	case unix.OVERLAYFS_SUPER_MAGIC:
		return "overlayfs"
	case unix.NFS_SUPER_MAGIC:
		return "NFS"
	case unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC:
		return "SMB"
	case unix.V9FS_MAGIC:
		return "9p"
	case unix.ECRYPTFS_SUPER_MAGIC:
		return "eCryptfs"
	}
	return ""
}

func (e exam) links(ctx context.Context) Check {
	if !e.host.isRoot() {
		return needsRoot()
	}
	if err := e.host.tryLinks(ctx); err != nil {
		return failed(err.Error(), "modprobe -a veth bridge; after a kernel upgrade, reboot first")
	}
	return ok("private networks can be made")
}

func (e exam) cgroups(context.Context) Check {
	const bootV2 = "boot with systemd.unified_cgroup_hierarchy=1"
	if e.host.isRootless() {
		return rootlessCgroups()
	}
	if fs, err := e.host.fileSystem("/sys/fs/cgroup"); err == nil && fs.magic == unix.CGROUP2_SUPER_MAGIC {
		available, _ := e.host.readFile(controllersPath)
		if missing := missingWords(available, "cpu", "cpuset", "memory"); missing != "" {
			return warning("version 2 without the controllers "+missing+", so their limits do not hold",
				"boot with cgroup_enable=memory cgroup_enable=cpuset; in a container, have them delegated")
		}
		return ok("version 2")
	}
	if fs, err := e.host.fileSystem("/sys/fs/cgroup/memory"); err == nil && fs.magic == unix.CGROUP_SUPER_MAGIC {
		for _, name := range cgroup.V1Controllers {
			if fs, err := e.host.fileSystem("/sys/fs/cgroup/" + name); err != nil || fs.magic != unix.CGROUP_SUPER_MAGIC {
				return warning("version 1 without the controller "+name+", so Slurm cannot enforce --mem or cap a job's processes", bootV2)
			}
		}
		return ok("version 1")
	}
	return failed("no cgroup with a memory controller is mounted at /sys/fs/cgroup", bootV2)
}

func missingWords(text string, words ...string) string {
	var missing []string
	for _, word := range words {
		if !strings.Contains(" "+strings.TrimSpace(text)+" ", " "+word+" ") {
			missing = append(missing, word)
		}
	}
	return strings.Join(missing, ", ")
}

func (e exam) disk(context.Context) Check {
	const moveState, moveCache = "free some space, or move MUSTER_HOME", "free some space, or move MUSTER_CACHE"
	state, err := e.host.fileSystem(e.state)
	if err != nil {
		return failed(err.Error(), "set MUSTER_HOME to a directory")
	}
	cache, err := e.host.fileSystem(e.cache)
	if err != nil {
		return failed(err.Error(), "set MUSTER_CACHE to a directory")
	}
	stateFree, cacheFree := humanize.Bytes(state.freeBytes), humanize.Bytes(cache.freeBytes)
	switch {
	case cache.freeBytes < buildBytes && !e.host.stockCached(e.cache):
		return failed(fmt.Sprintf("%s free at %s; building the stock image needs %s", cacheFree, e.cache, humanize.Bytes(buildBytes)), moveCache)
	case state.freeBytes < lowBytes:
		return warning(fmt.Sprintf("only %s free at %s, where nodes and jobs write", stateFree, e.state), moveState)
	}
	return ok("%s free for state, %s for images", stateFree, cacheFree)
}

func (e exam) staticBinary(context.Context) Check {
	const rebuild = "build it with CGO_ENABLED=0, as `make build` does"
	static, err := e.host.isStatic()
	switch {
	case err != nil:
		return warning(fmt.Sprintf("cannot read Muster's own binary: %v", err), rebuild)
	case !static:
		return warning("this binary needs the host's C library, and nodes whose image lacks it will not boot", rebuild)
	}
	return ok("runs in any image")
}

// arpTable checks the one table in which every node keeps an entry for each peer.
func (e exam) arpTable(context.Context) Check {
	const raise = "sysctl -w net.ipv4.neigh.default.gc_thresh2=32768 net.ipv4.neigh.default.gc_thresh3=65536; keep both in /etc/sysctl.d"
	text, _ := e.host.readFile(arpLimitPath)
	entries, err := strconv.ParseUint(strings.TrimSpace(text), 10, 32)
	if err != nil {
		return warning("not checked, because only the host's own network namespace shows its limit", "run `muster doctor` on the host")
	}
	detail := fmt.Sprintf("%d entries, enough for about %d nodes that all talk to each other", entries, int(math.Sqrt(float64(entries))))
	if entries < fewARPEntries {
		return warning(detail+"; more will lose packets", raise)
	}
	return ok("%s", detail)
}
