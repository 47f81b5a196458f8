package slurm

import "testing"

func TestAHoldsNoteKeepsAnAdministratorsComment(t *testing.T) {
	for before, want := range map[string]struct{ held, released string }{
		"":                            {"held by muster: it died", ""},
		"muster: group a: no room":    {"held by muster: it died", ""},
		"ask Ada":                     {"ask Ada; held by muster: it died", "ask Ada"},
		"ask Ada; held by muster: no": {"ask Ada; held by muster: it died", "ask Ada"},
	} {
		job := Job{HasHold: true, Note: Job{Note: before}.NoteWithHold("it\ndied")}
		if job.Note != want.held || job.HoldCause() != "it died" || job.NoteWithoutHold() != want.released {
			t.Errorf("%q became %q, with the cause %q, and then %q", before, job.Note, job.HoldCause(), job.NoteWithoutHold())
		}
		job.HasHold = false
		if cause := job.HoldCause(); cause != "" {
			t.Errorf("a job that has been released has the cause %q", cause)
		}
	}
}
