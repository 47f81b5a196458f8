package slurm

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/muster-hpc/muster/internal/lib/fault"
)

// Setting is one custom setting. Slurm reads its name in any case.
type Setting struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// Settings is the custom settings of one level.
type Settings []Setting

const (
	maxValueBytes = 4096
	// maxGres bounds a group's GRES records, and the entries of its Gres setting.
	maxGres = 32
)

// Get returns a setting's value, or "" if it is not set.
func (s Settings) Get(name string) string {
	if i := s.index(name); i >= 0 {
		return s[i].Value
	}
	return ""
}

func (s Settings) index(name string) int {
	return slices.IndexFunc(s, func(x Setting) bool { return strings.EqualFold(x.Name, name) })
}

// IsYes reports whether a yes-or-no setting is set to yes.
func (s Settings) IsYes(name string) bool {
	return slices.Contains(yesWords, strings.ToLower(s.Get(name)))
}

// Check adds to bad each setting that PCS would refuse at this level, or that
// could not be written on one line of a configuration file.
func (s Settings) Check(bad *fault.List, field string, level Level) {
	for i, setting := range s {
		if bad.Full() {
			return
		}
		path := fmt.Sprintf("%s[%d]", field, i)
		if problem := level.nameProblem(setting.Name); problem != "" {
			bad.Add(path+".parameterName", "%s", problem)
		} else if s.index(setting.Name) < i {
			bad.Add(path+".parameterName", "%s is given twice; give it once", setting.Name)
		} else if problem := level.valueProblem(setting); problem != "" {
			bad.Add(path+".parameterValue", "%s", problem)
		}
	}
}

func (l Level) rule(name string) (rule, bool) {
	i := slices.IndexFunc(allowed[l], func(r rule) bool { return strings.EqualFold(r.name, name) })
	if i < 0 {
		return rule{}, false
	}
	return allowed[l][i], true
}

func (l Level) nameProblem(name string) string {
	if _, ok := l.rule(name); ok {
		return ""
	}
	for other := ClusterLevel; other <= GresLevel; other++ {
		if _, ok := other.rule(name); ok {
			return fmt.Sprintf("%q is a %s setting, not a %s one; move it there", name, other, l)
		}
	}
	var names []string
	for _, r := range allowed[l] {
		names = append(names, r.name)
	}
	return fmt.Sprintf("%q is not a %s setting that PCS allows%s; remove it", name, l, fault.Suggest(name, names))
}

var (
	yesWords     = []string{"yes", "true", "up", "1"}
	noWords      = []string{"no", "false", "down", "0"}
	decimalForm  = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[0-9]+(\.[0-9]+)?$`) })
	timeSpanForm = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^(?i:([0-9]+-)?[0-9]+(:[0-9]+){0,2}|INFINITE|UNLIMITED)$`)
	})
)

const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

// valueProblem is the only guard between users' text and Slurm's files. There,
// a space starts another setting, # a comment, and \ or " run on past the value.
func (l Level) valueProblem(s Setting) string {
	switch {
	case s.Value == "":
		return "the value of " + s.Name + " is empty; give one, or remove the setting"
	case len(s.Value) > maxValueBytes:
		return fmt.Sprintf("the value of %s is longer than the limit of %d bytes; shorten it", s.Name, maxValueBytes)
	}
	for _, r := range s.Value {
		if r <= ' ' || r > '~' || strings.ContainsRune(`#\"`, r) {
			return fmt.Sprintf(`the value of %s holds %q, which cannot stand in a line of Slurm's configuration; `+
				`use printable ASCII with no space, #, \ or "`, s.Name, r)
		}
	}
	r, _ := l.rule(s.Name)
	if want := r.value.mismatch(s.Value); want != "" {
		return fmt.Sprintf("%s must be %s, not %q", s.Name, want, s.Value)
	}
	return ""
}

