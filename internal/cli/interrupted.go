package cli

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/pcs/downtime"
)

// describeInterrupted lists jobs by their fate. The lost are all listed, as each needs somebody to act.
func describeInterrupted(jobs []downtime.InterruptedJob) (text string) {
	withFate := func(fate downtime.Fate) []string {
		chosen := slices.DeleteFunc(slices.Clone(jobs), func(job downtime.InterruptedJob) bool { return job.Fate != fate })
		return each(chosen, func(job downtime.InterruptedJob) string {
			line := fmt.Sprintf("%s: job %s (%s) of %s", job.Cluster, job.ID, shorten(job.Name, 40), job.User)
			if time.Since(job.At) > time.Hour {
				line += ", at " + job.At.Local().Format(time.DateTime)
			}
			return printable(line)
		})
	}
	if lost := withFate(downtime.Lost); len(lost) > 0 {
		text += "These jobs did not survive, as they were interactive or forbade a requeue; submit them again:\n  " + strings.Join(lost, "\n  ") + "\n"
	}
	if held := withFate(downtime.Held); len(held) > 0 {
		text += "These jobs were suspended, so they are held; `scontrol release` starts them from the beginning:\n" + indented(held)
	}
	if again := withFate(downtime.StartsAgain); len(again) > 0 {
		text += "These jobs start again from the beginning:\n" + indented(again)
	}
	return text
}
