package slurm

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// runTimeChanges is what administrators have changed with scontrol. Slurm forgets
// that whenever it reads its files again, so Muster writes it into them. Slurm's own
// ReconfigFlags will not do: with those, it would ignore every update from the API.
//
// In each Settings, an empty value takes the setting out of the file.
type runTimeChanges struct {
	Cluster Settings `json:"cluster,omitempty"`
	// KeptUp is what was added to SuspendExcNodes: nodes, and lists with a count, such as "a-[1-4]:2".
	KeptUp     []string                   `json:"keptUp,omitempty"`
	Partitions map[string]partitionChange `json:"partitions,omitempty"`
	Nodes      map[string]Settings        `json:"nodes,omitempty"`
}

type partitionChange struct {
	// Created is true of a partition that is not a queue of the API's.
	Created  bool     `json:"created,omitempty"`
	Settings Settings `json:"settings,omitempty"`
	// Added and Removed are nodes, so that the queue still follows the size of its groups.
	Added   []string `json:"added,omitempty"`
	Removed []string `json:"removed,omitempty"`
}

// merger works out the changes for the next load of the files, and what must be said of those that do not last.
type merger struct {
	changes runTimeChanges
	dropped []string
}

func newMerger(earlier runTimeChanges) *merger {
	m := &merger{changes: runTimeChanges{
		Cluster: earlier.Cluster, KeptUp: slices.Clone(earlier.KeptUp), Partitions: map[string]partitionChange{}, Nodes: map[string]Settings{},
	}}
	maps.Copy(m.changes.Partitions, earlier.Partitions)
	maps.Copy(m.changes.Nodes, earlier.Nodes)
	return m
}

func (m *merger) drop(what, why string) {
	m.dropped = append(m.dropped, fmt.Sprintf("What was set with scontrol no longer holds: %.200s, as %s.", what, why))
}

