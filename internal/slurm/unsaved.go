package slurm

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/protocol/link"
)

// unsavedDir, in StateDir, has a folder with the script and environment of each job that slurmctld forgot.
const unsavedDir = "unsaved"

// jobStateFile, in StateDir, is slurmctld's saved queue.
const jobStateFile = "job_state"

// jobStateFile starts with this text and its length, then the protocol's version, here
// that of 24.11, a time of eight bytes, and the id that the next job will get.
const (
	jobStateHeader = "\x00\x00\x00\x11PROTOCOL_VERSION\x00" + "\x2a\x00"
	nextIDOffset   = len(jobStateHeader) + 8
)

// setAsideUnsavedJobs is for the moment before slurmctld starts. slurmctld writes a job's
// script before it answers sbatch, and its queue up to five seconds later. Killed in between, it
// would delete the script and give the job's id to another. This keeps the script, and spends
// the id, and all up to highestID. A file of any other version is left as it is.
func setAsideUnsavedJobs(stateDir string, highestID int) (unsaved []link.ForgottenJob, err error) {
	path := filepath.Join(stateDir, jobStateFile)
	state, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = state.Close() }() // a write is synced first
	header := make([]byte, nextIDOffset+4)
	if _, err := io.ReadFull(state, header); err != nil || !bytes.HasPrefix(header, []byte(jobStateHeader)) {
		return nil, errors.New("job_state does not start as Slurm 24.11's does")
	}
	saved := int(binary.BigEndian.Uint32(header[nextIDOffset:]))
	// Ids start again at the first after the last, and then old jobs have higher ones than the next.
	isNew := func(id int) bool { return id >= saved && id-saved <= maxUnsavedJobs }

	var ids []int
	dirs, _ := filepath.Glob(filepath.Join(stateDir, "hash.[0-9]", "job.*")) // the pattern is sound
	for _, dir := range dirs {
		if id, err := strconv.Atoi(strings.TrimPrefix(filepath.Base(dir), "job.")); err == nil && isNew(id) {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	next := saved
	if isNew(highestID) {
		next = highestID + 1
	}
	for _, id := range ids {
		name := strconv.Itoa(id)
		dir, kept := filepath.Join(stateDir, "hash."+strconv.Itoa(id%10), "job."+name), filepath.Join(stateDir, unsavedDir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(kept), 0o700), os.RemoveAll(kept), os.Rename(dir, kept)); err != nil {
			return unsaved, err
		}
		unsaved, next = append(unsaved, link.ForgottenJob{Ref: name, At: time.Now().UTC(), Script: kept}), max(next, id+1)
	}
	if next == saved {
		return nil, nil
	}
	before, err := state.Stat()
	if err != nil {
		return unsaved, err
	}
	_, err = state.WriteAt(binary.BigEndian.AppendUint32(nil, uint32(next)), int64(nextIDOffset))
	// The file's time must go on saying when the queue was saved.
	return unsaved, errors.Join(err, state.Sync(), os.Chtimes(path, time.Time{}, before.ModTime()))
}

// pruneUnsavedJobs deletes the scripts of jobs that are no longer told of.
func pruneUnsavedJobs(stateDir string) (err error) {
	dirs, _ := filepath.Glob(filepath.Join(stateDir, unsavedDir, "*")) // the pattern is sound
	for _, dir := range dirs {
		if info, statErr := os.Stat(dir); statErr == nil && time.Since(info.ModTime()) > ForgottenLifetime {
			err = errors.Join(err, os.RemoveAll(dir))
		}
	}
	return err
}

// RestartDelay is how long slurmctld must wait to start, if another has run before it.
// It launches again a job whose start the last had not saved, and slurmd fails
// a job that is launched in the same second of the clock in which it was ended.
func RestartDelay(stateDir string, now time.Time) time.Duration {
	if _, err := os.Stat(filepath.Join(stateDir, jobStateFile)); errors.Is(err, fs.ErrNotExist) {
		return 0
	}
	return now.Truncate(time.Second).Add(time.Second).Sub(now)
}

// maxUnsavedJobs is more ids than slurmctld can give out between two saves.
const maxUnsavedJobs = 1 << 20
