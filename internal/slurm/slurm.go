// Package slurm is all that Muster knows of Slurm: which settings are allowed,
// how a cluster becomes configuration files, and the commands that drive and
// observe a controller.
package slurm

import (
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/protocol/link"
)

// Fixed by Slurm, or by Muster for every cluster.
const (
	ControllerPort = 6817
	// ControllerHost cannot be a node's name, as those end in a number.
	ControllerHost = "controller"
	// StateDir must outlive the controller's instance: it holds the job queue.
	StateDir = "/var/spool/slurmctld"
	// ResumeTimeout is how long a node may take to join, as on PCS.
	ResumeTimeout = 30 * time.Minute

	// ownStateDir has what Muster itself must remember beside Slurm's state.
	ownStateDir = StateDir + "/muster"

	configDir = "/etc/slurm"
	runDir    = "/run/slurm"
	keyPath   = configDir + "/slurm.key"
)

// KeyFile is the cluster's key, as every daemon expects to find it.
func KeyFile(key []byte) link.File { return link.File{Path: keyPath, Mode: 0o600, Content: key} }

// NodeDaemon is the slurmd of a compute node.
func NodeDaemon(node, controllerAddress, instanceID, instanceType string) link.Daemon {
	// A container reports the host's uptime. Without -b the controller would
	// take that for a node that has yet to boot.
	args := []string{"slurmd", "-D", "-b", "-N", node, "--conf-server", confServer(controllerAddress)}
	// slurmd has had these since 23.11, the oldest release that CheckNode accepts.
	args = append(args, "--instance-id", instanceID, "--instance-type", instanceType)
	return link.Daemon{Name: "slurmd", Args: args, Dirs: gpuStandIns()}
}

// LoginDaemon lets Slurm's commands run on a machine that is not a node.
func LoginDaemon(controllerAddress string) link.Daemon {
	return link.Daemon{Name: "sackd", Args: []string{"sackd", "-D", "--conf-server", confServer(controllerAddress)}, Dirs: []string{runDir + "/conf"}}
}

// Slurm's commands work on a machine once one of ClientDaemons has made ClientPaths.
var (
	ClientDaemons = []string{"slurmd", "sackd"}
	ClientPaths   = []string{runDir + "/conf/slurm.conf", runDir + "/sack.socket"}
)

// ClientDaemonEnv belongs in the environment of ClientDaemons, and is called on their machine. Jobs do not inherit it.
func ClientDaemonEnv() []string {
	// Without this they never look for the keyring again if there was none when they first started.
	env := []string{"SLURM_SACK_JWKS=" + keyringPath}
	for _, gpuDevice := range []string{"/dev/nvidiactl", "/dev/kfd", "/dev/dri"} {
		if _, err := os.Stat(gpuDevice); err == nil {
			return env // PMIx tells ranks where GPUs are, from what slurmstepd's hwloc finds
		}
	}
	// slurmd would spend a quarter of its start on loading X11, OpenCL and the like, three times over.
	return append(env, "HWLOC_PLUGINS_BLACKLIST=hwloc_gl,hwloc_opencl,hwloc_levelzero,hwloc_xml_libxml")
}

// StepCgroup is the cgroup, below the root, in which slurmd puts jobs. It asks
// systemd to make it unless it exists.
const StepCgroup = "system.slice/slurmstepd.scope"

// ControllerDaemonName is the name under which the controller's agent keeps slurmctld.
const ControllerDaemonName = "slurmctld"

var controllerDaemon = link.Daemon{Name: ControllerDaemonName, Args: []string{"slurmctld", "-D"}, Dirs: []string{"/run/slurmctld"}}

func confServer(address string) string {
	return net.JoinHostPort(address, strconv.Itoa(ControllerPort))
}

// Version is a major release of Slurm, such as 2411 for 24.11.
type Version int

// ParseVersion reads "24.11" or "24.11.5". It returns 0 for anything else.
func ParseVersion(s string) Version {
	parts := strings.Split(s, ".")
	if len(parts) < 2 || len(parts[0]) != 2 || len(parts[1]) != 2 {
		return 0
	}
	n, err := strconv.ParseUint(parts[0]+parts[1], 10, 16)
	if err != nil {
		return 0
	}
	return Version(n)
}

func (v Version) String() string { return fmt.Sprintf("%02d.%02d", v/100, v%100) }

// Host is what decides which settings can take effect.
type Host struct {
	// Version is the Slurm that really runs.
	Version Version
	// Cgroups is true where Slurm's cgroup plugins work, and CgroupsV1 if that is through CgroupV1Mirror.
	Cgroups   bool
	CgroupsV1 bool `json:",omitempty"`
	// OwnCores is true where a node has particular CPUs, to which its tasks can be bound.
	OwnCores bool `json:",omitempty"`
	// Accounting and REST are true for a cluster that has slurmdbd and slurmrestd.
	Accounting, REST bool
}
