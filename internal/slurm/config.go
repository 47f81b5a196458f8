package slurm

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/protocol/nodepath"
)

// Config is everything that Slurm is told about a cluster. Its settings must
// have passed their checks. A controller keeps the last as JSON, so members are only added.
type Config struct {
	Host              Host
	Name              string
	ControllerAddress string
	MaxJobs           int
	IdleSeconds       int
	Settings          Settings
	Cgroup            Settings
	Groups            []Group
	Queues            []Queue

	// These two count only with Host.Accounting. With no PurgeDays, records are kept for ever.
	Slurmdbd  Settings
	PurgeDays int
	// TokenKey signs the REST API's tokens. It counts only with Host.REST.
	TokenKey []byte `json:"-"`

	// These are added by the Controller, which has them from the running Slurm.
	changes runTimeChanges
	retired retired
}

const fileHeading = "# Written by Muster. Change it through the PCS API.\n"

// Shape is what each node of a group has. It is stored with the group, so its JSON names are a stored format.
type Shape struct {
	VCPUs int `json:"vcpus"`
	// Cores is the number of CPUs that Slurm sees, as SMT is always off on PCS.
	Cores        int    `json:"cores"`
	MemoryMiB    int    `json:"memoryMiB"`
	GPUs         int    `json:"gpus,omitempty"`
	GPUModel     string `json:"gpuModel,omitempty"`
	Architecture string `json:"architecture"`
}

// Group is a set of like nodes.
type Group struct {
	Name string
	// Nodes is how many Slurm knows of. The first Static are never scaled down.
	Nodes, Static int
	// IdleSeconds replaces the cluster's unless it is zero.
	IdleSeconds int

	Shape

	Settings Settings
	Gres     []GresRecord
}

// Queue is a partition over all the nodes of some groups.
type Queue struct {
	Name     string
	Groups   []string
	Settings Settings
}

// usableMemoryPercent leaves the rest of a node's cap to slurmd and the agent.
const usableMemoryPercent = 95

func (g Group) nodes() string { return nodeRange(g.Name, g.Nodes) }

// conf is the slurm.conf of the intent alone, for files in dir.
//
// Nodes are listed in the file and not made with `scontrol create`, so that
// putting the old files back undoes any change.
func (c Config) conf(dir string) confFile {
	c.Groups = slices.DeleteFunc(slices.Clone(c.Groups), func(g Group) bool { return g.Nodes == 0 })
	conf := confFile{cluster: c.tokenSettings(dir).over(c.globals()), partitions: c.partitionLines()}
	weights := c.weights()
	for _, g := range c.Groups {
		conf.nodes = append(conf.nodes, g.nodeLine(c.Host, weights[g.Name]))
	}
	return conf
}

// files renders the configuration into dir, with overrides replacing lines of slurm.conf.
func (c Config) files(dir string, overrides Settings) []link.File {
	conf := c.retired.addTo(c.changes.applyTo(c.conf(dir)))
	conf.cluster = overrides.over(conf.cluster)
	var gresConf []string
	for _, g := range c.Groups {
		if g.Nodes > 0 {
			gresConf = append(gresConf, g.gresLines()...)
		}
	}
	file := func(name string, lines ...string) link.File {
		content := fileHeading + strings.Join(lines, "\n") + "\n"
		return link.File{Path: dir + "/" + name, Mode: 0o644, Content: []byte(content)}
	}
	return []link.File{
		{Path: dir + "/cli_filter.lua", Mode: 0o644, Content: []byte(cliFilterLoader)},
		jobcompFile(dir), c.nodeHookFile(dir),
		file("gres.conf", gresConf...), file("cgroup.conf", c.cgroups().join("\n")), file("slurm.conf", conf.lines()...),
	}
}