// mismatch returns what the value should have been, or "" if it is of this type.
func (t valueType) mismatch(value string) string {
	switch t {
	case whole:
		if _, err := strconv.ParseUint(value, 10, 32); err != nil {
			return "a whole number from 0 to 4294967295"
		}
		if len(value) > 1 && value[0] == '0' {
			return "written with no leading 0, which makes it octal to Slurm"
		}
	case decimal:
		if !decimalForm().MatchString(value) {
			return "a number such as 95 or 97.5"
		}
	case yesNo:
		if lower := strings.ToLower(value); !slices.Contains(yesWords, lower) && !slices.Contains(noWords, lower) {
			return "YES or NO"
		}
	case absolutePath:
		if !strings.HasPrefix(value, "/") {
			return "an absolute path"
		}
	case purgeAge: // Slurm keeps the number in 16 bits, and would wrap a larger one
		digits := strings.TrimRight(value, letters)
		if n, err := strconv.ParseUint(digits, 10, 16); err != nil || n == 0 {
			return "a number from 1 to 65535 with hours, days or months after it, such as 90days"
		}
	case timeSpan: // Slurm takes a bad one for no limit
		if !timeSpanForm().MatchString(value) {
			return "a time such as 90, 12:00:00 or 30-0, or INFINITE"
		}
	case plainNames: // slurmdbd puts them into SQL as they are
		if strings.Trim(value, letters+"0123456789_-,") != "" {
			return "names of letters, digits, _ and -, with commas between"
		}
	case portRange: // Slurm ignores a bad one without a word
		from, to, _ := strings.Cut(value, "-")
		low, lowErr := strconv.ParseUint(from, 10, 16)
		if high, err := strconv.ParseUint(to, 10, 16); err != nil || lowErr != nil || low < 1024 || high <= low {
			return "a range of ports from 1024 up, such as 60001-63000"
		}
	}
	return ""
}

// CheckCluster adds PCS's rules between a cluster's settings to those of Check.
func (s Settings) CheckCluster(bad *fault.List, field string, maxJobs int) {
	s.Check(bad, field, ClusterLevel)
	if n, err := strconv.Atoi(s.Get("MaxArraySize")); err == nil && n > maxJobs {
		bad.Add(s.valuePath(field, "MaxArraySize"), "MaxArraySize must be at most %d, the job limit of this cluster size", maxJobs)
	}
	if n, err := strconv.Atoi(s.Get("MinJobAge")); err == nil && n < 5 {
		bad.Add(s.valuePath(field, "MinJobAge"), "MinJobAge must be at least 5")
	}
	if flags := s.Get("PrologFlags"); flags != "" && !hasOption(flags, "Contain") && hasOption(s.Get("SlurmctldParameters"), "enable_stepmgr") {
		bad.Add(s.valuePath(field, "PrologFlags"), "enable_stepmgr in SlurmctldParameters needs Contain in PrologFlags; add it")
	}
	if plugins := s.Get("CliFilterPlugins"); plugins != "" && plugins != "cli_filter/lua" {
		bad.Add(s.valuePath(field, "CliFilterPlugins"), "CliFilterPlugins must be cli_filter/lua, the only one that PCS allows")
	}
	if strings.Contains(strings.ToLower(s.Get("AuthAltParameters")), "jwt_key") {
		bad.Add(s.valuePath(field, "AuthAltParameters"), "jwt_key is the cluster's own, and is in Secrets Manager; remove it from AuthAltParameters")
	}
	if states := s.Get("HealthCheckNodeState"); hasOption(states, "REBOOT_ONLY") && strings.Contains(states, ",") {
		bad.Add(s.valuePath(field, "HealthCheckNodeState"), "REBOOT_ONLY must stand alone; remove the other states")
	}
}

