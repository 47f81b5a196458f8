package memory

import (
	"maps"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/provider"
)

// This file has what a test may do to instances, and learn of them, behind the back of the
// code under test. None of it is subject to faults, throttling or the listing's delay.

// Crash ends an instance's first process, and reports whether it was running.
func (p *Provider) Crash(id string, code int) bool { return p.End(id, provider.Exit{Code: code}) }

// End is Crash with output.
func (p *Provider) End(id string, exit provider.Exit) (wasRunning bool) {
	p.edit(id, func(inst *instance) {
		if inst.Exit == nil {
			inst.Exit, wasRunning = &exit, true
			p.publish(inst)
		}
	})
	return wasRunning
}

// Refuse makes a launch fail after it was accepted.
func (p *Provider) Refuse(id string, failure error) {
	p.edit(id, func(inst *instance) {
		inst.Failure = failure
		p.publish(inst)
	})
}

// Interrupt gives notice that an instance will be taken away. It does not take it away.
func (p *Provider) Interrupt(id string, at time.Time) {
	p.edit(id, func(inst *instance) {
		inst.InterruptAt = at
		p.publish(inst)
	})
}

// Remove makes an instance vanish at once, as if someone else had terminated it.
func (p *Provider) Remove(id string) { p.edit(id, p.remove) }

// SetStuck says whether an instance cannot be killed. Its termination is
// accepted all the same, and is completed once it is no longer stuck.
func (p *Provider) SetStuck(id string, stuck bool) {
	p.edit(id, func(inst *instance) {
		inst.stuck = stuck
		p.removeIfDue(inst)
	})
}

// edit does nothing if there is no such instance.
func (p *Provider) edit(id string, change func(*instance)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if inst := p.instances[id]; inst != nil {
		change(inst)
	}
}

// Spec returns what an instance was launched with, if it exists.
func (p *Provider) Spec(id string) (spec provider.Spec, exists bool) {
	p.edit(id, func(inst *instance) { spec, exists = inst.spec, true })
	return spec, exists
}

// Instances returns those that exist, in order of id.
func (p *Provider) Instances() []provider.Instance {
	p.mu.Lock()
	defer p.mu.Unlock()
	var all []provider.Instance
	for _, id := range slices.Sorted(maps.Keys(p.instances)) {
		all = append(all, p.instances[id].Instance)
	}
	return all
}
