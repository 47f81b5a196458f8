package slurm

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/protocol/nodepath"
)

// GresRecord is one line of gres.conf, such as {"Name": "gpu", "Count": "4"}.
type GresRecord map[string]string

// Settings returns the record's pairs, by name.
func (r GresRecord) Settings() Settings {
	var s Settings
	for _, name := range slices.Sorted(maps.Keys(r)) {
		s = append(s, Setting{name, r[name]})
	}
	return s
}

// gres is an amount of one generic resource.
type gres struct {
	name, model string
	count       uint64
}

func (g gres) String() string {
	return strings.Join(slices.DeleteFunc([]string{g.name, g.model, strconv.FormatUint(g.count, 10)},
		func(part string) bool { return part == "" }), ":")
}

var (
	gresWord  = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]*$`) })
	gresCount = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^([0-9]{1,9})([KMGkmg]?)$`) })
)

func parseCount(s string) (uint64, bool) {
	match := gresCount().FindStringSubmatch(s)
	if match == nil {
		return 0, false
	}
	n, err := strconv.ParseUint(match[1], 10, 64)
	if match[2] != "" {
		n <<= 10 * (1 + strings.Index("KMG", strings.ToUpper(match[2])))
	}
	return n, err == nil
}

// parseGres reads a node's Gres setting: NAME[:TYPE][:no_consume][:COUNT], with commas between.
func parseGres(list string) []gres {
	var all []gres
	for entry := range strings.SplitSeq(list, ",") {
		parts := strings.Split(entry, ":")
		g := gres{name: parts[0], count: 1}
		for _, part := range parts[1:] {
			if n, ok := parseCount(part); ok {
				g.count = n
			} else if part != "no_consume" {
				g.model = part
			}
		}
		if g.name != "" {
			all = append(all, g)
		}
	}
	return all
}

// gres returns what the record provides. One with no Count stands for the
// devices it names or detects, which on a GPU type are the type's GPUs.
func (r GresRecord) gres(gpus int) gres {
	s := r.Settings()
	g := gres{name: s.Get("Name"), model: s.Get("Type"), count: 1}
	if g.name == "" && s.Get("AutoDetect") != "" {
		g.name = "gpu"
	}
	if n, ok := parseCount(s.Get("Count")); ok {
		g.count = n
	} else if files, err := ExpandHostlist(s.Get("File")); err == nil && len(files) > 0 {
		g.count = uint64(len(files))
	} else if g.name == "gpu" && gpus > 0 {
		g.count = uint64(gpus)
	}
	return g
}

// checkGres adds to bad what is wrong with a group's GRES records, and each
// entry of its Gres setting that they do not provide. Field is the path of the
// group's slurmConfiguration.
func (g Group) checkGres(bad *fault.List, field string) {
	gpuRecords := 0
	for i, record := range g.Gres {
		path := fmt.Sprintf("%s.gresCustomSettings[%d]", field, i)
		record.check(bad, path)
		if record.gres(g.GPUs).name == "gpu" {
			gpuRecords++
			if gpuRecords > 1 {
				bad.Add(path, "is a second GPU record; PCS allows one")
			}
		}
	}
	for _, p := range g.provided() {
		if p.name == "gpu" && p.count > maxGPUs {
			bad.Add(field+".gresCustomSettings", "gives a node %d GPUs, and the limit is %d; add a GPU record with a lower Count", p.count, maxGPUs)
		}
	}
	for _, wanted := range parseGres(g.Settings.Get("Gres")) {
		var have uint64
		for _, p := range g.provided() {
			if p.name == wanted.name && (wanted.model == "" || p.model == "" || strings.EqualFold(p.model, wanted.model)) {
				have += p.count
			}
		}
		if have < wanted.count || !gresWord().MatchString(wanted.name) {
			bad.Add(g.Settings.valuePath(field+".slurmCustomSettings", "Gres"),
				"Gres asks for %s, but gresCustomSettings provides %d; add a record with that Name, Type and Count", wanted, have)
		}
	}
}

