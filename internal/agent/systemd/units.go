package systemd

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/agent/wipe"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

const (
	agentUnit = "muster-agent.service"
	adminDir  = "etc/systemd/system"
	// controlDir outranks adminDir, so no image's or script's slurmd.service replaces Muster's.
	controlDir = "etc/systemd/system.control"
)

// masked is the units that would undo the provider's or the agent's work, wait
// for hardware, or only slow the boot.
const masked = `cloud-config.service cloud-final.service cloud-init.service cloud-init-local.service
	cloud-init-main.service cloud-init-network.service
	NetworkManager.service NetworkManager-wait-online.service networking.service systemd-networkd.service
	systemd-networkd.socket systemd-networkd-wait-online.service systemd-resolved.service systemd-timesyncd.service
	console-getty.service getty.target emergency.service emergency.target rescue.service
	systemd-ask-password-console.path systemd-ask-password-wall.path
	systemd-udevd.service systemd-udev-trigger.service systemd-modules-load.service systemd-remount-fs.service
	systemd-tmpfiles-setup-dev.service systemd-tmpfiles-setup-dev-early.service systemd-binfmt.service
	tmp.mount dev-hugepages.mount proc-sys-fs-binfmt_misc.automount sys-fs-fuse-connections.mount
	sys-kernel-config.mount sys-kernel-debug.mount sys-kernel-tracing.mount
	ldconfig.service systemd-firstboot.service systemd-hwdb-update.service systemd-journal-catalog-update.service
	systemd-sysusers.service systemd-update-done.service`

// maskedGenerators look for disks, terminals and clouds that a node does not have.
const maskedGenerators = `cloud-init-generator systemd-debug-generator systemd-getty-generator systemd-gpt-auto-generator
	systemd-hibernate-resume-generator systemd-run-generator systemd-ssh-generator systemd-system-update-generator systemd-tpm2-generator`

// disabled is the units that packages enable and a node does not want. A script may still start them.
const disabled = `munge.service sackd.service slurmctld.service slurmdbd.service slurmrestd.service
	ssh.service ssh.socket sshd.service sshd.socket
	apt-daily.timer apt-daily-upgrade.timer dnf-makecache.timer dpkg-db-backup.timer fstrim.timer`

// The agent has no dependencies, so it starts at once and runs until the very
// end of a shutdown. With Delegate, systemd leaves every controller enabled in
// system.slice, where Slurm has its own cgroup.
const agentTemplate = `[Unit]
Description=Muster's agent
DefaultDependencies=no
IgnoreOnIsolate=yes
RefuseManualStop=yes
SuccessAction=exit-force
FailureAction=exit-force

[Service]
ExecStart=%s
ExecStopPost=/bin/sh -c 'echo $$EXIT_STATUS >` + exitFile + `'
Environment=` + unitVariable + `=` + agentUnit + `
StandardOutput=file:` + console + `
StandardError=inherit
KillMode=process
IgnoreSIGPIPE=no
Delegate=yes
OOMPolicy=continue
TasksMax=infinity
LimitNOFILE=%s
LimitMEMLOCK=%s
`

const daemonTemplate = `[Unit]
Description=%[2]s, which Muster's agent runs; its log is %[3]s
DefaultDependencies=no
Conflicts=shutdown.target
Before=shutdown.target
StartLimitIntervalSec=0

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=%[1]s systemd start %[2]s
ExecStop=%[1]s systemd stop %[2]s
ExecReload=%[1]s systemd reload %[2]s

[Install]
WantedBy=multi-user.target
`

// Boot scripts are running by the time of this unit, so it must remove nothing. /home is the cluster's.
const tmpfilesDropIn = `[Service]
ExecStart=
ExecStart=systemd-tmpfiles --create --boot --exclude-prefix=/dev --exclude-prefix=/home
`

// By default the journal may take a tenth of what is the host's disk and memory.
const journalDropIn = "[Journal]\nSystemMaxUse=128M\nRuntimeMaxUse=16M\n"

// Without this systemd unmounts at shutdown what only the provider can mount. It is a whole unit,
// as after a reload systemd may forget the drop-ins of a mount that has no file.
const launchMountUnit = "[Unit]\nDefaultDependencies=no\n[Mount]\nWhat=none\n"

// setup is what systemd must be told about a node.
type setup struct {
	command []string
	// daemons are those that the agent keeps.
	daemons []string
	// mounts are the mount points that the instance was launched with.
	mounts                  []string
	openFiles, lockedMemory unix.Rlimit
}

