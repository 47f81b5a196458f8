package local

import (
	"fmt"
	"os"
	"runtime"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/lib/idmap"
	"github.com/muster-hpc/muster/internal/provider"
	"github.com/muster-hpc/muster/internal/provider/local/supervisor"
)

const (
	// softOpenFiles is below the hard limit because some daemons close every
	// possible descriptor, one by one, when they fork.
	softOpenFiles = 131072
	cpuPeriod     = 100_000 // microseconds
	pingGroups    = "net.ipv4.ping_group_range"
)

// capabilities is all of them. They count only within the instance's user
// namespace, where boot scripts expect to be a real root.
const capabilities = `CAP_AUDIT_CONTROL CAP_AUDIT_READ CAP_AUDIT_WRITE CAP_BLOCK_SUSPEND CAP_BPF
	CAP_CHECKPOINT_RESTORE CAP_CHOWN CAP_DAC_OVERRIDE CAP_DAC_READ_SEARCH CAP_FOWNER CAP_FSETID
	CAP_IPC_LOCK CAP_IPC_OWNER CAP_KILL CAP_LEASE CAP_LINUX_IMMUTABLE CAP_MAC_ADMIN CAP_MAC_OVERRIDE
	CAP_MKNOD CAP_NET_ADMIN CAP_NET_BIND_SERVICE CAP_NET_BROADCAST CAP_NET_RAW CAP_PERFMON CAP_SETFCAP
	CAP_SETGID CAP_SETPCAP CAP_SETUID CAP_SYSLOG CAP_SYS_ADMIN CAP_SYS_BOOT CAP_SYS_CHROOT
	CAP_SYS_MODULE CAP_SYS_NICE CAP_SYS_PACCT CAP_SYS_PTRACE CAP_SYS_RAWIO CAP_SYS_RESOURCE
	CAP_SYS_TIME CAP_SYS_TTY_CONFIG CAP_WAKE_ALARM`

// deniedCalls reach parts of the kernel that have no namespace or a poor record.
// The list denies rather than allows because HPC codes need many rare calls.
const deniedCalls = `add_key keyctl request_key bpf userfaultfd
	io_uring_setup io_uring_enter io_uring_register kexec_load kexec_file_load
	init_module finit_module delete_module open_by_handle_at`

// containerSpec is an instance's OCI specification, without its bind mounts.
func containerSpec(spec provider.Spec, caps provider.Resources, cgroup string, host supervisor.Info) *specs.Spec {
	all := strings.Fields(capabilities)
	ids := idMappings(idmap.Shifted())
	return &specs.Spec{
		Version:  "1.0.2", // nothing newer is used, so older runtimes serve
		Hostname: spec.Hostname,
		Root:     &specs.Root{Path: supervisor.RootfsPath},
		// NoNewPrivileges stays off so that sudo works.
		Process: &specs.Process{
			Args:         spec.Command,
			Cwd:          "/",
			Env:          []string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME=/root"},
			Capabilities: &specs.LinuxCapabilities{Bounding: all, Effective: all, Permitted: all},
			Rlimits: []specs.POSIXRlimit{
				{Type: "RLIMIT_NOFILE", Soft: min(softOpenFiles, host.OpenFiles), Hard: host.OpenFiles},
				{Type: "RLIMIT_MEMLOCK", Soft: host.LockedBytes, Hard: host.LockedBytes},
			},
		},
		Mounts: systemMounts(caps.MemoryMiB, host),
		Linux: &specs.Linux{
			Namespaces: []specs.LinuxNamespace{
				{Type: specs.UserNamespace}, {Type: specs.PIDNamespace}, {Type: specs.NetworkNamespace},
				{Type: specs.IPCNamespace}, {Type: specs.UTSNamespace}, {Type: specs.MountNamespace},
				{Type: specs.CgroupNamespace},
			},
			UIDMappings: ids,
			GIDMappings: ids,
			CgroupsPath: cgroup,
			Resources:   resources(caps, host),
			Sysctl:      sysctls(),
			Seccomp:     seccomp(),
			MaskedPaths: []string{
				"/proc/acpi", "/proc/asound", "/proc/kcore", "/proc/keys", "/proc/latency_stats", "/proc/sched_debug",
				"/proc/scsi", "/proc/timer_list", "/sys/devices/virtual/powercap", "/sys/firmware",
			},
			// /proc/sys stays writable for scripts that tune the instance's own
			// namespaces. The host's settings there belong to the host's root.
			ReadonlyPaths: []string{"/proc/bus", "/proc/fs", "/proc/irq", "/proc/sysrq-trigger"},
		},
	}
}