func (r GresRecord) check(bad *fault.List, path string) {
	settings := r.Settings()
	for i, s := range settings {
		if bad.Full() {
			return
		}
		problem := GresLevel.nameProblem(s.Name)
		if problem == "" {
			problem = GresLevel.valueProblem(s)
		}
		_, isCount := parseCount(s.Value)
		switch key := strings.ToLower(s.Name); {
		case problem != "":
		case settings.index(s.Name) < i:
			problem = "is given twice; give it once"
		case (key == "name" || key == "type") && !gresWord().MatchString(s.Value):
			problem = fmt.Sprintf("must be letters, digits, _, . and -, not %q", s.Value)
		case key == "count" && !isCount:
			problem = fmt.Sprintf("must be a count such as 4 or 2G, not %q", s.Value)
		}
		if problem != "" {
			bad.Add(path+"."+s.Name, "%s", problem)
		}
	}
	if r.gres(0).name == "" {
		bad.Add(path+".Name", "is required")
	}
}

// providedGres is a resource with the flags of its record.
type providedGres struct {
	gres
	flags string
}

// provided is the group's records, and its instance type's GPUs unless a record is for those.
func (g Group) provided() []providedGres {
	var all []providedGres
	for _, record := range g.Gres {
		all = append(all, providedGres{record.gres(g.GPUs), record.Settings().Get("Flags")})
	}
	if g.GPUs > 0 && !slices.ContainsFunc(all, func(p providedGres) bool { return p.name == "gpu" }) {
		all = append(all, providedGres{gres: gres{"gpu", g.GPUModel, uint64(g.GPUs)}})
	}
	return all
}

// gresSetting is the Gres of the group's nodes: the user's own entries, and
// whatever else is provided.
func (g Group) gresSetting() string {
	own := g.Settings.Get("Gres")
	entries := []string{own}
	for _, p := range g.provided() {
		if !slices.ContainsFunc(parseGres(own), func(x gres) bool { return x.name == p.name }) {
			entries = append(entries, p.String())
		}
	}
	return strings.TrimPrefix(strings.Join(entries, ","), ",")
}

// gresLines are the group's lines of gres.conf. They follow the nodes' Gres
// exactly, because slurmd rejects a node on which the two files disagree.
func (g Group) gresLines() []string {
	var lines []string
	var gpus uint64
	for _, entry := range parseGres(g.gresSetting()) {
		var flags string
		for _, p := range g.provided() {
			if p.name == entry.name {
				flags = cmp.Or(flags, p.flags)
			}
		}
		line := Settings{{"NodeName", g.nodes()}, {"Name", entry.name}}
		if entry.model != "" {
			line = line.with("Type", entry.model)
		}
		line = line.with("Count", strconv.FormatUint(entry.count, 10))
		if entry.name == "gpu" && entry.count > 0 {
			line = line.with("File", fmt.Sprintf("%s[%d-%d]", standInPrefix, gpus, gpus+entry.count-1))
			gpus += entry.count
		} else {
			flags = withOptions(flags, "CountOnly")
		}
		if flags != "" {
			line = line.with("Flags", flags)
		}
		lines = append(lines, line.join(" "))
	}
	return lines
}

// ChangesGPUs returns the groups to which c gives other GPUs than current does.
// Slurm ends the jobs that hold a node's GPUs when they change.
func (c Config) ChangesGPUs(current Config) (groups []string) {
	gpus := func(g Group) []gres {
		return slices.DeleteFunc(parseGres(g.gresSetting()), func(entry gres) bool { return entry.name != "gpu" })
	}
	for _, g := range c.Groups {
		if slices.ContainsFunc(current.Groups, func(old Group) bool {
			return old.Name == g.Name && len(gpus(old)) > 0 && !slices.Equal(gpus(old), gpus(g))
		}) {
			groups = append(groups, g.Name)
		}
	}
	return groups
}

// slurmd drops a GPU that has no file, so beside the devices that it was given,
// every node has stand-ins for as many as an update may add.
const (
	standInPrefix = nodepath.GPUs + "/"
	maxGPUs       = 64
)

// gpuStandIns is called on the node.
func gpuStandIns() (dirs []string) {
	for i := range maxGPUs {
		path := standInPrefix + strconv.Itoa(i)
		if info, err := os.Stat(path); err != nil || info.IsDir() {
			dirs = append(dirs, path)
		}
	}
	return dirs
}
