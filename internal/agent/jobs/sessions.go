package jobs

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/muster-hpc/muster/internal/agent/proc"
	"github.com/muster-hpc/muster/internal/slurm"
)

// sessions are a user's logins by SSH. They last until the user's last job on the node has ended,
// as nothing tells which of several jobs a login is for.
type sessions struct {
	tenant
	// daemons has the sshd of each.
	daemons []proc.Identity
	// meter has them too, and all that they start, on a node with cgroups.
	meter meter
}

// ErrNoJob refuses a login.
var ErrNoJob = errors.New("the user has no job on this node")

// Adopt ties a login to its user's jobs on the node. Sshd is the process that will start the user's shell.
func (k *Keeper) Adopt(ctx context.Context, uid, sshd int) error {
	k.admitting.Lock()
	defer k.admitting.Unlock()
	hasJob, err := slurm.HasJobOn(ctx, k.options.Runner, uid, k.options.Node)
	if err != nil {
		return err
	}
	if !hasJob {
		return ErrNoJob
	}
	daemon, err := proc.Identify(sshd)
	if err != nil {
		return err
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	u := k.userFor(uid)
	if u.sessions == nil {
		u.sessions = &sessions{tenant: tenant{began: time.Now()}}
	}
	u.sessions.daemons = append(slices.DeleteFunc(u.sessions.daemons, proc.Identity.HasEnded), daemon)
	// A session has asked for no memory, so it is the first to be killed.
	err = errors.Join(adjustOOMScore(sshd, killedFirst), k.confineSession(u, sshd))
	k.beginWatchingMemory()
	return err
}

func (k *Keeper) confineSession(u *user, sshd int) error {
	if k.options.Cgroups == "" {
		return nil
	}
	in := func(parent string) string {
		return filepath.Join(k.options.Cgroups, parent, fmt.Sprintf("muster-ssh-%d.scope", u.uid))
	}
	m := meter{processes: in("system.slice"), memory: in("system.slice")}
	if k.options.CgroupsV1 {
		m = meter{processes: in("pids"), memory: in("memory")}
	}
	u.sessions.meter = m
	var errs []error
	for _, folder := range m.folders() {
		errs = append(errs, os.MkdirAll(folder, 0o755), os.WriteFile(folder+"/cgroup.procs", []byte(strconv.Itoa(sshd)), 0))
	}
	return errors.Join(append(errs, k.capProcesses(m.processes))...)
}

func (k *Keeper) endSessionsIfJobless(ctx context.Context, u *user) error {
	k.admitting.Lock()
	defer k.admitting.Unlock()
	k.mu.Lock()
	open, hasTasks := u.sessions, len(u.jobs) > 0
	k.mu.Unlock()
	if open == nil {
		return nil
	}
	// Only Slurm knows of a job that has run no task here.
	hasJob, err := slurm.HasJobOn(ctx, k.options.Runner, u.uid, k.options.Node)
	if hasJob || err != nil && hasTasks {
		return err
	}
	k.mu.Lock()
	u.sessions = nil
	k.mu.Unlock()
	for _, daemon := range open.daemons {
		proc.KillAll(daemon.Family)
	}
	return errors.Join(err, open.meter.remove(ctx))
}