// Check adds to bad what is wrong with a group's settings, alone or against its
// shape. Field is the path of the group's slurmConfiguration.
func (g Group) Check(bad *fault.List, field string) {
	settings := field + ".slurmCustomSettings"
	g.Settings.Check(bad, settings, GroupLevel)
	switch {
	case len(g.Gres) > maxGres:
		bad.Add(field+".gresCustomSettings", "must have at most %d records, not %d", maxGres, len(g.Gres))
	case strings.Count(g.Settings.Get("Gres"), ",") >= maxGres:
		bad.Add(g.Settings.valuePath(settings, "Gres"), "Gres must have at most %d entries", maxGres)
	default:
		g.checkGres(bad, field)
	}
	if g.Cores == 0 {
		return // the instance type is unknown, which is reported apart
	}
	if g.Cores%g.sockets() != 0 || g.Settings.Get("Sockets") == "0" {
		bad.Add(g.Settings.valuePath(settings, "Sockets"), "Sockets must divide the instance type's %d cores", g.Cores)
	}
	if n, err := strconv.Atoi(g.Settings.Get("RealMemory")); err == nil && (n < 1 || n > g.MemoryMiB) {
		bad.Add(g.Settings.valuePath(settings, "RealMemory"), "RealMemory must be from 1 to the instance type's %d MiB", g.MemoryMiB)
	}
}

func (s Settings) valuePath(field, name string) string {
	return fmt.Sprintf("%s[%d].parameterValue", field, s.index(name))
}

// Effective returns the settings that can take effect on host, in Slurm's own
// spelling, and a notice for each of the others.
func (s Settings) Effective(level Level, host Host) (kept Settings, notices []string) {
	for _, setting := range s {
		r, _ := level.rule(setting.Name)
		if why := r.obstacle(host); why != "" {
			notices = append(notices, fmt.Sprintf("The %s setting %s has no effect: %s.", level, r.name, why))
		} else {
			kept = append(kept, Setting{r.name, setting.Value})
		}
	}
	return kept, notices
}

func (r rule) obstacle(host Host) string {
	switch {
	case r.since > host.Version:
		return fmt.Sprintf("it needs Slurm %s, and %s runs here", r.since, host.Version)
	case r.needs == accounting && !host.Accounting:
		return "it needs accounting; set the cluster's accounting.mode to STANDARD"
	case r.needs == restAPI && !host.REST:
		return "it needs Slurm's REST API; set the cluster's slurmRest.mode to STANDARD"
	case r.needs == cgroups && !host.Cgroups:
		return "nodes here cannot make cgroups"
	case r.needs == pinnedCores && (!host.OwnCores || !host.Cgroups):
		return "a node's cores are a share of the host's, not particular ones"
	case r.needs == deviceFilter:
		return "a node cannot filter devices from inside its user namespace"
	case r.needs == systemd:
		return "nodes run no systemd, and Muster makes Slurm's cgroup itself"
	case r.needs == devices:
		return "nodes are given no devices, so a GRES is only counted"
	}
	return ""
}

// hasOption reports whether a list such as "a,b=1" has the named option.
func hasOption(list, name string) bool {
	return slices.ContainsFunc(strings.Split(list, ","), func(option string) bool {
		key, _, _ := strings.Cut(option, "=")
		return strings.EqualFold(key, name)
	})
}

// withOptions adds to a list each default that it does not set itself.
func withOptions(list string, defaults ...string) string {
	for _, option := range defaults {
		if key, _, _ := strings.Cut(option, "="); !hasOption(list, key) {
			list = strings.TrimPrefix(list+","+option, ",")
		}
	}
	return list
}

// with returns the settings with one replaced or added.
func (s Settings) with(name, value string) Settings {
	s = slices.Clone(s)
	if i := s.index(name); i >= 0 {
		s[i].Value = value
		return s
	}
	return append(s, Setting{name, value})
}

// over returns defaults with each of s replacing or added to them.
func (s Settings) over(defaults Settings) Settings {
	for _, setting := range s {
		defaults = defaults.with(setting.Name, setting.Value)
	}
	return defaults
}

func (s Settings) join(separator string) string {
	pairs := make([]string, len(s))
	for i, setting := range s {
		pairs[i] = setting.Name + "=" + setting.Value
	}
	return strings.Join(pairs, separator)
}