// systemMounts gives each file system in memory the share of it that Linux distributions do.
func systemMounts(memoryMiB int, host supervisor.Info) []specs.Mount {
	mount := func(kind, path, options string) specs.Mount {
		return specs.Mount{Type: kind, Source: kind, Destination: path, Options: strings.Split(options, ",")}
	}
	share := func(percent int) string { return fmt.Sprintf(",size=%dk", memoryMiB<<10*percent/100) }
	mounts := []specs.Mount{
		mount("proc", "/proc", "nosuid,nodev,noexec"),
		mount("sysfs", "/sys", "nosuid,nodev,noexec,ro"),
		mount("tmpfs", "/dev", "nosuid,mode=755"+share(5)),
		mount("devpts", "/dev/pts", "nosuid,noexec,newinstance,ptmxmode=0666,mode=0620,gid=5"),
		mount("tmpfs", "/dev/shm", "nosuid,nodev,mode=1777"+share(50)),
		mount("mqueue", "/dev/mqueue", "nosuid,nodev,noexec"),
		mount("tmpfs", "/run", "nosuid,nodev,mode=755"+share(20)),
	}
	if host.Cgroups {
		// On a v2 host runc takes this type to mean cgroup2.
		mounts = append(mounts, mount("cgroup", "/sys/fs/cgroup", "nosuid,nodev,noexec,rw"))
	}
	return mounts
}

// bindMount sets no flags, so it keeps those that the supervisor gave its source.
func bindMount(source, path string) specs.Mount {
	return specs.Mount{Type: "bind", Source: source, Destination: path, Options: []string{"bind"}}
}

// bundle is a launch that is being put together.
type bundle struct {
	launch *supervisor.Launch
	config *specs.Spec
}

func (b *bundle) bind(source supervisor.Bind, path string) {
	source.Name = fmt.Sprintf("bind%d", len(b.launch.Binds))
	mount := bindMount(source.Name, path)
	if source.Recursive {
		mount.Options = []string{"rbind"}
	}
	b.launch.Binds, b.config.Mounts = append(b.launch.Binds, source), append(b.config.Mounts, mount)
}

func resources(limits provider.Resources, host supervisor.Info) *specs.LinuxResources {
	r := &specs.LinuxResources{
		// runc adds the standard devices.
		Devices: []specs.LinuxDeviceCgroup{{Allow: false, Access: "rwm"}},
		Pids:    &specs.LinuxPids{},
	}
	if limits.CPUs > 0 {
		r.CPU = &specs.LinuxCPU{Quota: new(int64(limits.CPUs) * cpuPeriod), Period: new(uint64(cpuPeriod))}
	}
	if limits.MemoryMiB > 0 {
		r.Memory = &specs.LinuxMemory{Limit: new(int64(limits.MemoryMiB) << 20)}
		if host.LimitsSwap {
			r.Memory.Swap = r.Memory.Limit // this counts memory and swap together
		} else if !host.Cgroups {
			r.Memory.Swappiness = new(uint64(0))
		}
	}
	return r
}

func sysctls() map[string]string {
	settings := map[string]string{pingGroups: fmt.Sprint("0 ", idmap.Available()-1)}
	if _, err := os.Stat("/proc/sys/net/ipv6"); err == nil {
		settings["net.ipv6.conf.default.disable_ipv6"] = "1" // lo exists already, and keeps ::1
	}
	return settings
}

func seccomp() *specs.LinuxSeccomp {
	// A program of an architecture that is not listed would be killed.
	architectures := map[string][]specs.Arch{
		"amd64": {specs.ArchX86_64, specs.ArchX86, specs.ArchX32},
		"arm64": {specs.ArchAARCH64, specs.ArchARM},
	}
	return &specs.LinuxSeccomp{
		DefaultAction: specs.ActAllow,
		Architectures: architectures[runtime.GOARCH],
		// Programs take ENOSYS for an older kernel, and fall back.
		Syscalls: []specs.LinuxSyscall{{Names: strings.Fields(deniedCalls), Action: specs.ActErrno, ErrnoRet: new(uint(unix.ENOSYS))}},
	}
}