// plainValue is what can stand in slurm.conf with no quoting.
var plainValue = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[\w.,:=+@/\[\]-]*$`) })

// differences adds to changes each setting that is not as it was when the files were loaded.
func (m *merger) differences(owner string, changes, loaded, live Settings) Settings {
	for _, setting := range slices.Concat(loaded, live) {
		switch name, value := setting.Name, live.Get(setting.Name); {
		case name == "Nodes", name == "SuspendExcNodes", value == loaded.Get(name):
		case plainValue().MatchString(value):
			changes = changes.with(name, value)
		case value == setting.Value:
			m.drop(fmt.Sprintf("%s=%q of %s", name, value, owner), "slurm.conf cannot hold that value")
		}
	}
	return changes
}

// captureCluster and capturePartitions compare slurmctld with how it was just after it loaded the
// files, whose intent is given. Loaded is nil if that is not known, and then only lists of nodes and new partitions show.
func (m *merger) captureCluster(intent confFile, loaded, live *liveConfig) {
	if loaded != nil {
		m.changes.Cluster = m.differences("the cluster", m.changes.Cluster, loaded.Cluster, live.Cluster)
	}
	static := namesIn(intent.cluster.Get("SuspendExcNodes"))
	m.changes.KeptUp = nil
	for _, entry := range splitHostlist(live.Cluster.Get("SuspendExcNodes")) {
		if strings.Contains(entry, ":") {
			m.changes.KeptUp = append(m.changes.KeptUp, entry)
		} else {
			m.changes.KeptUp = append(m.changes.KeptUp, except(namesIn(entry), static)...)
		}
	}
}

func (m *merger) capturePartitions(intent confFile, loaded, live *liveConfig, retired []string) {
	maps.DeleteFunc(m.changes.Partitions, func(name string, _ partitionChange) bool {
		_, exists := live.Partitions[name]
		return !exists
	})
	for _, name := range except(intent.queueNames(), slices.Collect(maps.Keys(live.Partitions))) {
		m.drop("the deletion of the partition "+name, "it is a queue of the API's")
	}
	for _, name := range slices.Sorted(maps.Keys(live.Partitions)) {
		shown, line, change := live.Partitions[name], intent.partition(name), m.changes.Partitions[name]
		switch {
		case strings.HasPrefix(name, "_"), slices.Contains(retired, name): // Muster's own
			continue
		case !plainValue().MatchString(name):
			m.drop(fmt.Sprintf("the partition %q", name), "slurm.conf cannot hold that name")
			continue
		case line == nil:
			change = partitionChange{Created: true, Settings: m.differences("the partition "+name, nil, nil, shown)}
		case loaded != nil:
			change.Settings = m.differences("the queue "+name, change.Settings, loaded.Partitions[name], shown)
		}
		intended, present := namesIn(line.Get("Nodes")), namesIn(shown.Get("Nodes"))
		change.Added, change.Removed = except(present, intended), except(intended, present)
		m.changes.Partitions[name] = change
		if !change.Created && len(change.Settings)+len(change.Added)+len(change.Removed) == 0 {
			delete(m.changes.Partitions, name)
		}
	}
}

// captureNodes needs no record of the load, as Slurm shows these as the file spells them.
func (m *merger) captureNodes(intent confFile, nodes map[string]Node) {
	clear(m.changes.Nodes)
	var otherGres []string
	for _, line := range intent.nodes {
		intended := Settings{{"Features", sortedList(line.Get("Features"))}, {"Weight", cmp.Or(line.Get("Weight"), "1")}}
		for _, name := range namesIn(line.Get("NodeName")) {
			node, known := nodes[name]
			if !known {
				continue
			}
			shown := Settings{{"Features", sortedList(node.Features)}, {"Weight", strconv.Itoa(node.Weight)}}
			if changes := m.differences("the node "+name, nil, intended, shown); len(changes) > 0 {
				m.changes.Nodes[name] = changes
			}
			if !maps.Equal(gresTotals(line.Get("Gres")), gresTotals(node.Gres)) {
				otherGres = append(otherGres, name)
			}
		}
	}
	if len(otherGres) > 0 {
		m.drop("the Gres of "+strings.Join(otherGres, ","), "Slurm takes a node's from its group's settings")
	}
}

// follow takes the changes from one intent to the next. Where the API has changed a setting too, its word is the later.
func (m *merger) follow(before, after confFile) {
	m.changes.Cluster = m.yield("the cluster", m.changes.Cluster, before.cluster, after.cluster)
	nodesBefore, nodesAfter := before.nodeLines(), after.nodeLines()
	gone := func(entry string) bool {
		hostlist, _, _ := strings.Cut(entry, ":")
		return slices.ContainsFunc(namesIn(hostlist), func(name string) bool { return nodesAfter[name] == nil })
	}
	for _, entry := range m.changes.KeptUp {
		if gone(entry) {
			m.drop(entry+" in SuspendExcNodes", "the cluster no longer has that node")
		}
	}
	m.changes.KeptUp = slices.DeleteFunc(m.changes.KeptUp, gone)

	for _, name := range slices.Sorted(maps.Keys(m.changes.Nodes)) {
		if nodesAfter[name] == nil {
			delete(m.changes.Nodes, name)
		} else {
			m.changes.Nodes[name] = m.yield("the node "+name, m.changes.Nodes[name], nodesBefore[name], nodesAfter[name])
		}
	}

	for _, name := range slices.Sorted(maps.Keys(m.changes.Partitions)) {
		change, line := m.changes.Partitions[name], after.partition(name)
		if change.Created == (line != nil) {
			if change.Created {
				m.drop("the partition "+name, "a queue has taken its name")
			}
			delete(m.changes.Partitions, name)
			continue
		}
		change.Settings = m.yield("the queue "+name, change.Settings, before.partition(name), line)
		if after.defaultPartition() != before.defaultPartition() && change.Settings.Get("Default") != "" {
			if change.Settings.IsYes("Default") && name != after.defaultPartition() {
				m.drop("Default=YES of the partition "+name, "an update has changed the default queue")
			}
			change.Settings = change.Settings.without("Default")
		}
		change.Added = slices.DeleteFunc(slices.Clone(change.Added), gone)
		m.changes.Partitions[name] = change
	}
}

// yield drops the changes to settings that differ between two intents.
func (m *merger) yield(owner string, changes, before, after Settings) Settings {
	return slices.DeleteFunc(slices.Clone(changes), func(change Setting) bool {
		value := after.Get(change.Name)
		if value == before.Get(change.Name) {
			return false
		}
		if !strings.EqualFold(value, change.Value) {
			m.drop(fmt.Sprintf("%s=%s of %s", change.Name, change.Value, owner), "an update has changed that setting")
		}
		return true
	})
}

// applyTo returns the file with the changes made.
func (r runTimeChanges) applyTo(intent confFile) (conf confFile) {
	conf.cluster = changed(intent.cluster, r.Cluster)
	if len(r.KeptUp) > 0 {
		static := splitHostlist(intent.cluster.Get("SuspendExcNodes"))
		conf.cluster = conf.cluster.with("SuspendExcNodes", strings.Join(append(static, r.KeptUp...), ","))
	}

	for _, line := range intent.nodes {
		names := namesIn(line.Get("NodeName"))
		if !slices.ContainsFunc(names, func(name string) bool { return len(r.Nodes[name]) > 0 }) {
			conf.nodes = append(conf.nodes, line)
			continue
		}
		for _, name := range names {
			conf.nodes = append(conf.nodes, changed(line.with("NodeName", name), r.Nodes[name]))
		}
	}

	lines := slices.Clone(intent.partitions)
	for _, name := range slices.Sorted(maps.Keys(r.Partitions)) {
		if r.Partitions[name].Created {
			lines = append(lines, Settings{{"PartitionName", name}})
		}
	}
	for _, line := range lines {
		change := r.Partitions[line.Get("PartitionName")]
		if change.Created || len(change.Added)+len(change.Removed) > 0 {
			staying := except(namesIn(line.Get("Nodes")), slices.Concat(change.Removed, change.Added))
			line = line.with("Nodes", hostlistSetting(append(staying, change.Added...)))
		}
		conf.partitions = append(conf.partitions, changed(line, change.Settings))
	}
	return conf
}

func changed(line, changes Settings) Settings {
	return slices.DeleteFunc(changes.over(slices.Clone(line)), func(s Setting) bool { return s.Value == "" })
}

func (s Settings) without(name string) Settings {
	return slices.DeleteFunc(slices.Clone(s), func(setting Setting) bool { return strings.EqualFold(setting.Name, name) })
}

func sortedList(list string) string {
	return strings.Join(slices.Sorted(strings.SplitSeq(list, ",")), ",")
}

// socketNote is what Slurm adds to a node's Gres once the node has registered, as in "gpu:2(S:0)".
var socketNote = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\([^)]*\)`) })

func gresTotals(list string) map[string]uint64 {
	totals := map[string]uint64{}
	for _, entry := range parseGres(socketNote().ReplaceAllString(list, "")) {
		if entry.count > 0 {
			totals[entry.name] += entry.count
		}
	}
	return totals
}
