package cluster

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/slurm"
)

func TestEachChangeDrawsItsNotice(t *testing.T) {
	type world struct {
		c    *Cluster
		g    *Group
		q    *Queue
		f    *Family
		host Host
		now  time.Time
	}
	l := newLab(t)
	noticesAfter := func(edit func(*world)) (lines []string) {
		f := l.family()
		w := world{f.Cluster, f.Groups[0], f.Queues[0], &f, testHost, time.Date(2027, 5, 31, 23, 0, 0, 0, time.UTC)}
		edit(&w)
		for _, notice := range NewService(Options{Hosts: []Host{w.host}}).Notices(f, w.now) {
			lines = append(lines, notice.Resource.Name+": "+notice.Message)
		}
		return lines
	}
	usual := noticesAfter(func(*world) {})
	one := func(name, value string) slurm.Settings { return slurm.Settings{{Name: name, Value: value}} }

	for want, edit := range map[string]func(*world){
		"lab: Slurm 24.11 runs here, in place of the requested 25.11": func(w *world) { w.host.Slurm.Version = 2411 },
		"lab: AWS would refuse scheduler.version 25.11":               func(w *world) { w.now = w.now.Add(time.Hour) },
		"lab: Nodes cannot make cgroups":                              func(w *world) { w.host.Slurm.Cgroups = false },
		"lab: A Pod cannot, so Slurm":                                 func(w *world) { w.host.Slurm.Cgroups, w.host.WhyNoCgroups = false, "A Pod cannot" },
		"lab: AWS would refuse more than one subnet":                  func(w *world) { w.c.Networking.SubnetIDs = []string{"a", "b"} },
		"lab: networking.securityGroupIds has no effect":              func(w *world) { w.c.Networking.SecurityGroupIDs = []string{"a"} },
		"lab: networking.networkType IPV6 has no effect":              func(w *world) { w.c.Networking.Type = "IPV6" },
		"lab: AWS would refuse accounting before":                     func(w *world) { w.c.Spec.Version, w.c.Spec.Accounting = "24.05", ModeStandard },
		"lab: accounting.defaultPurgeTimeInDays has no effect":        func(w *world) { w.c.Spec.PurgeDays = 7 },
		"lab: AWS would refuse slurmRest.mode STANDARD":               func(w *world) { w.c.Spec.Version, w.c.Spec.REST = "24.11", ModeStandard },
		"lab: The rotation of Slurm's key is held up":                 func(w *world) { w.c.Rotation = &Rotation{Problem: "compute-1 is away"} },
		"lab: The cluster setting TrackWCKey has no effect":           func(w *world) { w.c.Spec.Settings = one("trackwckey", "yes") },
		"lab: The cgroup setting ConstrainCores has no effect":        func(w *world) { w.c.Spec.Cgroup = one("ConstrainCores", "yes") },
		"lab: The slurmdbd setting CommitDelay has no effect":         func(w *world) { w.c.Spec.Slurmdbd = one("CommitDelay", "1") },

		"compute: c7a.large is x86_64, but its nodes run on this host's arm64": func(w *world) { w.host.Architecture = "arm64" },
		"compute: Slurm schedules the GPUs":                                    func(w *world) { w.g.Shape.GPUs = 1 },
		"compute: purchaseOption CAPACITY_BLOCK reserves nothing":              func(w *world) { w.g.Spec.PurchaseOption = "CAPACITY_BLOCK" },
		"compute: spotOptions.allocationStrategy has no":                       func(w *world) { w.g.Spec.SpotStrategy = "lowest-price" },
		"compute: AWS would refuse a group's own scaleDown":                    func(w *world) { w.c.Spec.Version, w.g.Spec.IdleSeconds = "25.05", 5 },
		"compute: AWS would refuse the setting Sockets":                        func(w *world) { w.c.Spec.Version, w.g.Spec.Settings = "25.05", one("Sockets", "2") },
		"compute: AWS would refuse a group that is both":                       func(w *world) { w.c.Spec.Version, w.g.Spec.Scaling.Min = "23.11", 1 },
		"compute: The GRES setting File has no effect":                         func(w *world) { w.g.Spec.Gres = []slurm.GresRecord{{"File": "/dev/a"}} },
		"compute: ami-1 was adopted":                                           func(w *world) { w.g.Spec.Launch.AMI = "ami-1" },
		"compute: The tag muster:colour has no effect":                         func(w *world) { w.g.Tags = map[string]string{"muster:colour": "red"} },

		"batch: The queue has no compute node group": func(w *world) { w.q.Spec.GroupIDs = nil },
		"batch: The queue setting QOS has no effect": func(w *world) { w.q.Spec.Settings = one("QOS", "high") },
		"batch: The queue setting Default has no effect: the newer queue later": func(w *world) {
			w.q.Spec.Settings = one("Default", "YES")
			w.f.Queues = append(w.f.Queues, &Queue{Resource{Name: "later"}, Intent[QueueSpec]{w.q.Spec, &w.q.Spec}})
		},
	} {
		wanted := func(line string) bool { return strings.HasPrefix(line, want) }
		if got := noticesAfter(edit); !slices.ContainsFunc(got, wanted) || slices.ContainsFunc(usual, wanted) {
			t.Errorf("want %q after the change alone\nbefore: %q\nafter: %q", want, usual, got)
		}
	}
}
