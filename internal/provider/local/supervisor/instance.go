package supervisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/lib/cgroup"
	"github.com/muster-hpc/muster/internal/provider"
)

// noRoomError reaches the server as provider.ErrNoCapacity.
type noRoomError string

func (e noRoomError) Error() string { return string(e) }

type instance struct {
	id     string
	limits provider.Resources
	binds  []Bind
	cgroup string
	// task is true for a container that has no address and is not listed.
	task bool
	// exited is closed once status shows the exit.
	exited chan struct{}

	// busy is held through the launch and through the termination.
	busy      sync.Mutex
	imageLock *os.File
	// netns outlasts the first process, so that until the instance is
	// terminated its address refuses connections instead of timing out.
	netns *namespace

	// The rest is guarded by holder.mu.
	status Instance
	output *output
	// pid is zero before runc has reported it, and again once reaped.
	pid         int
	reaped      bool
	terminating bool
	layers      []layer
	// lostImage is true if it was killed because a layer was deleted.
	lostImage bool
}

func (h *holder) list() []Instance {
	h.mu.Lock()
	defer h.mu.Unlock()
	list := make([]Instance, 0, len(h.instances))
	for _, inst := range h.instances {
		if !inst.task {
			list = append(list, inst.status)
		}
	}
	slices.SortFunc(list, func(a, b Instance) int { return cmp.Compare(a.ID, b.ID) })
	return list
}

// acquire returns the instance with its busy lock held, or nil.
func (h *holder) acquire(id string) *instance {
	current := func() *instance {
		h.mu.Lock()
		defer h.mu.Unlock()
		return h.instances[id]
	}
	for inst := current(); inst != nil; inst = current() {
		inst.busy.Lock()
		if current() == inst {
			return inst
		}
		inst.busy.Unlock()
	}
	return nil
}

func (h *holder) find(id string) []Instance {
	inst := h.acquire(id)
	if inst == nil {
		return nil
	}
	defer inst.busy.Unlock()
	return h.report(inst)
}

func (h *holder) report(inst *instance) []Instance {
	h.mu.Lock()
	defer h.mu.Unlock()
	return []Instance{inst.status}
}

var errExists = errors.New("the instance exists")

func (h *holder) launch(launch Launch) ([]Instance, error) {
	inst, network, err := h.admit(launch)
	for errors.Is(err, errExists) {
		if found := h.find(launch.Instance.ID); found != nil {
			return found, nil
		}
		inst, network, err = h.admit(launch)
	}
	if err != nil {
		return nil, err
	}
	defer inst.busy.Unlock()

	h.slots <- struct{}{}
	defer func() { <-h.slots }()
	if err := h.start(inst, launch, network); err != nil {
		err = errors.Join(err, h.destroy(inst))
		h.forget(inst)
		return nil, err
	}
	return h.report(inst), nil
}

// admit records a new instance, with its busy lock held, if there is room for it.
func (h *holder) admit(launch Launch) (*instance, Network, error) {
	h.admission.Lock()
	defer h.admission.Unlock()
	h.mu.Lock()
	defer h.mu.Unlock()

	want := launch.Instance
	if h.instances[want.ID] != nil {
		return nil, Network{}, errExists
	}
	network, ok := h.hub.topology.Load().network(want.Network)
	if !ok {
		return nil, network, fmt.Errorf("network %s does not exist", want.Network)
	}
	var used provider.Resources
	for _, other := range h.instances {
		if other.status.Address == want.Address {
			return nil, network, fmt.Errorf("host name %s is taken by instance %s", want.Hostname, other.id)
		}
		if err := checkGPUsFree(want, other.status); err != nil {
			return nil, network, err
		}
		used.CPUs += other.limits.CPUs
		used.MemoryMiB += other.limits.MemoryMiB
	}
	if need, all := launch.Limits, launch.Capacity; all != (provider.Resources{}) {
		cpus, memory := max(0, all.CPUs-used.CPUs), max(0, all.MemoryMiB-used.MemoryMiB)
		if need.CPUs > cpus || need.MemoryMiB > memory {
			return nil, network, noRoomError(fmt.Sprintf("the instance needs %d CPUs and %d MiB, and the host has %d CPUs and %d MiB left",
				need.CPUs, need.MemoryMiB, cpus, memory))
		}
	}

	inst := &instance{
		id: want.ID, limits: launch.Limits, binds: launch.Binds, cgroup: launch.Cgroup,
		exited: make(chan struct{}), status: want,
	}
	inst.busy.Lock()
	h.instances[inst.id] = inst
	return inst, network, nil
}

