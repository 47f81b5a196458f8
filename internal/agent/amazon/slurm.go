package amazon

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/slurm"
)

// PCS's folders for a version of Slurm are these, followed by the version.
const (
	programsPrefix = "/opt/aws/pcs/scheduler/slurm-"
	pluginsPrefix  = "/etc/aws/pcs/scheduler/slurm-"
)

const (
	slurmCommands = `sacct sacctmgr salloc sattach sbatch sbcast scancel scontrol scrontab
		sdiag sinfo sprio squeue sreport srun sshare sstat strigger`
	slurmDaemons = `sackd slurmd slurmstepd`
)

// placeSlurm links each program and not their folder. Scripts put PCS's folder
// first in PATH, where all of /usr/bin would hide the user's own Python.
func (d disk) placeSlurm(boot link.Boot) error {
	dir, alias := d.versioned(programsPrefix, boot)
	errs := []error{os.MkdirAll(d.at(dir), 0o755), d.link(alias, filepath.Base(dir))}
	linkAll := func(names, from, to string) {
		for name := range strings.FieldsSeq(names) {
			errs = append(errs, d.link(to+"/"+name, from+"/"+name))
		}
	}
	if from := d.find("srun", "/usr/local/bin", "/usr/bin"); from != "" {
		linkAll(slurmCommands, from, dir+"/bin")
		linkAll("include", filepath.Dir(from), dir)
	}
	if from := d.find("slurmd", "/usr/local/sbin", "/usr/sbin"); from != "" {
		linkAll(slurmDaemons, from, dir+"/sbin")
	}
	return errors.Join(errs...)
}

// placePlugins joins PCS's folder to the names that the cluster's slurm.conf uses.
func (d disk) placePlugins(boot link.Boot) error {
	dir, alias := d.versioned(pluginsPrefix, boot)
	return errors.Join(
		os.MkdirAll(d.at(dir+"/plugstack.conf.d"), 0o755),
		d.link(alias, filepath.Base(dir)),
		d.link(slurm.PluginLink, dir),
		d.write(slurm.PlugStackPath, 0o644, "include "+dir+"/plugstack.conf.d/*.conf\n"),
	)
}

// versioned returns the folder of the version that the cluster asked for and
// that of the one which runs: first the real folder, then the one to link to it.
// They may be the same, or both be in the image.
func (d disk) versioned(prefix string, boot link.Boot) (dir, alias string) {
	asked, running := prefix+boot.SlurmVersion, prefix+boot.RunningSlurm
	if !d.has(asked) && d.has(running) {
		return running, asked
	}
	return asked, running
}
