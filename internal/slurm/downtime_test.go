package slurm

import (
	"fmt"
	"testing"
)

func TestPlanEvacuation(t *testing.T) {
	e := PlanEvacuation([]Job{
		{Ref: "1", State: JobRunning, Requeues: true},
		{Ref: "2_3", State: JobSuspended, Requeues: true},
		{Ref: "2_[4-9]", State: JobPending, Requeues: true},
		{Ref: "3", State: JobStopped},
		{Ref: "4", State: JobConfiguring},
		{Ref: "5", State: JobConfiguring, Interactive: true},
		{Ref: "6", State: JobCompleting, Requeues: true},
		// Slurm would requeue one component, and leave the other running.
		{Ref: "7", Label: "7+0", State: JobRunning, Requeues: true},
		{Ref: "7", Label: "7+1", State: JobRunning},
	})
	const want = "requeue [1 2_3], cancel [3 5 7 7], send back [4]"
	if got := fmt.Sprintf("requeue %v, cancel %v, send back %v", RefsOf(e.Requeue), RefsOf(e.Cancel), RefsOf(e.SendBack)); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
