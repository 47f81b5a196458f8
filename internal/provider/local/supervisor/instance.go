package supervisor

import (
	"cmp"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/provider"
)

// instance is the record of one container, from before it starts until nothing of it is left.
type instance struct {
	id     string
	limits provider.Resources
	binds  []Bind
	cgroup string
	// isTask is true for a container that has no address and is not listed.
	isTask bool

	// launched is closed when the launch is over, whether or not it succeeded.
	launched chan struct{}
	// exited is closed once status shows the end of the first process.
	exited chan struct{}
	// removing is held through each attempt at a termination. Only other such attempts wait for it.
	removing sync.Mutex

	// imageLock and netns belong to the launch, and after it to whoever holds removing.
	imageLock *os.File
	// netns outlasts the first process, so that until the instance is
	// terminated its address refuses connections instead of timing out.
	netns *namespace

	// The rest is guarded by supervisor.mu.
	status Instance
	output *output
	layers []layer
	// pid is zero until the first process has started, and again once it has been reaped.
	pid         int
	reaped      bool
	terminating bool
	// killedBecause is set if it was killed for being broken.
	killedBecause string
}

func newInstance(launch Launch) *instance {
	return &instance{
		id: launch.Instance.ID, limits: launch.Limits, binds: launch.Binds, cgroup: launch.Cgroup, status: launch.Instance,
		launched: make(chan struct{}), exited: make(chan struct{}),
	}
}

// awaitExit reports whether the first process ended within the limit.
func (inst *instance) awaitExit(limit time.Duration) bool {
	select {
	case <-inst.exited:
		return true
	case <-time.After(limit):
		return false
	}
}

// recordOf returns nil for an instance that does not exist.
func (s *supervisor) recordOf(id string) *instance {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.instances[id]
}

func (s *supervisor) statusOf(inst *instance) Instance {
	s.mu.Lock()
	defer s.mu.Unlock()
	return inst.status
}

// list includes the instances that are being launched or terminated, and waits for none of them.
func (s *supervisor) list(filter Filter) []Instance {
	var list []Instance
	add := func(inst *instance) {
		if inst != nil && !inst.isTask && filter.matches(inst.status) {
			list = append(list, inst.status)
		}
	}
	s.mu.Lock()
	if filter.ID != "" {
		add(s.instances[filter.ID])
	} else {
		for _, inst := range s.instances {
			add(inst)
		}
	}
	s.mu.Unlock()
	if filter.Measured {
		for i := range list {
			list[i].Disks = s.containers.diskUsage(list[i].ID)
		}
	}
	slices.SortFunc(list, func(a, b Instance) int { return cmp.Compare(a.ID, b.ID) })
	return list
}

// find returns an instance once its launch is over, or nothing if that failed.
func (s *supervisor) find(id string) []Instance {
	for {
		inst := s.recordOf(id)
		if inst == nil {
			return nil
		}
		<-inst.launched
		// After a failure, another launch may have taken the id.
		if s.recordOf(id) == inst {
			return []Instance{s.statusOf(inst)}
		}
	}
}

// reaped is told of the end of every orphan in the pid namespace. Among those are the containers' first processes.
func (s *supervisor) reaped(pid, code int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, inst := range s.instances {
		if inst.reaped {
			continue
		}
		// A process can end before its launch has noted its id.
		if inst.pid == pid || inst.pid == 0 && s.containers.firstPID(inst.id) == pid {
			inst.pid, inst.reaped = 0, true
			// The last of the output may take a moment, which the reaper must not wait for.
			go s.recordExit(inst, inst.output, code)
			return
		}
	}
}

func (s *supervisor) recordExit(inst *instance, output *output, code int) {
	text := output.finish()
	s.mu.Lock()
	defer s.mu.Unlock()
	if inst.killedBecause != "" {
		text += "\n" + inst.killedBecause
	}
	inst.status.Exited, inst.status.Code, inst.status.Output = true, code, text
	close(inst.exited)
	// The end of a task, or of an instance that is being terminated, is told in a reply.
	if !inst.terminating && !inst.isTask {
		s.changes.Announce(inst.status.Network)
	}
}