func (c Config) globals() Settings {
	custom, _ := c.Settings.Effective(ClusterLevel, c.Host)
	s := custom.over(Settings{
		{"ClusterName", strings.ToLower(c.Name)},
		{"SlurmctldHost", fmt.Sprintf("%s(%s)", ControllerHost, c.ControllerAddress)},
		{"SlurmctldPort", strconv.Itoa(ControllerPort)},
		{"SlurmUser", "root"},
		{"AuthType", "auth/slurm"},
		{"CredType", "cred/slurm"},
		// This is also how long a requeued job is held, to outlast the controller's
		// retries of the order to end its last run. See Controller.Disconnect.
		{"AuthInfo", "cred_expire=30"},
		{"StateSaveLocation", StateDir},
		{"SlurmdSpoolDir", nodepath.SlurmdSpool},
		{"MaxJobCount", strconv.Itoa(c.MaxJobs)},
		{"MaxArraySize", strconv.Itoa(c.MaxJobs)},
		{"JobCompType", "jobcomp/lua"},
		{"SlurmctldSyslogDebug", "info"}, // the source of the scheduler log
		{"MpiDefault", "pmix"},
		{"PlugStackConfig", PlugStackPath},
		{"RebootProgram", `"` + nodepath.Binary + ` agent reboot"`},
		{"SelectType", "select/cons_tres"},
		{"SelectTypeParameters", "CR_CPU"},
		{"SlurmdParameters", "config_overrides"}, // a node advertises its type's shape, not the host's
		{"ProctrackType", "proctrack/linuxproc"},
		// It is on with or without accounting, because a change would cut off the steps that are running.
		{"JobAcctGatherType", "jobacct_gather/linux"},
		{"PrologSlurmctld", HookProlog.path()},
		{"ResumeProgram", HookResume.path()},
		{"SuspendProgram", HookSuspend.path()},
		{"ResumeFailProgram", HookSuspend.path()},
		{"ResumeTimeout", strconv.Itoa(int(ResumeTimeout.Seconds()))},
		{"SuspendTimeout", "2"}, // a node is unusable for this long after it is scaled down
		{"SuspendTime", strconv.Itoa(c.IdleSeconds)},
		{"ResumeRate", "0"},
		{"SuspendRate", "0"},
		{"ReconfigFlags", "KeepPartState"}, // a queue that an administrator closed stays closed
		{"ReturnToService", "2"},           // or else a slurmd that restarts would read as a reboot, and lose its jobs
		{"TreeWidth", "65533"},             // no node forwards messages, as any may be gone
	})
	s = append(s, stepLogSettings...)
	s = s.with("SchedulerParameters", withOptions(s.Get("SchedulerParameters"), "batch_sched_delay=0", "sched_min_interval=0", "sched_interval=1"))
	if s.Get("Prolog") == "" {
		// A slurmctld that died before saving a job's start launches it again, and
		// slurmd refuses. The job is not to blame, so it is requeued without a hold.
		s = s.with("SchedulerParameters", withOptions(s.Get("SchedulerParameters"), "nohold_on_prolog_fail"))
	}
	s = s.with("SlurmctldParameters", withOptions(s.Get("SlurmctldParameters"), "enable_configless", "power_save_interval=1"))
	if c.Host.Accounting {
		s = append(s, Settings{
			{"AccountingStorageType", "accounting_storage/slurmdbd"},
			// By name, the controller's own daemons reach each other directly. Through a Kubernetes
			// Service, slurmdbd would not see where slurmctld is, and a trial's port would be closed.
			{"AccountingStorageHost", ControllerHost},
			{"AccountingStoragePort", strconv.Itoa(AccountingPort)},
		}...)
	}
	if c.Host.Cgroups {
		s = s.with("ProctrackType", "proctrack/cgroup")
	}
	s = s.with("TaskPlugin", c.Host.taskPlugins())

	var static, gresTypes []string
	for _, g := range c.Groups {
		if g.Static > 0 {
			static = append(static, nodeRange(g.Name, g.Static))
		}
		for _, entry := range parseGres(g.gresSetting()) {
			gresTypes = append(gresTypes, entry.name)
		}
	}
	if len(static) > 0 {
		s = s.with("SuspendExcNodes", strings.Join(static, ","))
	}
	// "gpu" is always known, so that a cluster's first GPU group changes no
	// list that running jobs depend on.
	slices.Sort(gresTypes)
	return c.withNodeHook(s.with("GresTypes", withOptions("gpu", gresTypes...)))
}

