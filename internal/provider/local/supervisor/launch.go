package supervisor

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/provider"
)

// noCapacityError reaches the server as provider.ErrNoCapacity.
type noCapacityError string

func (e noCapacityError) Error() string { return string(e) }

var errExists = errors.New("the instance exists")

// launch returns the instance that has the launch's id, and starts it first if there is none.
func (s *supervisor) launch(launch Launch) ([]Instance, error) {
	inst, network, err := s.admit(launch)
	for errors.Is(err, errExists) {
		found := s.find(launch.Instance.ID)
		if found != nil {
			return found, nil
		}
		// The other launch of this id failed, so this one has its turn.
		inst, network, err = s.admit(launch)
	}
	if err != nil {
		return nil, err
	}
	defer close(inst.launched)

	err = s.startInstance(inst, launch, network)
	if err != nil {
		return nil, errors.Join(err, s.undoLaunch(inst))
	}
	return []Instance{s.statusOf(inst)}, nil
}

// admit records a new instance if its network exists and there is room for it.
func (s *supervisor) admit(launch Launch) (*instance, Network, error) {
	s.admission.Lock()
	defer s.admission.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()

	if s.instances[launch.Instance.ID] != nil {
		return nil, Network{}, errExists
	}
	network, exists := s.networks.network(launch.Instance.Network)
	if !exists {
		return nil, Network{}, fmt.Errorf("network %s does not exist", launch.Instance.Network)
	}
	if err := s.checkRoom(launch); err != nil {
		return nil, Network{}, err
	}
	inst := newInstance(launch)
	s.instances[inst.id] = inst
	return inst, network, nil
}

// checkRoom refuses a launch whose address, GPUs, CPUs or memory other instances have. The caller holds s.mu.
func (s *supervisor) checkRoom(launch Launch) error {
	want, left := launch.Instance, launch.Capacity
	for _, other := range s.instances {
		if other.status.Address == want.Address {
			return fmt.Errorf("host name %s is taken by instance %s", want.Hostname, other.id)
		}
		for _, gpu := range want.GPUs {
			if slices.Contains(other.status.GPUs, gpu) {
				return noCapacityError(fmt.Sprintf("the GPU %s is taken by %s", gpu, other.status.Hostname))
			}
		}
		left.CPUs = max(0, left.CPUs-other.limits.CPUs)
		left.MemoryMiB = max(0, left.MemoryMiB-other.limits.MemoryMiB)
	}
	need, unlimited := launch.Limits, launch.Capacity == provider.Resources{}
	if unlimited || need.CPUs <= left.CPUs && need.MemoryMiB <= left.MemoryMiB {
		return nil
	}
	return noCapacityError(fmt.Sprintf("the instance needs %d CPUs and %d MiB, and the host has %d CPUs and %d MiB left",
		need.CPUs, need.MemoryMiB, left.CPUs, left.MemoryMiB))
}

func (s *supervisor) startInstance(inst *instance, launch Launch, network Network) error {
	s.starting.acquire()
	defer s.starting.release()
	pid, err := s.startContainer(inst, launch)
	if err != nil {
		return err
	}
	inst.netns, err = s.networks.namespaceOf(pid)
	if err != nil {
		// A process that has already ended has no namespaces, and needs no link. Its launch succeeded.
		if inst.awaitExit(5 * time.Second) {
			return nil
		}
		return err
	}
	return s.networks.connect(inst.netns, network, launch.Instance.Address)
}

// startContainer starts the container of an instance or a task, and returns the id of its first process.
func (s *supervisor) startContainer(inst *instance, launch Launch) (pid int, err error) {
	if err := s.holdImage(inst, launch); err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, s.containers.unstage(inst.id)) }()
	if err := s.containers.stage(launch, inst.netns); err != nil {
		return 0, err
	}
	output, pipe, err := captureOutput(filepath.Join(s.dir.disk(inst.id), "output"))
	if err != nil {
		return 0, err
	}
	s.mu.Lock()
	inst.output = output
	s.mu.Unlock()

	err = s.containers.run(launch, pipe)
	discard(pipe)
	if err != nil {
		return 0, fmt.Errorf("%w: %s", err, strings.TrimSpace(output.finish()))
	}
	pid = s.containers.firstPID(inst.id)
	if pid == 0 {
		return 0, errors.New("runc reported no process id")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !inst.reaped {
		inst.pid = pid
	}
	return pid, nil
}

// holdImage keeps Muster from removing a container's image, and lets watchForBroken notice if another deletes an instance's.
func (s *supervisor) holdImage(inst *instance, launch Launch) (err error) {
	inst.imageLock, err = lockImage(launch.LockFile)
	if err != nil || inst.isTask {
		return err
	}
	layers, err := openLayers(launch.Layers)
	s.mu.Lock()
	defer s.mu.Unlock()
	inst.layers = layers // After an error too, so that forget closes them.
	return err
}

// undoLaunch removes what a failed launch made. If a process cannot be killed the
// record stays, so that the server can see the instance and terminate it.
func (s *supervisor) undoLaunch(inst *instance) error {
	if err := s.kill(inst); err != nil {
		return err
	}
	defer s.forget(inst)
	return s.cleanUp(inst)
}
