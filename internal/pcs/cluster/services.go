package cluster

import "github.com/muster-hpc/muster/internal/slurm"

// Endpoint is one of the daemons on a cluster's controller, by PCS's name for it.
type Endpoint struct {
	Type string
	Port int
}

// Endpoints returns the daemons that listen at the controller's address.
func (c *Cluster) Endpoints() []Endpoint {
	if c.Applied == nil {
		return nil
	}
	all := []Endpoint{{"SLURMCTLD", slurm.ControllerPort}}
	if c.Applied.Accounting == ModeStandard {
		all = append(all, Endpoint{"SLURMDBD", slurm.AccountingPort})
	}
	if c.Applied.REST == ModeStandard {
		all = append(all, Endpoint{"SLURMRESTD", slurm.RESTPort})
	}
	return all
}

// withServices adds to a host the daemons that the spec asks for, on which some settings depend.
func (s Spec) withServices(host slurm.Host) slurm.Host {
	host.Accounting, host.REST = s.Accounting == ModeStandard, s.REST == ModeStandard
	return host
}

func (c *Cluster) serviceNotices() (n notes) {
	spec, asked := c.Spec, slurm.ParseVersion(c.Spec.Version)
	n.when(spec.Accounting == ModeStandard && asked < 2411, "AWS would refuse accounting before Slurm 24.11.")
	n.when(spec.REST == ModeStandard && asked < 2505, "AWS would refuse slurmRest.mode STANDARD before Slurm 25.05.")
	n.when(spec.Accounting != ModeStandard && spec.PurgeDays != -1,
		"accounting.defaultPurgeTimeInDays has no effect while accounting.mode is NONE.")
	if c.Rotation != nil && c.Rotation.Problem != "" {
		n.when(true, "The rotation of Slurm's key is held up, and is tried again each minute: %s.", c.Rotation.Problem)
	}
	return n
}
