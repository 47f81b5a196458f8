package main

import (
	"encoding/json"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/pcs/diagnosis"
	"github.com/muster-hpc/muster/internal/pcs/history"
	"github.com/muster-hpc/muster/test/rig"
)

// coldSteps lie between the moments that coldMoments finds.
var coldSteps = []string{
	"sbatch, and the wait for Slurm's next pass",
	"The prolog calls; Muster reads Slurm and plans",
	"The container and its agent start",
	"The agent registers",
	"slurmd starts, and Slurm hears from it",
	"The prolog ends, and Slurm starts the script",
}

// coldChart gathers how long each step of a cold start takes.
type coldChart map[string]times

// add takes a job that has just run on a new node of a group, from the logs that any user has.
func (chart coldChart) add(c *rig.Cluster, group string, job span) {
	moments := coldMoments(c, group, job)
	for i, step := range coldSteps {
		chart[step] = append(chart[step], moments[i+1].Sub(moments[i]).Seconds())
	}
}

func coldMoments(c *rig.Cluster, group string, job span) []time.Time {
	type line struct {
		at   time.Time
		text string
	}
	var lines []line
	for text := range strings.Lines(c.Run("logs", c.Name, "--type", "scheduler", "--last", "100", "--json")) {
		var record history.SchedulerRecord
		c.Check(json.Unmarshal([]byte(text), &record))
		lines = append(lines, line{time.UnixMilli(record.Timestamp), record.Message})
	}
	var events []diagnosis.Event
	c.JSON(&events, "logs", c.Name, group)
	for _, event := range events {
		lines = append(lines, line{event.Time, event.Status + event.Text})
	}

	moments, node := []time.Time{job.from}, group+"-1"
	// Either of Slurm's schedulers may start the job. In 24.11, _schedule logs
	// "Allocate JobId=7 NodeList=cold-1", and backfill's _start_job "Started JobId=7 in cold on cold-1".
	allocated := `(NodeList=|Started JobId=\d+ in \S+ on )` + node
	for _, pattern := range []string{allocated, "LAUNCHED", "first boot", "starting slurmd", "Node " + node + " now responding"} {
		words := regexp.MustCompile(pattern)
		i := slices.IndexFunc(lines, func(l line) bool { return l.at.After(job.from) && words.MatchString(l.text) })
		if i < 0 {
			c.Check(fmt.Errorf("no log of the cold start matches %q", pattern))
		}
		moments = append(moments, lines[i].at)
	}
	return append(moments, job.to)
}

// String draws each step's mean, after those before it.
func (chart coldChart) String() string {
	const secondsPerMark = 0.02
	var text strings.Builder
	var elapsed float64
	for _, step := range coldSteps {
		mean := chart[step].mean()
		before := int(math.Round(elapsed / secondsPerMark))
		elapsed += mean
		marks := max(1, int(math.Round(elapsed/secondsPerMark))-before)
		fmt.Fprintf(&text, "%-47s %4.0f ms %s%s\n", step, 1000*mean, strings.Repeat(" ", before), strings.Repeat("█", marks))
	}
	return fmt.Sprintf("A cold start, in means (n=%d):\n\n```\n%s```", len(chart[coldSteps[0]]), &text)
}
