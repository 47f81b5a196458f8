package local

import (
	"errors"
	"fmt"
	"os"
	"path"
	"strings"

	"github.com/muster-hpc/muster/internal/provider"
	"github.com/muster-hpc/muster/internal/provider/local/cdi"
	"github.com/muster-hpc/muster/internal/provider/local/supervisor"
)

func (o Options) check() error {
	switch r := o.Range; {
	case o.Egress != EgressNAT && o.Egress != EgressNone:
		return fmt.Errorf("egress %q is unknown; use nat or none", o.Egress)
	case r.IsValid() && (!r.Addr().Is4() || !r.Addr().IsGlobalUnicast() || r.Bits() != rangeBits || r != r.Masked()):
		return fmt.Errorf("address range %s is not a unicast IPv4 /16 such as 10.200.0.0/16", r)
	case o.Rootfs == nil:
		return errors.New("the local provider has no source of images")
	case os.Geteuid() != 0:
		return errors.New("the local provider needs root, or a user with subordinate ids; `muster doctor` says what is missing")
	}
	_, runc := supervisor.LookPath("runc")
	_, nft := supervisor.LookPath("nft")
	_, gpus := cdi.Find(cdi.Dirs, o.GPUs)
	return errors.Join(runc, nft, gpus)
}

// checkName admits only what is plain text in a path, a cgroup's name and a file.
func checkName(field, name, punctuation string, limit int) error {
	valid := name != "" && len(name) <= limit
	for i, c := range name {
		alphanumeric := 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9'
		valid = valid && (alphanumeric || i > 0 && strings.ContainsRune(punctuation, c))
	}
	if !valid {
		return fmt.Errorf("%s %q is not valid: use 1 to %d letters, digits or %q, starting with a letter or digit",
			field, name, limit, punctuation)
	}
	return nil
}

func checkID(field, id string) error { return checkName(field, id, "-_.", 128) }

func checkNetwork(network provider.Network) error {
	if err := checkID("network id", network.ClusterID); err != nil {
		return err
	}
	if network.Size < 1 || network.Size > maxNetworkSize {
		return fmt.Errorf("network %s has size %d; use 1 to %d", network.ClusterID, network.Size, maxNetworkSize)
	}
	if len(network.Hosts) > network.Size {
		return fmt.Errorf("network %s has %d host names, more than its size of %d", network.ClusterID, len(network.Hosts), network.Size)
	}
	seen := map[string]string{}
	for _, host := range network.Hosts {
		if err := checkName("host name", host, "-_", 63); err != nil {
			return err
		}
		if twin, ok := seen[strings.ToLower(host)]; ok {
			return fmt.Errorf("host names %q and %q are the same to DNS, which ignores case; rename one", twin, host)
		}
		seen[strings.ToLower(host)] = host
	}
	return nil
}

func checkSpec(spec provider.Spec) error {
	if err := checkID("instance id", spec.ID); err != nil {
		return err
	}
	if len(spec.Command) == 0 {
		return fmt.Errorf("instance %s has no command", spec.ID)
	}
	if spec.Limits.CPUs < 0 || spec.Limits.MemoryMiB < 0 || spec.Placement.GPUs < 0 {
		return fmt.Errorf("instance %s has a negative limit; use 0 for none", spec.ID)
	}
	for _, mount := range spec.Mounts {
		if err := checkMount(mount); err != nil {
			return err
		}
	}
	return nil
}

func checkMount(mount provider.Mount) error {
	switch {
	case !path.IsAbs(mount.Path) || path.Clean(mount.Path) == "/":
		return fmt.Errorf("mount path %q must be an absolute path other than /", mount.Path)
	case mount.Pool != "":
		return checkID("pool name", mount.Pool)
	case mount.Host.Path == "":
		return checkID("volume name", mount.Volume)
	case !path.IsAbs(mount.Host.Path):
		return fmt.Errorf("the host's directory %q must be an absolute path", mount.Host.Path)
	}
	return nil
}
