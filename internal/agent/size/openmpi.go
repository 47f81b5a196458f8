package size

import (
	"errors"
	"io/fs"
	"os"
	"regexp"
)

// openMPISettings is where Debian's Open MPI has the defaults of mpirun.
const openMPISettings = "/etc/openmpi/prte-mca-params.conf"

// TuneMPIRun sets how an mpirun on this instance binds ranks, unless the image does. The node hook does more
// for one in a job's script, but does not reach one that a user starts on a login node, after salloc.
func TuneMPIRun(nodesHaveOwnCores bool) error {
	const setting = "hwloc_default_binding_policy"
	old, err := os.ReadFile(openMPISettings)
	if errors.Is(err, fs.ErrNotExist) || regexp.MustCompile(`(?m)^\s*`+setting).Match(old) {
		return nil
	}
	if err != nil {
		return err
	}
	policy := "none" // Every node would bind its first rank to the host's first core.
	if nodesHaveOwnCores {
		policy = ":overload-allowed" // mpirun would refuse to run on a node that is wider than the host.
	}
	return os.WriteFile(openMPISettings, append(old, "\n"+setting+" = "+policy+"\n"...), 0o644)
}
