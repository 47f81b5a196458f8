package memory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/muster-hpc/muster/internal/provider"
)

type instance struct {
	provider.Instance
	spec provider.Spec
	// terminating is true once a termination has been accepted, and due once its delay has passed.
	terminating, due bool
	// stuck keeps the instance in being, even when it is due.
	stuck bool
}

// Launch implements provider.Provider.
func (p *Provider) Launch(_ context.Context, spec provider.Spec) (provider.Instance, error) {
	launched, started, err := p.launch(spec)
	if started && p.options.OnLaunch != nil {
		p.options.OnLaunch(spec)
	}
	if err != nil {
		return provider.Instance{}, fmt.Errorf("launch %s: %w", spec.ID, err)
	}
	return launched, nil
}

func (p *Provider) launch(spec provider.Spec) (launched provider.Instance, started bool, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.throttle.take(); err != nil {
		return launched, false, err
	}
	if inst := p.instances[spec.ID]; inst != nil {
		return inst.Instance, false, nil
	}
	if err := cmp.Or(p.admit(spec), p.faults.Launch); err != nil {
		return launched, false, err
	}

	network := p.networks[spec.ClusterID]
	if !network.addresses[spec.Hostname].IsValid() {
		p.lastAddress = p.lastAddress.Next()
		network.addresses[spec.Hostname] = p.lastAddress
	}
	for _, mount := range spec.Mounts {
		if mount.Volume != "" {
			p.volumes[mount.Volume] = true
		}
	}
	inst := &instance{Instance: provider.Instance{ID: spec.ID, ClusterID: spec.ClusterID, Hostname: spec.Hostname}, spec: spec}
	p.instances[spec.ID] = inst
	network.holders[spec.Hostname] = spec.ID
	p.publish(inst)

	p.after(p.options.Delays.Boot, func() {
		if inst.Live() && !inst.terminating {
			inst.Address = network.addresses[spec.Hostname]
			p.publish(inst)
		}
	})
	return inst.Instance, true, p.faults.AfterLaunch
}

func (p *Provider) admit(spec provider.Spec) error {
	switch n := p.networks[spec.ClusterID]; {
	case spec.ID == "" || len(spec.Command) == 0:
		return errors.New("an instance needs an id and a command")
	case n == nil:
		return fmt.Errorf("network %q does not exist", spec.ClusterID)
	case !n.named[spec.Hostname]:
		return fmt.Errorf("host name %q is not one of network %s's", spec.Hostname, spec.ClusterID)
	case n.holders[spec.Hostname] != "":
		return fmt.Errorf("host name %s is taken by instance %s", spec.Hostname, n.holders[spec.Hostname])
	}
	all, need := p.options.Capabilities.Capacity, spec.Limits
	if all == (provider.Resources{}) {
		return nil
	}
	for _, other := range p.instances {
		need.CPUs += other.spec.Limits.CPUs
		need.MemoryMiB += other.spec.Limits.MemoryMiB
	}
	if need.CPUs > all.CPUs || need.MemoryMiB > all.MemoryMiB {
		return provider.ErrNoCapacity
	}
	return nil
}

// Get implements provider.Provider.
func (p *Provider) Get(_ context.Context, id string) (provider.Instance, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := cmp.Or(p.throttle.take(), p.faults.List); err != nil {
		return provider.Instance{}, err
	}
	if inst := p.instances[id]; inst != nil {
		return inst.Instance, nil
	}
	return provider.Instance{}, provider.ErrNotFound
}

// Terminate implements provider.Provider.
func (p *Provider) Terminate(_ context.Context, id string) error {
	accepted, err := p.terminate(id)
	if accepted != nil && p.options.OnTerminate != nil {
		p.options.OnTerminate(accepted.spec)
	}
	return err
}

// terminate returns the instance only to the call that begins its termination.
func (p *Provider) terminate(id string) (*instance, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := cmp.Or(p.throttle.take(), p.faults.Terminate); err != nil {
		return nil, err
	}
	inst := p.instances[id]
	if inst == nil {
		return nil, provider.ErrNotFound
	}
	if inst.terminating {
		return nil, nil
	}
	inst.terminating = true
	p.after(p.options.Delays.Termination, func() {
		inst.due = true
		p.removeIfDue(inst)
	})
	return inst, nil
}

func (p *Provider) removeIfDue(inst *instance) {
	if inst.due && !inst.stuck && p.instances[inst.ID] == inst {
		p.remove(inst)
	}
}

func (p *Provider) remove(inst *instance) {
	delete(p.instances, inst.ID)
	delete(p.networks[inst.ClusterID].holders, inst.Hostname)
	p.publish(inst)
}

// after makes a change under the lock, which the caller holds. With no delay it does so before it returns.
func (p *Provider) after(delay time.Duration, change func()) {
	if delay == 0 {
		change()
		return
	}
	time.AfterFunc(delay, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		change()
	})
}

// throttle counts the calls in each second of the clock.
type throttle struct {
	limit, calls int
	second       int64
}

func (t *throttle) take() error {
	if now := time.Now().Unix(); now != t.second {
		t.second, t.calls = now, 0
	}
	t.calls++
	if t.limit > 0 && t.calls > t.limit {
		return provider.ErrThrottled
	}
	return nil
}