func (h *holder) start(inst *instance, launch Launch, network Network) (err error) {
	if inst.imageLock, err = lockImage(launch.LockFile); err != nil {
		return err
	}
	layers, err := openLayers(launch.Layers)
	h.mu.Lock()
	inst.layers = layers
	h.mu.Unlock()
	if err != nil {
		return err
	}
	if err := cgroup.Delegate(launch.Cgroup, launch.Owner); err != nil {
		return fmt.Errorf("delegate the cgroup: %w", err)
	}
	// The container has its own copy of the mounts once runc returns.
	defer func() { err = errors.Join(err, unstage(inst.id)) }()
	if err := h.stage(launch); err != nil {
		return err
	}
	pid, err := h.runContainer(inst, launch.Owner)
	if err != nil {
		return err
	}

	inst.netns, err = openNamespace(fmt.Sprintf("/proc/%d/ns/net", pid))
	if err != nil {
		// A process that has ended has no namespaces, and needs no link.
		if inst.wait(5 * time.Second) {
			return nil
		}
		return err
	}
	return h.hub.connect(inst.netns, network, launch.Instance.Address)
}

func (inst *instance) wait(limit time.Duration) (exited bool) {
	select {
	case <-inst.exited:
		return true
	case <-time.After(limit):
		return false
	}
}

// reaped hears of every orphan, and runc leaves each first process as one.
func (h *holder) reaped(pid, code int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, inst := range h.instances {
		// A quick exit can come before the launch has read the pid file.
		if !inst.reaped && (inst.pid == pid || inst.pid == 0 && readPID(inst.id) == pid) {
			inst.pid, inst.reaped = 0, true
			go h.recordExit(inst, inst.output, code)
			return
		}
	}
}

func (h *holder) recordExit(inst *instance, output *output, code int) {
	text := output.finish()
	h.mu.Lock()
	defer h.mu.Unlock()
	if inst.lostImage {
		text += "\n" + lostImageOutput
	}
	inst.status.Exited, inst.status.Code, inst.status.Output = true, code, text
	close(inst.exited)
	if !inst.terminating && !inst.task {
		h.announceExit()
	}
}

func (h *holder) terminate(id string) error {
	inst := h.acquire(id)
	if inst == nil {
		return nil
	}
	defer inst.busy.Unlock()
	if err := h.destroy(inst); err != nil {
		return err
	}
	h.forget(inst)
	return nil
}

// destroy removes whatever parts of an instance exist. It can be repeated.
func (h *holder) destroy(inst *instance) error {
	h.mu.Lock()
	inst.terminating = true
	pid, address := inst.pid, inst.status.Address
	if pid != 0 {
		_ = unix.Kill(pid, unix.SIGKILL) // it may have just ended
	}
	h.mu.Unlock()
	if pid != 0 && !inst.wait(time.Minute) {
		return fmt.Errorf("instance %s still runs a minute after SIGKILL; a process may be stuck on a file system", inst.id)
	}

	// The kernel would remove the link with the namespace, but too late for a
	// successor at the same address.
	var err error
	if !inst.task {
		err = h.hub.disconnect(address)
	}
	if err := errors.Join(err, cgroup.Remove(context.Background(), inst.cgroup)); err != nil {
		return err
	}
	return os.RemoveAll(h.disk(inst.id))
}

func (h *holder) forget(inst *instance) {
	if inst.netns != nil {
		discard(inst.netns.file)
	}
	if inst.imageLock != nil {
		discard(inst.imageLock)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, l := range inst.layers {
		discard(l.folder)
	}
	delete(h.instances, inst.id)
}
