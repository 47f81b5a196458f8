package slurm

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/protocol/link"
)

func logLine(seconds float64, text string) string {
	return "[" + after(seconds).Format("2006-01-02T15:04:05.000-07:00") + "] " + text + "\n"
}

func launchLine(seconds float64, job int) string {
	return logLine(seconds, fmt.Sprintf("Launching batch job %d for UID 1000", job))
}

func endLine(seconds float64, job, status int) string {
	return logLine(seconds, fmt.Sprintf("[%[1]d.batch] job %[1]d completed with slurm_rc = 0, job_rc = %[2]d", job, status))
}

var oldLine = logLine(-99, "slurmd version 24.11.5 started")

// fateOf says whether a job's run began, and its wait status.
func fateOf(log string, job int) string {
	fate := fateInLog(log, link.ForgottenRun{JobID: job, LaunchedAt: savedAt})
	if fate.WaitStatus == nil {
		return fmt.Sprint(fate.Begun, " unknown")
	}
	return fmt.Sprint(fate.Begun, " ", *fate.WaitStatus)
}

func TestANodesLogTellsOfTheRightRun(t *testing.T) {
	launched := oldLine + launchLine(0.1, 7)
	failedLaunch := logLine(1, "[7.batch] job 7 completed with slurm_rc = 4020, job_rc = 0")
	for log, want := range map[string]string{
		launched + endLine(5, 7, 768): "true 768",
		launched:                      "true unknown",
		launched + endLine(5, 17, 0):  "true unknown",
		launched + failedLaunch:       "true unknown",
		launched + logLine(5, "[7.batch] job 7 abort completed"):           "true unknown",
		oldLine + launchLine(-9, 7) + endLine(-3, 7, 0):                    "false unknown",
		oldLine + launchLine(-9, 7) + endLine(-3, 7, 0) + launchLine(0, 7): "true unknown",
		oldLine + logLine(0, "[6.batch] starting")[:40] + launchLine(0, 7): "true unknown",
		logLine(60, "after a rotation"):                                    "true unknown",
	} {
		if got := fateOf(log, 7); got != want {
			t.Errorf("got %s, want %s, of:\n%s", got, want, log)
		}
	}
}

// tangles returns the two ways in which two lines can be written, when each is cut in two and the first is interrupted.
func tangles(first, second string, firstCut, secondCut int) []string {
	return []string{
		first[:firstCut] + second + first[firstCut:],
		first[:firstCut] + second[:secondCut] + first[firstCut:] + second[secondCut:],
	}
}

// tanglesOfThree adds those in which a third writer comes between the halves.
func tanglesOfThree(first, second string, cut int) []string {
	a1, a2, b1, b2, third := first[:cut], first[cut:], second[:cut], second[cut:], logLine(5, "[9.0] done with step")
	return append(tangles(first, second, cut, cut),
		a1+third+b1+a2+b2, a1+third+b1+a2+third+b2, a1+third+b1+b2+a2, a1+b1+third+a2+b2, a1+b1+third+b2+a2, a1+b1+a2+third+b2)
}

var twoLaunches = oldLine + launchLine(0, 34) + launchLine(0, 35)

func TestJobsThatSucceedTogetherAreKnownToHaveHoweverTheirLinesAreTorn(t *testing.T) {
	first, second := endLine(5, 34, 0), endLine(5, 35, 0)
	for cut := 1; cut < len(first); cut++ {
		for _, otherCut := range []int{cut, 1, len(second) - cut} {
			for _, torn := range tangles(first, second, cut, otherCut) {
				if got := fateOf(twoLaunches+torn, 34) + ", " + fateOf(twoLaunches+torn, 35); got != "true 0, true 0" {
					t.Fatalf("got %s of:\n%s", got, torn)
				}
			}
		}
	}
}

func TestATornLineNeverGivesAJobTheStatusOfAnother(t *testing.T) {
	succeeds := endLine(5, 34, 0)
	for other, status := range map[string]string{
		endLine(5, 35, 256):                             "true 256",
		endLine(5, 35, 2560):                            "true 2560",
		logLine(5, "[35.batch] job 35 abort completed"): "true unknown",
	} {
		for cut := 1; cut < min(len(succeeds), len(other)); cut++ {
			for _, torn := range slices.Concat(tanglesOfThree(succeeds, other, cut), tanglesOfThree(other, succeeds, cut)) {
				for job, want := range map[int]string{34: "true 0", 35: status} {
					if got := fateOf(twoLaunches+torn, job); got != want && got != "true unknown" {
						t.Fatalf("job %d: got %s, want %s, of:\n%s", job, got, want, torn)
					}
				}
			}
		}
	}
}

func TestBothHalvesOfATornLineAreFetched(t *testing.T) {
	path, end := filepath.Join(t.TempDir(), "log"), endLine(5, 34, 0)
	others := func(count int) string { return strings.Repeat(logLine(1, "[9.0] done with step"), count) }
	write := func(path, text string) {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	write(path+".1", twoLaunches+others(100))
	for _, cut := range []int{10, strings.Index(end, "4.batch"), strings.Index(end, " 34 completed")} {
		write(path, others(100)+end[:cut]+others(tearSpan)+end[cut:]+others(100))
		for job, want := range map[int]string{34: "true 0", 36: "false unknown"} {
			log, err := exec.CommandContext(t.Context(), "sh", "-c", readStepLog, "sh", path, fmt.Sprint(job), fmt.Sprint(tearSpan)).Output()
			if got := fateOf(string(log), job); got != want || err != nil || strings.Count(string(log), "\n") > 100 {
				t.Errorf("job %d: got %s (%v), want %s, of:\n%s", job, got, err, want, log)
			}
		}
	}
}
