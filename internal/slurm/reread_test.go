package slurm

import "testing"

func TestOnlyASlurmctldThatHasSavedAndNotLeftHasStoppedHalfway(t *testing.T) {
	first, worker, saver := thread{"1", "slurmctld"}, thread{"2", "worker[1]"}, thread{"3", savingThread}
	running := []thread{first, worker, saver}
	for state, test := range map[string]struct {
		before, now []thread
		want        bool
	}{
		"hung after its last save":           {running, []thread{first, worker}, true},
		"still saving":                       {running, running, false},
		"slow to read its state back":        {running, []thread{first, {"4", "worker[1]"}}, false},
		"dead":                               {running, nil, false},
		"a Slurm that names no thread to go": {[]thread{first, worker}, []thread{first, worker}, false},
	} {
		if got := hasStoppedHalfway(test.before, test.now); got != test.want {
			t.Errorf("%s: got %v", state, got)
		}
	}
}
