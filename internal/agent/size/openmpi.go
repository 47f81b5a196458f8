package size

import (
	"errors"
	"io/fs"
	"os"
	"regexp"
)

// openMPISettings is where Debian's Open MPI has the defaults of mpirun.
const openMPISettings = "/etc/openmpi/prte-mca-params.conf"

// UnbindMPIRun has an mpirun on this instance bind no ranks, unless the image says otherwise. The node hook does that
// for one in a job's script where it is needed, but does not reach one that a user starts on a login node, after salloc.
func UnbindMPIRun() error {
	const setting = "hwloc_default_binding_policy"
	old, err := os.ReadFile(openMPISettings)
	if errors.Is(err, fs.ErrNotExist) || regexp.MustCompile(`(?m)^\s*`+setting).Match(old) {
		return nil
	}
	if err != nil {
		return err
	}
	return os.WriteFile(openMPISettings, append(old, "\n"+setting+" = none\n"...), 0o644)
}
