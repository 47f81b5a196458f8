package slurm

import (
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestUnsavedJobsKeepTheirScriptsAndIDs(t *testing.T) {
	dir := t.TempDir()
	state := func(next uint32) string {
		return string(binary.BigEndian.AppendUint32([]byte(jobStateHeader+"tttttttt"), next)) + "the jobs"
	}
	err := os.WriteFile(filepath.Join(dir, "job_state"), []byte(state(12)), 0o600)
	for _, job := range []string{"hash.1/job.11", "hash.2/job.12", "hash.4/job.14", "hash.0/job.67000000"} {
		err = errors.Join(err, os.MkdirAll(filepath.Join(dir, job), 0o700))
	}
	unsaved, firstErr := setAsideUnsavedJobs(dir, 13)
	again, secondErr := setAsideUnsavedJobs(dir, 13)
	if err := errors.Join(err, firstErr, secondErr); err != nil {
		t.Fatal(err)
	}
	left, _ := filepath.Glob(dir + "/*/*")
	if got := strings.ReplaceAll(strings.Join(left, " "), dir+"/", ""); got != "hash.0/job.67000000 hash.1/job.11 unsaved/12 unsaved/14" {
		t.Errorf("the jobs' folders are %s", got)
	}
	if got, _ := os.ReadFile(filepath.Join(dir, "job_state")); string(got) != state(15) {
		t.Errorf("job_state is %q, want %q", got, state(15))
	}
	if len(unsaved) != 2 || unsaved[1].Ref != "14" || len(again) != 0 {
		t.Errorf("the unsaved jobs are %v, and then %v", unsaved, again)
	}
}

func TestAQueueOfAnotherVersionIsNeverPatched(t *testing.T) {
	path, state := filepath.Join(t.TempDir(), "job_state"), "\x00\x00\x00\x11PROTOCOL_VERSION\x00\x2b\x00tttttttt\x00\x00\x00\x05"
	if err := os.WriteFile(path, []byte(state), 0o600); err != nil {
		t.Fatal(err)
	}
	_, err := setAsideUnsavedJobs(filepath.Dir(path), 9)
	if got, _ := os.ReadFile(path); err == nil || string(got) != state {
		t.Errorf("job_state is %q, and the error %v", got, err)
	}
}

func TestOnlyARestartWaitsForTheNextSecond(t *testing.T) {
	dir, now := t.TempDir(), time.Unix(1e9, int64(300*time.Millisecond))
	if got := RestartDelay(dir, now); got != 0 {
		t.Errorf("a new cluster waits %s", got)
	}
	if err := os.WriteFile(filepath.Join(dir, "job_state"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if got := RestartDelay(dir, now); got != 700*time.Millisecond {
		t.Errorf("a restart waits %s, want 700ms", got)
	}
}
