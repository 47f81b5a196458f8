package diagnosis

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/protocol/link"
)

// ExplainForgotten says what became of a job, if a crash of slurmctld has lost it or one of its tasks.
func (f Facts) ExplainForgotten(id int, forgotten []link.ForgottenJob) (explanation Explanation, found bool) {
	for _, job := range forgotten {
		if number, _, _ := strings.Cut(job.Ref, "_"); number != strconv.Itoa(id) {
			continue
		}
		when := job.At.UTC().Format(time.DateTime) + " UTC"
		cause := Cause{
			Text: fmt.Sprintf("slurmctld crashed at %s, before it had saved the job. If it had started, it was ended.", when),
			Fix:  "Submit it again.",
		}
		if job.Cancelled {
			cause.Text = fmt.Sprintf("Job %s had just started when slurmctld crashed, at %s. "+
				"Slurm forgot that run, and the job forbids a second (--no-requeue), so it was cancelled.", job.Ref, when)
			cause.Fix = "Look at what it had written, and submit it again."
		} else if job.Script != "" {
			cause.Fix += fmt.Sprintf(" `muster exec %s --node controller --user root -- cat %s/script` prints its script.",
				f.Cluster.Name, job.Script)
		}
		explanation.Causes = append(explanation.Causes, cause)
	}
	explanation.Summary = fmt.Sprintf("Job %d was lost in a crash of slurmctld.", id)
	return explanation, len(explanation.Causes) > 0
}
