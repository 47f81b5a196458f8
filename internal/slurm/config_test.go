package slurm

import (
	"slices"
	"strings"
	"testing"
)

func sampleConfig() Config {
	return Config{
		Host: Host{Version: 2411}, Name: "Lab", ControllerAddress: "10.200.1.2", MaxJobs: 256, IdleSeconds: 600,
		Groups: []Group{{Name: "cpu", Nodes: 4, Shape: Shape{Cores: 4, MemoryMiB: 1000}}, {Name: "big", Nodes: 1, Shape: Shape{Cores: 8, MemoryMiB: 2000, GPUs: 2, GPUModel: "T4"}}},
		Queues: []Queue{{Name: "batch", Groups: []string{"cpu", "big"}}},
	}
}

func TestRenderedFiles(t *testing.T) {
	for name, c := range map[string]struct {
		edit func(*Config)
		// Lines are whole lines of any file; absent is text that none may have.
		lines  []string
		absent string
	}{
		"defaults": {func(*Config) {}, []string{
			"ClusterName=lab", "SlurmctldHost=controller(10.200.1.2)", "SuspendTime=600", "MaxJobCount=256", "CgroupPlugin=disabled",
			"NodeName=cpu-[1-4] State=CLOUD CPUs=4 Sockets=1 CoresPerSocket=4 ThreadsPerCore=1 RealMemory=950 Features=cpu",
			"NodeName=big-1 State=CLOUD CPUs=8 Sockets=1 CoresPerSocket=8 ThreadsPerCore=1 RealMemory=1900 Weight=2 Features=big,gpu Gres=gpu:T4:2",
			"NodeName=big-1 Name=gpu Type=T4 Count=2 File=/run/slurm/gpu/[0-1]", "PartitionName=batch Nodes=cpu-[1-4],big-1 Default=NO",
		}, "SuspendExcNodes"},
		"a setting replaces the default": {func(c *Config) { c.Settings = pairs("maxarraysize=10") }, []string{"MaxArraySize=10"}, "MaxArraySize=256"},
		"options join the defaults": {
			func(c *Config) { c.Settings = pairs("SchedulerParameters=sched_interval=9,bf_continue") },
			[]string{"SchedulerParameters=sched_interval=9,bf_continue,batch_sched_delay=0,sched_min_interval=0,nohold_on_prolog_fail"}, "sched_interval=1",
		},
		"a later Slurm's setting is left out": {func(c *Config) { c.Settings = pairs("MetricsType=metrics/openmetrics") }, nil, "MetricsType"},
		"accounting's settings wait for it":   {func(c *Config) { c.Settings = pairs("AccountingStorageEnforce=limits") }, nil, "AccountingStorage"},
		"accounting and tokens": {
			func(c *Config) {
				c.Host.Accounting, c.Host.REST, c.Settings = true, true, pairs("AccountingStorageEnforce=limits AuthAltParameters=userclaimfield=name")
			},
			[]string{
				"AccountingStorageEnforce=limits", "AccountingStorageHost=controller",
				"AuthAltParameters=userclaimfield=name,jwt_key=/etc/slurm/jwt.key,disable_token_creation",
			}, "StorageLoc",
		},
		"cgroups confine memory": {
			func(c *Config) {
				c.Host.Cgroups, c.Settings, c.Cgroup = true, pairs("SelectTypeParameters=CR_CPU_Memory"), pairs("ConstrainSwapSpace=no")
			},
			[]string{"ProctrackType=proctrack/cgroup", "CgroupPlugin=cgroup/v2", "ConstrainRAMSpace=yes", "ConstrainSwapSpace=no"}, "linuxproc",
		},
		"static nodes and a group's idle time": {
			func(c *Config) { c.Groups[0].Static, c.Groups[0].IdleSeconds = 2, 5 },
			[]string{"SuspendExcNodes=cpu-[1-2]", "PartitionName=_idle_cpu Nodes=cpu-[1-4] Hidden=YES State=INACTIVE SuspendTime=5"}, "_idle_big",
		},
		"a group's own shape": {
			func(c *Config) {
				c.Groups[0].Settings, c.Groups[0].Gres = pairs("Sockets=2 Features=fast"), []GresRecord{{"Name": "disk", "Count": "1K", "File": "/dev/sda"}}
			},
			[]string{
				"NodeName=cpu-[1-4] State=CLOUD CPUs=4 Sockets=2 CoresPerSocket=2 ThreadsPerCore=1 RealMemory=950 Features=fast,cpu Gres=disk:1024",
				"GresTypes=gpu,disk", "NodeName=cpu-[1-4] Name=disk Count=1024 Flags=CountOnly",
			}, "/dev/sda",
		},
		"no nodes": {func(c *Config) { c.Groups[0].Nodes, c.Groups[1].Nodes = 0, 0 }, []string{`PartitionName=batch Nodes="" Default=NO`}, "NodeName"},
		"the newer default queue wins": {
			func(c *Config) {
				c.Queues = []Queue{{"old", []string{"cpu"}, pairs("Default=YES")}, {"new", []string{"big"}, pairs("Default=yes MaxTime=5")}}
			},
			[]string{"PartitionName=old Nodes=cpu-[1-4] Default=NO", "PartitionName=new Nodes=big-1 Default=yes MaxTime=5"}, "Default=YES",
		},
	} {
		config := sampleConfig()
		c.edit(&config)
		var text string
		for _, file := range config.files(configDir, nil) {
			text += string(file.Content)
		}
		missing := slices.DeleteFunc(c.lines, func(line string) bool { return strings.Contains(text, "\n"+line+"\n") })
		if len(missing) > 0 || strings.Contains(text, c.absent) {
			t.Errorf("%s: want the lines %q, and no %q, in:\n%s", name, missing, c.absent, text)
		}
	}
}

func TestOnlyUsersTextNeedsATrial(t *testing.T) {
	for name, c := range map[string]struct {
		edit func(*Config)
		want bool
	}{
		"counts":           {func(c *Config) { c.Groups[0].Nodes, c.IdleSeconds = 9, 9 }, false},
		"cluster setting":  {func(c *Config) { c.Settings = pairs("KillWait=5") }, true},
		"cgroup setting":   {func(c *Config) { c.Cgroup = pairs("MinRAMSpace=5") }, true},
		"accounting alone": {func(c *Config) { c.Host.Accounting, c.PurgeDays = true, 7 }, false},
		"slurmdbd setting": {func(c *Config) { c.Host.Accounting, c.Slurmdbd = true, pairs("CommitDelay=1") }, true},
		"group setting":    {func(c *Config) { c.Groups[0].Settings = pairs("Weight=5") }, true},
		"GRES record":      {func(c *Config) { c.Groups[0].Gres = []GresRecord{{"Name": "disk"}} }, true},
		"queue setting":    {func(c *Config) { c.Queues[0].Settings = pairs("MaxTime=5") }, true},
	} {
		candidate := sampleConfig()
		if c.edit(&candidate); candidate.risksRejection(sampleConfig()) != c.want {
			t.Errorf("%s: got %v", name, !c.want)
		}
	}
}