// install makes the changes that last for the life of the disk.
func install(manager string, command []string, child int) error {
	s := setup{command: command, daemons: []string{"slurmd", "sshd"}}
	var err error
	if s.mounts, err = wipe.Mark(); err != nil {
		return err
	}
	// Go raises its own limit on open files. A child has the instance's.
	err = errors.Join(unix.Prlimit(child, unix.RLIMIT_NOFILE, nil, &s.openFiles), unix.Getrlimit(unix.RLIMIT_MEMLOCK, &s.lockedMemory))
	if err != nil {
		return err
	}
	return errors.Join(s.write("/"), replaceShutdown(manager, command))
}

func (s setup) write(root string) error {
	admin, control := filepath.Join(root, adminDir), filepath.Join(root, controlDir)
	command := strings.Join(s.command, " ")
	want := func(unit string) error {
		return replaceLink("../"+unit, filepath.Join(control, "multi-user.target.wants", unit))
	}
	// Without an id systemd takes this for a first boot, and enables every unit.
	id := make([]byte, 16)
	_, _ = rand.Read(id) // it never fails
	errs := []error{
		replaceFile(filepath.Join(root, "etc/machine-id"), fmt.Sprintf("%x\n", id), 0o444),
		replaceFile(filepath.Join(control, agentUnit), fmt.Sprintf(agentTemplate, command, limit(s.openFiles), limit(s.lockedMemory)), 0o644),
		want(agentUnit),
		replaceFile(filepath.Join(control, "systemd-tmpfiles-setup.service.d/muster.conf"), tmpfilesDropIn, 0o644),
		replaceFile(filepath.Join(root, "etc/systemd/journald.conf.d/00-muster.conf"), journalDropIn, 0o644),
	}
	for unit := range strings.FieldsSeq(masked) {
		errs = append(errs, replaceLink(os.DevNull, filepath.Join(admin, unit)))
	}
	for generator := range strings.FieldsSeq(maskedGenerators) {
		errs = append(errs, replaceLink(os.DevNull, filepath.Join(root, "etc/systemd/system-generators", generator)))
	}
	wants, _ := filepath.Glob(filepath.Join(admin, "*.target.wants")) // the pattern is sound
	for _, dir := range wants {
		for unit := range strings.FieldsSeq(disabled) {
			errs = append(errs, os.RemoveAll(filepath.Join(dir, unit)))
		}
	}
	for _, name := range s.daemons {
		unit := name + ".service"
		text := fmt.Sprintf(daemonTemplate, command, name, link.Daemon{Name: name}.LogPath())
		errs = append(errs, replaceFile(filepath.Join(control, unit), text, 0o644), want(unit))
	}
	errs = append(errs, replaceLink("sshd.service", filepath.Join(control, "ssh.service")))
	for _, path := range s.mounts {
		if unit := mountUnit(path); unmountedBySystemd(path) && len(unit) <= unix.NAME_MAX {
			errs = append(errs, replaceFile(filepath.Join(control, unit), launchMountUnit, 0o644))
		}
	}
	return errors.Join(errs...)
}

func unmountedBySystemd(path string) bool {
	top, _, _ := strings.Cut(strings.TrimPrefix(path, "/"), "/")
	return top != "" && top != "proc" && top != "sys" && top != "dev"
}

// mountUnit names the unit of a mount point, as `systemd-escape --path` does.
func mountUnit(path string) string {
	var name strings.Builder
	for i, c := range []byte(strings.Trim(path, "/")) {
		switch {
		case c == '/':
			name.WriteByte('-')
		case 'a' <= c && c <= 'z', 'A' <= c && c <= 'Z', '0' <= c && c <= '9', c == ':', c == '_', c == '.' && i > 0:
			name.WriteByte(c)
		default:
			fmt.Fprintf(&name, `\x%02x`, c)
		}
	}
	return name.String() + ".mount"
}

func limit(l unix.Rlimit) string {
	text := func(n uint64) string {
		if n == unix.RLIM_INFINITY {
			return "infinity"
		}
		return strconv.FormatUint(n, 10)
	}
	return text(l.Cur) + ":" + text(l.Max)
}

// replaceFile never writes through a link, such as one that masks a unit.
func replaceFile(path, content string, mode os.FileMode) error {
	if err := makeWay(path); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(content), mode)
}

func replaceLink(target, path string) error {
	if err := makeWay(path); err != nil {
		return err
	}
	return os.Symlink(target, path)
}

func makeWay(path string) error {
	return errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.RemoveAll(path))
}
