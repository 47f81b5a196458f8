package cluster

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/aws/ec2"
	"github.com/muster-hpc/muster/internal/protocol/userdata"
	"github.com/muster-hpc/muster/internal/slurm"
)

// Notice tells of something that Muster accepts but does not enforce, or that
// works here but would fail on AWS.
type Notice struct {
	Resource *Resource
	Message  string
}

// Notices returns those of a cluster, its groups and its queues. They are worked out afresh
// and never stored, because they depend on the hosts and on the date as well as on the resources.
func (s *Service) Notices(f Family, now time.Time) []Notice {
	c, host := f.Cluster, s.HostOf(f.Cluster)
	host.Slurm = c.Spec.withServices(host.Slurm)
	var all []Notice
	add := func(r *Resource, messages ...notes) {
		for _, message := range slices.Concat(append(messages, r.extensionNotices())...) {
			all = append(all, Notice{r, message})
		}
	}
	add(&c.Resource, c.notices(host, now), host.operatorNotices(c), c.providerTagNotices(c.Provider))
	for _, g := range f.Groups {
		groupHost := s.HostOfGroup(c, g)
		groupHost.Slurm = host.Slurm // the controller decides which settings take effect
		asked := slurm.ParseVersion(c.Spec.Version)
		add(&g.Resource, g.capacityNotices(now), g.notices(groupHost, asked), g.providerTagNotices(f.ProviderOfGroup(g)))
	}
	defaultQueue := slurm.DefaultQueue(f.SlurmConfig(host.Slurm, nil).Queues)
	for _, q := range f.Queues {
		add(&q.Resource, q.notices(host, defaultQueue))
	}
	return all
}

type notes []string

func (n *notes) when(condition bool, format string, args ...any) {
	if condition {
		*n = append(*n, fmt.Sprintf(format, args...))
	}
}

func (n *notes) ofSettings(settings slurm.Settings, level slurm.Level, host Host) {
	_, messages := settings.Effective(level, host.Slurm)
	*n = append(*n, messages...)
}

// endOfLife is the last day on which PCS creates clusters of a version. The
// versions that are not here had ended already.
var endOfLife = map[string]string{"25.05": "2026-11-30", "25.11": "2027-05-31", "26.05": "2027-11-30"}

func (c *Cluster) notices(host Host, now time.Time) (n notes) {
	spec, asked := c.Spec, slurm.ParseVersion(c.Spec.Version)
	n.when(asked != host.Slurm.Version, "Slurm %s runs here, in place of the requested %s.", host.Slurm.Version, asked)
	n.when(endOfLife[spec.Version] < now.Format(time.DateOnly),
		"AWS would refuse scheduler.version %s, which is past its end of life there.", asked)
	lack := cmp.Or(host.WhyNoCgroups, "Nodes cannot make cgroups on this host")
	n.when(!host.Uncapped && !host.Slurm.Cgroups,
		"%s, so Slurm cannot enforce a job's --mem or cap its processes. Each node's own cap holds.", lack)
	n.when(host.Uncapped,
		"Muster runs rootless, so nodes are not capped, and Slurm cannot enforce a job's --mem or cap its processes.")
	n.when(len(c.Networking.SubnetIDs) > 1, "AWS would refuse more than one subnet in networking.subnetIds.")
	n.when(len(c.Networking.SecurityGroupIDs) > 0,
		"networking.securityGroupIds has no effect: every cluster has a private network of its own.")
	n.when(c.Networking.Type == "IPV6", "networking.networkType IPV6 has no effect: the cluster's network is IPv4.")
	n = append(n, c.serviceNotices()...)
	n.when(asked < 2511 && strings.Contains(strings.ToLower(spec.Settings.Get("SelectTypeParameters")), "cr_socket"),
		"AWS would refuse CR_Socket before Slurm 25.11.")
	n.ofSettings(spec.Settings, slurm.ClusterLevel, host)
	n.ofSettings(spec.Cgroup, slurm.CgroupLevel, host)
	n.ofSettings(spec.Slurmdbd, slurm.SlurmdbdLevel, host)
	for _, notice := range c.SlurmNotices {
		n.when(now.Sub(notice.At) < slurm.NoticeLifetime, "%s", notice.Text)
	}
	return n
}

func (g *Group) notices(host Host, asked slurm.Version) (n notes) {
	spec, shape := g.Spec, g.Shape
	n.when(shape.Architecture != host.Architecture,
		"%s is %s, but its nodes run on this host's %s.", g.InstanceTypes[0], shape.Architecture, host.Architecture)
	n.when(shape.GPUs > host.GPUs && host.GPUs > 0,
		"No node can launch: %s has %d GPUs, and host.gpus lists %d.", g.InstanceTypes[0], shape.GPUs, host.GPUs)
	n.when(shape.GPUs > 0 && host.GPUs == 0, "Slurm schedules the GPUs of %s, but its nodes are given no GPU device.", g.InstanceTypes[0])
	n.when(spec.IdleSeconds > 0 && asked < 2511, "AWS would refuse a group's own scaleDownIdleTimeInSeconds before Slurm 25.11.")
	n.when(spec.Settings.Get("Sockets") != "" && asked < 2511, "AWS would refuse the setting Sockets before Slurm 25.11.")
	n.when(spec.Scaling.Min > 0 && spec.Scaling.Min < spec.Scaling.Max && asked < 2405,
		"AWS would refuse a group that is both static and dynamic before Slurm 24.05.")
	n.ofSettings(spec.Settings, slurm.GroupLevel, host)
	for _, record := range spec.Gres {
		n.ofSettings(record.Settings(), slurm.GresLevel, host)
	}

	launch := spec.Launch
	sample, isSample := ec2.SampleImageOf(launch.ImageID())
	n.when(isSample, "Its nodes run the stock image, which is Debian, in place of %s.", sample.Family)
	n.when(!isSample && launch.Image != launch.ImageID(), "%s was adopted, so its nodes run the stock image.", launch.ImageID())
	n = append(n, launch.ProfileProblems...)
	n = append(n, g.diskNotices(host)...)
	if host.RoleNotices != nil {
		n = append(n, host.RoleNotices(g)...)
	}
	unused := slices.DeleteFunc(launch.TemplateData.Fields(), func(name string) bool {
		return slices.Contains([]string{"BlockDeviceMappings", "ImageId", "KeyName", "TagSpecifications", "UserData"}, name)
	})
	n.when(len(unused) > 0, "These fields of the launch template have no effect on nodes: %s.", strings.Join(unused, ", "))
	n.when(len(launch.SecurityGroups()) == 0, "AWS would refuse a launch template that has no security group; give it SecurityGroupIds.")
	n.when(len(launch.SecurityGroupIDs) > 0, "SecurityGroupIds has no effect: every cluster has a private network of its own.")
	n = append(n, userdata.Review(launch.UserData())...)
	for _, message := range g.Boots.Notices {
		n.when(!slices.Contains(n, message), "%s", message)
	}
	return n
}

func (q *Queue) notices(host Host, defaultQueue string) (n notes) {
	n.when(len(q.Spec.GroupIDs) == 0, "The queue has no compute node group, so it can run no job.")
	n.when(q.Status.Usable() && q.Spec.Settings.IsYes("Default") && q.Name != defaultQueue,
		"The queue setting Default has no effect: the newer queue %s is the default.", defaultQueue)
	n.ofSettings(q.Spec.Settings, slurm.QueueLevel, host)
	return n
}
