// Package jobs keeps the jobs on a node from hurting each other, where Slurm does not.
//
// Slurm's node hook tells it when a task begins and when a job ends. It caps each job's processes (confine.go), ranks
// it for the kernel's OOM killer (memory.go), steps in where that would kill the wrong one (evict.go), removes what
// the job leaves behind (leftovers.go), ends users' SSH sessions with their jobs (sessions.go), and records the
// limits that a job has run into (limits.go).
package jobs

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/agent/proc"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/slurm"
)

// Options configures a Keeper.
type Options struct {
	Node             string
	Cores, MemoryMiB int
	// Cgroups is the folder of the node's, or "" if it cannot make any.
	Cgroups   string
	CgroupsV1 bool
	// Runner runs Slurm's commands on the node.
	Runner slurm.Runner
	// Record adds to the node's boot log.
	Record func(link.Entry)
}

// Keeper follows the jobs of one node.
type Keeper struct {
	options Options
	// admitting is held from asking Slurm about a user's jobs until the answer has been acted on. It is taken before mu.
	admitting sync.Mutex

	mu    sync.Mutex
	users map[int]*user
	// watching is true while a goroutine looks for limits, and recorded counts those found.
	watching bool
	recorded int
	// watchingMemory is true while a goroutine compares the tenants' memory with their shares.
	watchingMemory bool
}

// user is one who has jobs or sessions on the node.
type user struct {
	uid  int
	jobs map[int]*job
	// sessions is nil without any.
	sessions *sessions
	// sweepFrom is when the first of them began. What the user has made in memory since goes with their jobs.
	sweepFrom time.Time
}

// tenant is a job, or a user's sessions.
type tenant struct {
	began time.Time
	// share is the part of the node's memory that it has asked for.
	share float64
	// evicted is when it was last killed for passing that, or zero.
	evicted time.Time
}

// job is one of which a task has begun on the node.
type job struct {
	tenant
	id int
	// rank is its processes' oom_score_adj.
	rank int
	// cgroups is nil on a node without any.
	cgroups *jobCgroups
	// limitsMet has those that have been recorded, by name.
	limitsMet map[string]bool
}

// mostJobs bounds what a user can have the agent keep by calling the hook with made-up ids.
const mostJobs = 4096

// New returns a Keeper that knows of no job.
func New(options Options) *Keeper { return &Keeper{options: options, users: map[int]*user{}} }

// userFor returns a user's record, which it makes if there is none. The caller holds k.mu.
func (k *Keeper) userFor(uid int) *user {
	if k.users[uid] == nil {
		k.users[uid] = &user{uid: uid, jobs: map[int]*job{}, sweepFrom: time.Now()}
	}
	return k.users[uid]
}

// TaskBegins confines a task of a user's, which has yet to run its program.
func (k *Keeper) TaskBegins(uid int, call slurm.NodeHookCall) error {
	task := call.Parent
	if owner, err := proc.Owner(task); err != nil || owner != uid {
		return fmt.Errorf("the user %d has no process %d", uid, task)
	}
	id, err := k.jobOf(task, call.JobID)
	if err != nil {
		return err
	}

	k.mu.Lock()
	defer k.mu.Unlock()
	u := k.userFor(uid)
	if u.jobs[id] == nil && len(u.jobs) < mostJobs {
		share := k.shareOf(call)
		u.jobs[id] = &job{tenant: tenant{began: time.Now(), share: share}, id: id, rank: rankByShare(share), limitsMet: map[string]bool{}}
	}
	j := u.jobs[id]
	if j == nil {
		return fmt.Errorf("the user %d has %d jobs here", uid, mostJobs)
	}
	if !k.watching {
		k.watching = true
		go k.watchLimits()
	}
	err = errors.Join(adjustOOMScore(task, j.rank), k.confine(uid, j, task))
	k.beginWatchingMemory()
	return err
}

// RanOutOfMemory reports whether a process of a user's job has been killed for its memory.
func (k *Keeper) RanOutOfMemory(uid, jobID int) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	u := k.users[uid]
	if u == nil || u.jobs[jobID] == nil {
		return false
	}
	return !u.jobs[jobID].evicted.IsZero() || u.jobs[jobID].cgroups.hadOOMKill()
}

// JobEnds clears up after a job. Slurm gives its CPUs to no other until this returns.
func (k *Keeper) JobEnds(ctx context.Context, uid, jobID int) error {
	k.recordLimits()
	k.mu.Lock()
	u := k.users[uid]
	var ended *job
	if u != nil {
		ended = u.jobs[jobID]
		delete(u.jobs, jobID)
	}
	k.mu.Unlock()
	if u == nil {
		return nil
	}
	// Processes go first, as they could make more files.
	var errs []error
	switch {
	case ended == nil:
	case ended.cgroups != nil:
		errs = append(errs, ended.cgroups.remove(ctx))
	default:
		killStrays(uid, jobID)
	}
	errs = append(errs, k.endSessionsIfJobless(ctx, u))
	from, until := k.takeSweepSpan(u)
	return errors.Join(append(errs, sweep(uid, from, until))...)
}

// takeSweepSpan returns the time in which only jobs that have ended can have made a user's files.
// It forgets a user who has nothing left on the node.
func (k *Keeper) takeSweepSpan(u *user) (from, until time.Time) {
	k.mu.Lock()
	defer k.mu.Unlock()
	until = time.Now().Add(clockGrain)
	for _, j := range u.jobs {
		if j.began.Before(until) {
			until = j.began
		}
	}
	if u.sessions != nil && u.sessions.began.Before(until) {
		until = u.sessions.began
	}
	if len(u.jobs) == 0 && u.sessions == nil && k.users[u.uid] == u {
		delete(k.users, u.uid)
	}
	return u.sweepFrom.Add(-clockGrain), until.Add(-clockGrain)
}