func (h Host) taskPlugins() string {
	var plugins []string
	if h.Cgroups {
		plugins = append(plugins, "task/cgroup")
	}
	if h.OwnCores {
		plugins = append(plugins, "task/affinity")
	}
	return cmp.Or(strings.Join(plugins, ","), "task/none")
}

// SchedulesMemory reports whether a cluster's settings make memory a resource that jobs are given.
func (s Settings) SchedulesMemory() bool {
	return strings.Contains(strings.ToLower(s.Get("SelectTypeParameters")), "_memory")
}

func (c Config) cgroups() Settings {
	if !c.Host.Cgroups {
		return Settings{{"CgroupPlugin", "disabled"}}
	}
	defaults := Settings{{"CgroupPlugin", "cgroup/v2"}}
	if c.Host.CgroupsV1 {
		defaults = Settings{{"CgroupPlugin", "cgroup/v1"}, {"CgroupMountpoint", CgroupV1Mirror}}
	}
	if c.Host.OwnCores {
		// mpirun binds within its cgroup, and not within its own affinity. Without this, two jobs on a node would take the same cores.
		defaults = defaults.with("ConstrainCores", "yes")
	}
	if c.Settings.SchedulesMemory() {
		defaults = defaults.with("ConstrainRAMSpace", "yes").with("ConstrainSwapSpace", "yes")
	}
	custom, _ := c.Cgroup.Effective(CgroupLevel, c.Host)
	return custom.over(defaults)
}

func (g Group) nodeLine(host Host, weight int) Settings {
	custom, _ := g.Settings.Effective(GroupLevel, host)
	line := custom.over(Settings{
		{"NodeName", g.nodes()},
		{"State", "CLOUD"},
		{"CPUs", strconv.Itoa(g.Cores)},
		{"Sockets", "1"},
		{"CoresPerSocket", strconv.Itoa(g.Cores / g.sockets())},
		{"ThreadsPerCore", "1"},
		{"RealMemory", strconv.Itoa(g.MemoryMiB * usableMemoryPercent / 100)},
	})
	if weight > 1 && line.Get("Weight") == "" {
		line = line.with("Weight", strconv.Itoa(weight))
	}
	features := []string{g.Name}
	if g.GPUs > 0 {
		features = append(features, "gpu")
	}
	line = line.with("Features", withOptions(line.Get("Features"), features...))
	if gres := g.gresSetting(); gres != "" {
		line = line.with("Gres", gres)
	}
	return line
}

func (g Group) sockets() int {
	n, _ := strconv.Atoi(g.Settings.Get("Sockets"))
	return max(n, 1)
}

func (c Config) partitionLines() []Settings {
	var lines []Settings
	defaultQueue := DefaultQueue(c.Queues)
	for _, q := range c.Queues {
		var nodes []string
		for _, g := range c.Groups {
			if slices.Contains(q.Groups, g.Name) {
				nodes = append(nodes, g.nodes())
			}
		}
		custom, _ := q.Settings.Effective(QueueLevel, c.Host)
		line := custom.over(Settings{{"PartitionName", q.Name}, {"Nodes", hostlistSetting(nodes)}})
		if q.Name != defaultQueue {
			line = line.with("Default", "NO")
		}
		lines = append(lines, line)
	}
	// Before 25.11 only a partition can have an idle time of its own, so such a
	// group gets one that takes no jobs. No queue's name can start with "_".
	for _, g := range c.Groups {
		if g.IdleSeconds > 0 {
			lines = append(lines, Settings{
				{"PartitionName", "_idle_" + g.Name}, {"Nodes", g.nodes()},
				{"Hidden", "YES"}, {"State", "INACTIVE"}, {"SuspendTime", strconv.Itoa(g.IdleSeconds)},
			})
		}
	}
	return lines
}

// DefaultQueue names the last queue that asks to be the default, or returns "".
func DefaultQueue(queues []Queue) string {
	for _, q := range slices.Backward(queues) {
		if q.Settings.IsYes("Default") {
			return q.Name
		}
	}
	return ""
}
