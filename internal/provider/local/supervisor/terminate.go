package supervisor

import (
	"errors"
	"fmt"
	"os"
)

// terminate makes one attempt to remove an instance. If that fails, the instance
// stays listed and keeps its address and its share of the host until a repeat succeeds.
// It holds no lock that a request for another instance, or a listing, needs.
func (s *supervisor) terminate(id string) error {
	inst := s.recordOf(id)
	if inst == nil {
		return nil
	}
	<-inst.launched
	inst.removing.Lock()
	defer inst.removing.Unlock()
	if s.recordOf(id) != inst {
		return nil // Its launch failed, or an earlier attempt succeeded.
	}
	if err := s.kill(inst); err != nil {
		return err
	}
	if err := s.cleanUp(inst); err != nil {
		return err
	}
	s.forget(inst)
	return nil
}

// kill ends a container's first process and waits for that. The kernel ends all its other processes first.
func (s *supervisor) kill(inst *instance) error {
	// The signal is sent under the lock, so that it never goes to an id that reaped has given up.
	s.mu.Lock()
	inst.terminating = true
	running := inst.pid != 0
	if running {
		s.containers.kill(inst.pid)
	}
	s.mu.Unlock()

	s.containers.thaw(inst.cgroup)
	if running && !inst.awaitExit(s.killTimeout) {
		return fmt.Errorf("instance %s still runs a minute after SIGKILL; a process may be stuck on a file system, or frozen", inst.id)
	}
	return nil
}

// cleanUp removes whichever of a dead container's link, cgroup and disk exist. It can be repeated.
func (s *supervisor) cleanUp(inst *instance) error {
	s.cleaning.acquire()
	defer s.cleaning.release()

	var linkErr error
	if !inst.isTask {
		// The kernel would remove the link with the namespace, but too late for a successor at the same address.
		linkErr = s.networks.disconnect(s.statusOf(inst).Address)
	}
	cgroupErr := s.containers.removeCgroup(inst.cgroup)
	if err := errors.Join(linkErr, cgroupErr); err != nil {
		return err
	}
	// The disk goes last: only once the cgroup is empty has all writing to it ended.
	s.containers.release(inst.id)
	return os.RemoveAll(s.dir.disk(inst.id))
}

// forget closes the files of a record and drops it.
func (s *supervisor) forget(inst *instance) {
	if inst.netns != nil {
		discard(inst.netns.file)
	}
	if inst.imageLock != nil {
		discard(inst.imageLock)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, layer := range inst.layers {
		discard(layer.folder)
	}
	delete(s.instances, inst.id)
}
