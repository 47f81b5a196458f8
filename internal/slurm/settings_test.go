package slurm

import (
	"slices"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/lib/fault"
)

// pairs reads "A=1 B=2".
func pairs(text string) (s Settings) {
	for pair := range strings.FieldsSeq(text) {
		name, value, _ := strings.Cut(pair, "=")
		s = append(s, Setting{name, value})
	}
	return s
}

// expectProblem wants no problem if want is empty.
func expectProblem(t *testing.T, input any, want string, check func(*fault.List)) {
	t.Helper()
	var bad fault.List
	check(&bad)
	if err := bad.Err(); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Errorf("%.200q:\n got %v\nwant %s", input, err, want)
	}
}

func TestAllowList(t *testing.T) {
	for _, c := range []struct {
		level          Level
		settings, want string
	}{
		{ClusterLevel, "killwait=0 Prolog=/opt/a=b;$(c) PriorityFavorSmall=true", ""},
		{ClusterLevel, "SlurmUser=ada", `s[0].parameterName: "SlurmUser" is not a cluster setting that PCS allows`},
		{ClusterLevel, "PrologSlurmctld=/bin/sh", "is not a cluster setting"},
		{ClusterLevel, "Include=/etc/shadow", "is not a cluster setting"},
		{ClusterLevel, "KilWait=5", "did you mean KillWait?"},
		{ClusterLevel, "MaxTime=5", "is a queue setting, not a cluster one"},
		{ClusterLevel, "KillWait=5 KILLWAIT=6", "s[1].parameterName: KILLWAIT is given twice"},
		{ClusterLevel, "KillWait=", "s[0].parameterValue: the value of KillWait is empty"},
		{ClusterLevel, "KillWait=-1", "must be a whole number"},
		{ClusterLevel, "KillWait=010", "octal"},
		{ClusterLevel, "Prolog=prolog.sh", "must be an absolute path"},
		{ClusterLevel, "Licenses=" + strings.Repeat("a", 4097), "the limit of 4096 bytes"},
		{GroupLevel, "NodeAddr=10.0.0.1", "is not a compute node group setting"},
		{QueueLevel, "Nodes=ALL", "is not a queue setting"},
		{QueueLevel, "Default=maybe", "must be YES or NO"},
		{CgroupLevel, "AllowedRAMSpace=97.5", ""},
		{CgroupLevel, "AllowedRAMSpace=97,5", "must be a number"},
		{SlurmdbdLevel, "StoragePass=x", "is not a slurmdbd setting"},
		{SlurmdbdLevel, "PurgeJobAfter=90days MaxQueryTimeRange=30-0 DefaultQOS=normal,low", ""},
		{SlurmdbdLevel, "PurgeJobAfter=65537hours", "from 1 to 65535"},
		{SlurmdbdLevel, "MaxQueryTimeRange=30days", "must be a time"},
		{SlurmdbdLevel, "DefaultQOS=a');DROP", "must be names"},
	} {
		expectProblem(t, c.settings, c.want, func(bad *fault.List) { pairs(c.settings).Check(bad, "s", c.level) })
	}
}

func TestNoValueBreaksOutOfItsLine(t *testing.T) {
	for _, breakOut := range []string{"\n", "\r", " ", "\t", "\v", "\f", "\x00", "\x7f", "#", `\`, `"`, "\u0085", "\u00a0", "\u2028", "\xff"} {
		for level, rules := range allowed {
			for _, r := range rules {
				s := Settings{{r.name, "/1" + breakOut + "SlurmUser=ada"}}
				expectProblem(t, s, "cannot stand in a line", func(bad *fault.List) {
					if level == GresLevel {
						Group{Gres: []GresRecord{{r.name: s[0].Value}}}.Check(bad, "s")
					} else {
						s.Check(bad, "s", level)
					}
				})
			}
		}
	}
}

func TestRulesBetweenClusterSettings(t *testing.T) {
	for settings, want := range map[string]string{
		"MaxArraySize=256 MinJobAge=5 SlurmctldParameters=enable_stepmgr HealthCheckNodeState=REBOOT_ONLY": "",
		"SlurmctldParameters=enable_stepmgr PrologFlags=Alloc,contain":                                     "",
		"SlurmctldParameters=enable_stepmgr PrologFlags=Alloc":                                             "s[1].parameterValue: enable_stepmgr",
		"MaxArraySize=257":                      "at most 256",
		"MinJobAge=4":                           "at least 5",
		"CliFilterPlugins=cli_filter/syslog":    "must be cli_filter/lua",
		"SrunPortRange=9000-2000":               "a range of ports",
		"HealthCheckNodeState=IDLE,REBOOT_ONLY": "must stand alone",
	} {
		expectProblem(t, settings, want, func(bad *fault.List) { pairs(settings).CheckCluster(bad, "s", 256) })
	}
}

func TestGroupSettingsMustFitTheShape(t *testing.T) {
	scratch := GresRecord{"Name": "scratch", "Count": "2K"}
	for _, c := range []struct {
		settings string
		gres     []GresRecord
		want     string
	}{
		{"Sockets=2 RealMemory=1000 Gres=gpu:T4:2,scratch:no_consume:2048", []GresRecord{scratch}, ""},
		{"Gres=fpga:4", []GresRecord{{"Name": "fpga", "File": "/dev/fpga[0-3]"}}, ""},
		{"Sockets=3", nil, "must divide the instance type's 4 cores"},
		{"Sockets=0", nil, "must divide"},
		{"RealMemory=1001", nil, "from 1 to the instance type's 1000 MiB"},
		{"Gres=gpu:3", nil, "asks for gpu:3, but gresCustomSettings provides 2"},
		{"Gres=gpu:H100:1", nil, "provides 0"},
		{"Gres=scratch:2049", []GresRecord{scratch}, "provides 2048"},
		{"Gres=" + strings.Repeat("gpu,", 32) + "gpu", nil, "at most 32 entries"},
		{"", slices.Repeat([]GresRecord{scratch}, 33), "at most 32 records"},
		{"", []GresRecord{{"Name": "gpu"}, {"AutoDetect": "nvml"}}, "gresCustomSettings[1]: is a second GPU record"},
		{"", []GresRecord{{"Count": "1"}}, "gresCustomSettings[0].Name: is required"},
		{"", []GresRecord{{"Name": "a,b"}}, "Name: must be letters"},
		{"", []GresRecord{{"Name": "a", "Count": "many"}}, "Count: must be a count"},
		{"", []GresRecord{{"Name": "a", "NodeName": "other-1"}}, "is not a GRES setting"},
	} {
		g := Group{Shape: Shape{Cores: 4, MemoryMiB: 1000, GPUs: 2, GPUModel: "T4"}, Settings: pairs(c.settings), Gres: c.gres}
		expectProblem(t, []any{c.settings, c.gres}, c.want, func(bad *fault.List) { g.Check(bad, "s") })
	}
}

func TestEverySettingIsKeptOrExplained(t *testing.T) {
	for _, host := range []Host{{Version: 2411}, {Version: 2605, Cgroups: true, Accounting: true, REST: true}} {
		for level, rules := range allowed {
			for _, r := range rules {
				kept, notices := Settings{{strings.ToLower(r.name), "1"}}.Effective(level, host)
				isKept := slices.Equal(kept, Settings{{r.name, "1"}}) && len(notices) == 0
				isExplained := len(kept) == 0 && len(notices) == 1 && strings.Contains(notices[0], r.name+" has no effect: ")
				if isKept == isExplained || isKept && r.since > host.Version {
					t.Errorf("%s on %v: got %v and %q", r.name, host, kept, notices)
				}
			}
		}
	}
}
