package slurm

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/muster-hpc/muster/internal/lib/disk"
)

// stateFile is a file in which slurmctld 24.11 saves something, and which it reads as it starts.
type stateFile struct {
	name string
	// holds is what goes with it, for the administrator.
	holds string
	// cachesDatabase marks a copy of what slurmdbd has. With accounting, slurmctld reads it only when slurmdbd is away.
	cachesDatabase bool
}

const (
	clusterNameFile  = "clustername"
	reservationsFile = "resv_state"
	// earlierSuffix names the save before the last, which slurmctld reads by itself only if the last is missing.
	earlierSuffix = ".old"
)

// stateFiles are in order of what it costs to lose them, the cheapest first. The
// order matters: a fault that takes two files to show goes with either.
var stateFiles = []stateFile{
	{name: "last_config_lite", holds: "nothing that matters"},
	{name: "fed_mgr_state", holds: "nothing that matters"},
	{name: clusterNameFile, holds: "nothing that matters"},
	{name: "last_tres", holds: "nothing that matters", cachesDatabase: true},
	{name: "assoc_mgr_state", holds: "nothing that matters", cachesDatabase: true},
	{name: "priority_last_decay_ran", holds: "the time at which usage last decayed"},
	{name: "trigger_state", holds: "the triggers set with strigger"},
	{name: "part_state", holds: "changes made to queues with scontrol, such as closing one"},
	{name: "qos_usage", holds: "the usage counted against each QOS"},
	{name: "assoc_usage", holds: "the usage counted for fair share and accounts' limits"},
	{name: reservationsFile, holds: "the reservations"},
	{name: "dbd.messages", holds: "the accounting records that were waiting for slurmdbd"},
	{name: "node_state", holds: "the nodes' drains, downs and reasons"},
	{name: jobStateFile, holds: "the queue"},
}

// stateChange is one way to do without a file: to take the save before it, or to have none.
type stateChange struct {
	stateFile
	toEarlier bool
}

// possibleChanges lists the changes that a folder allows, the cheapest first.
// To do without the queue is never one, as Slurm would kill every running job.
func possibleChanges(stateDir string, accounting bool) (changes []stateChange) {
	for _, file := range stateFiles {
		path := filepath.Join(stateDir, file.name)
		if disk.Exists(path) && disk.Exists(path+earlierSuffix) {
			changes = append(changes, stateChange{file, true})
		}
		indispensable := file.name == jobStateFile || file.cachesDatabase && accounting
		if (disk.Exists(path) || disk.Exists(path+earlierSuffix)) && !indispensable {
			changes = append(changes, stateChange{file, false})
		}
	}
	return changes
}

// setAsidePrefix starts the name of each file that a repair has set aside, in StateDir.
// They are renamed in place, as a new folder would need room on the disk.
const setAsidePrefix = "set-aside."

func setAsidePath(stateDir string, at time.Time, name string) string {
	return filepath.Join(stateDir, setAsidePrefix+at.UTC().Format("20060102-150405.")+name)
}

// apply makes the change to the real state, erasing nothing, and returns a sentence on it.
func (c stateChange) apply(stateDir string, at time.Time) (string, error) {
	path, aside := filepath.Join(stateDir, c.name), setAsidePath(stateDir, at, c.name)
	if err := renameIfThere(path, aside); err != nil {
		return "", err
	}
	if !c.toEarlier {
		return fmt.Sprintf("It set %s aside as %s, which lost %s.", c.name, aside, c.holds), renameIfThere(path+earlierSuffix, aside+earlierSuffix)
	}
	earlier, err := os.Stat(path + earlierSuffix)
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("It set %s aside as %s, and went back to the save of %s. The file holds %s; later changes are lost.",
		c.name, aside, earlier.ModTime().UTC().Format("2006-01-02 15:04:05 UTC"), c.holds), os.Rename(path+earlierSuffix, path)
}

func renameIfThere(from, to string) error {
	if err := os.Rename(from, to); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return nil
}
