package diagnosis

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

// booting names those of the instances that Slurm has not yet heard from, and says what the oldest of them is doing.
func (f Facts) booting(instances []*cluster.Instance) []Cause {
	instances = slices.DeleteFunc(slices.Clone(instances), func(i *cluster.Instance) bool { return !i.State.Before(cluster.Running) })
	if len(instances) == 0 {
		return nil
	}
	slices.SortStableFunc(instances, func(a, b *cluster.Instance) int { return a.LaunchedAt.Compare(b.LaunchedAt) })
	var names []string
	for _, i := range instances {
		names = append(names, i.Hostname)
	}
	oldest := instances[0]
	cause := Cause{
		Text: nodesAre(names) + " booting.", InstanceID: oldest.ID,
		Fix: fmt.Sprintf("`muster logs -f %s %s` follows the boot.", f.Cluster.Name, oldest.Hostname),
	}
	if step := f.lastStep(oldest.ID); step.running {
		cause.Text += fmt.Sprintf(" The %s step %q has run for %s.", step.Stage, step.Name, time.Since(step.Time).Round(time.Second))
		cause.Output = step.output
	}
	return []Cause{cause}
}

// failedBoots describes a group's last failed boot, and says whether the failures have paused the group.
func (f Facts) failedBoots(g *cluster.Group) Cause {
	breaker := g.Boots.Breaker
	cause := Cause{
		InstanceID: breaker.InstanceID,
		Output:     f.lastStep(breaker.InstanceID).output,
		Fix: fmt.Sprintf("`muster logs %s %s` shows the whole boot, and `muster rehearse %s %s --script FILE` tries a fix.",
			f.Cluster.Name, breaker.InstanceID, f.Cluster.Name, g.Name),
	}
	if breaker.Paused() {
		cause.Text = fmt.Sprintf("Launches of the group %s are paused after %s.", g.Name, breaker.Tally())
		cause.Fix += fmt.Sprintf(" Then update the group, or run `muster resume %s %s`.", f.Cluster.Name, g.Name)
	} else {
		cause.Text = fmt.Sprintf("The group %s has had %d of the %d failed boots in a row that would pause it.",
			g.Name, breaker.Failures, cluster.PauseAfter)
	}
	cause.Text += fmt.Sprintf(" On %s, %s.", breaker.Node, breaker.Detail)
	return cause
}

// A cause shows at most this much of the end of a step's output.
const (
	lastLines = 10
	lastBytes = 2048
)

// bootStep is a step of a boot, such as a script.
type bootStep struct {
	// Entry is the one that began the step, or that failed the boot.
	link.Entry
	running bool
	output  string
}

// lastStep returns the step that an instance ran last, or is running.
func (f Facts) lastStep(instanceID string) bootStep {
	// If the boot log cannot be read, the rest of the explanation is still worth giving.
	entries, _ := f.BootLogs.All(f.Cluster.ID, instanceID)
	var last bootStep
	outputs := map[string]string{}
	for _, entry := range entries {
		switch entry.Kind {
		case link.EntryStart:
			last = bootStep{Entry: entry, running: true}
			// A step runs again after a reboot, and only its latest output is wanted.
			outputs[entry.Step()] = ""
		case link.EntryOutput:
			text := outputs[entry.Step()] + entry.Text
			outputs[entry.Step()] = text[max(0, len(text)-lastBytes):]
		case link.EntryEnd:
			last.running = false
		case link.EntryFailed:
			last = bootStep{Entry: entry}
		}
	}
	lines := strings.Split(strings.TrimRight(outputs[last.Step()], "\n"), "\n")
	last.output = strings.Join(lines[max(0, len(lines)-lastLines):], "\n")
	return last
}
