package image

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/slurm"
)

const (
	// oldestSlurm is the first that has auth/slurm.
	oldestSlurm slurm.Version = 2311
	// controllerSlurm is the default image's. A controller talks to no slurmd newer than itself.
	controllerSlurm slurm.Version = 2411
)

// facts is what inspect.sh found in an image.
type facts struct {
	has                                map[string]bool
	defaultUID, uidOwner, wheelMembers string
	slurms                             []installation
}

// installation is one copy of Slurm.
type installation struct {
	slurmd, commands, config string
	// version is empty unless `slurmd -V`, which printed output, gave one.
	version, output           string
	plugins, missingLibraries []string
}

func (i installation) release() slurm.Version { return slurm.ParseVersion(i.version) }

func (i installation) fits() bool {
	return i.release() >= oldestSlurm && i.release() <= controllerSlurm
}

func parseFacts(output string) facts {
	f := facts{has: map[string]bool{}}
	last := &installation{}
	for line := range strings.Lines(output) {
		switch name, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " "); name {
		case "has":
			f.has[value] = true
		case "default-uid":
			f.defaultUID = cmp.Or(f.defaultUID, value)
		case "uid-owner":
			f.uidOwner = value
		case "wheel-members":
			f.wheelMembers = value
		case "slurmd":
			f.slurms = append(f.slurms, installation{slurmd: value})
			last = &f.slurms[len(f.slurms)-1]
		case "version":
			last.output = value
			last.version, _ = parseSlurmVersion(value) // judge reports the lack of one
		case "commands":
			last.commands = value
		case "config":
			last.config = cmp.Or(last.config, value)
		case "plugin":
			last.plugins = append(last.plugins, value)
		case "missing-library":
			last.missingLibraries = append(last.missingLibraries, value)
		}
	}
	return f
}

// verdict is what an image lacks, each with its fix.
type verdict struct {
	refusals []string // what a node cannot do without
	notices  []string // what only loses a feature
}

func (v *verdict) refuse(format string, args ...any) {
	v.refusals = append(v.refusals, fmt.Sprintf(format, args...))
}

func (v *verdict) notice(format string, args ...any) {
	v.notices = append(v.notices, fmt.Sprintf(format, args...))
}

// judge also returns the Slurm that nodes are to run: the newest that fits the controller.
func (f facts) judge(bootSystemd bool) (chosen installation, v verdict) {
	if len(f.slurms) == 0 {
		v.refuse("There is no slurmd in the image's PATH, /opt/slurm or /opt/aws/pcs/scheduler. Install Slurm %s, or add its folder to PATH.", controllerSlurm)
	} else {
		chosen = f.slurms[0]
		for _, other := range f.slurms {
			if other.fits() && (!chosen.fits() || other.release() > chosen.release()) {
				chosen = other
			}
		}
		v.judgeSlurm(chosen)
		if len(f.slurms) > 1 && chosen.fits() {
			v.notice("The image has %d copies of Slurm. Nodes run %.200q.", len(f.slurms), chosen.slurmd)
		}
	}

	if !f.has["/bin/bash"] {
		v.refuse("There is no /bin/bash, which sessions and boot scripts need. Install bash.")
	}
	if f.defaultUID != "" && f.defaultUID != "1000" {
		v.refuse("ec2-user has uid %.20q, and on the shared /home it has 1000. Give it that uid, or remove the user.", f.defaultUID)
	}
	switch boots := bootSystemd || f.has["marker"]; {
	case boots && (!f.has["systemd"] || !f.has["sleep"]):
		v.refuse("To boot systemd it needs /usr/lib/systemd/systemd and sleep. Install systemd and coreutils, or leave out --systemd.")
	case !boots && f.has["systemd"]:
		v.notice("Its systemd is not booted, so systemctl fails on its nodes. If scripts need it, import with --systemd.")
	}

	if f.uidOwner != "" {
		v.notice("The user %.50q has uid 1000 and so is the same user as ec2-user. Remove it to keep them apart.", f.uidOwner)
	}
	if f.wheelMembers != "" {
		v.notice("The group wheel has the members %.200q, whose jobs can become root. Empty it to prevent that.", f.wheelMembers)
	}
	for _, lack := range []struct{ program, text string }{
		{"sshd", "There is no sshd, so key pairs have no effect. Install openssh-server."},
		{"sudo", "There is no sudo. Install it, or use `muster exec --user root`."},
		{"aws", "There is no AWS CLI, which many boot scripts call. Install awscli."},
	} {
		if !f.has[lack.program] {
			v.notice("%s", lack.text)
		}
	}
	return chosen, v
}

func (v *verdict) judgeSlurm(i installation) {
	switch {
	case i.version == "":
		v.refuse("%.200q -V printed %.200q and no version. Install what it lacks.", i.slurmd, i.output)
	case i.release() < oldestSlurm:
		v.refuse("Slurm %s is older than %s, the first with auth/slurm. Install Slurm %s.", i.version, oldestSlurm, controllerSlurm)
		return
	case i.release() > controllerSlurm:
		v.refuse("Slurm %s is newer than the controller's %s, which cannot talk to it. Install Slurm %[2]s.", i.version, controllerSlurm)
	case i.release() < controllerSlurm:
		v.notice("Slurm %s is older than the controller's %s, and slurmd stops at a custom setting that it does not know. Slurm %[2]s is the safe choice.", i.version, controllerSlurm)
	}
	if !slices.Contains(i.plugins, "auth_slurm") {
		v.refuse("Slurm has no auth_slurm.so. Install the package that has it, or build Slurm with libjwt.")
	}
	if len(i.missingLibraries) > 0 {
		v.refuse("auth_slurm.so needs %.200q. Install that.", strings.Join(i.missingLibraries, ", "))
	}
	if !slices.Contains(i.plugins, "cgroup_v2") {
		v.notice("Slurm has no cgroup_v2.so, so its nodes cannot join on a host with cgroup v2. Build Slurm with the dbus and bpf headers.")
	}
	if !slices.Contains(i.plugins, "mpi_pmix") {
		v.notice("Slurm has no PMIx plugin, so srun needs --mpi=none or --mpi=pmi2 on these nodes. Build Slurm with PMIx.")
	}
	if i.commands == "" {
		v.notice("There is no srun beside slurmd, so batch scripts cannot start steps. Install Slurm's client commands.")
	}
}
