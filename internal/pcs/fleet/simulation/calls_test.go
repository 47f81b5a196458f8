package simulation

import (
	"context"
	"errors"
	"hash/crc32"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/provider"
	"github.com/muster-hpc/muster/internal/provider/memory"
	"github.com/muster-hpc/muster/internal/slurm"
)

// This file carries the server's calls to Slurm and to the providers.

// carry makes a call take time, and calls do halfway through. Each call has a time of its own, so
// that calls made together have an order. It returns an error if the caller did not wait to the end.
func (s *sim) carry(ctx context.Context, what string, do func()) error {
	half := 10*time.Millisecond + time.Duration(crc32.ChecksumIEEE([]byte(what))%40_000)*time.Microsecond
	s.locked(func() { s.calls++ })
	defer s.locked(func() { s.calls-- })
	for _, arrive := range []func(){do, func() {}} {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(half):
		}
		s.locked(func() {
			s.killIfDue(what)
			if ctx.Err() == nil {
				s.forgetGoneMachines()
				arrive()
			}
		})
	}
	return ctx.Err()
}

func (s *sim) killIfDue(call string) {
	if onlyReads(call) {
		return
	}
	s.killAfter--
	if s.killAfter == 0 {
		s.note("the server is killed in: %s", call)
		s.kill()
	}
}

func onlyReads(call string) bool {
	return call == "nodes" || call == "jobs" || strings.HasPrefix(call, "list ") || strings.HasPrefix(call, "get ")
}

var errNoController = errors.New("the controller's instance does not run")

// send implements slurmWire.
func (s *sim) send(ctx context.Context, command string, do func()) error {
	var refusal error
	var hangs bool
	cut := s.carry(ctx, command, func() {
		refusal, hangs = s.slurmRefusal(), s.faults.slurmHangs
		if refusal != nil {
			return
		}
		if !onlyReads(command) {
			s.note("%s", command)
		}
		do()
	})
	if hangs { // the command has been carried out, but no answer comes
		select {
		case <-ctx.Done():
		case <-time.After(4 * time.Second):
		}
		return errDown
	}
	return errors.Join(refusal, cut)
}

// peek implements slurmWire.
func (s *sim) peek(do func()) (refusal error) {
	s.locked(func() {
		refusal = s.slurmRefusal()
		if refusal == nil {
			do()
		}
	})
	return refusal
}

func (s *sim) slurmRefusal() error {
	switch {
	case s.faults.slurmErr:
		return errDown
	case !s.services[slurm.ControllerHost].runs():
		return errNoController
	}
	return nil
}

// lyingSlurm can answer that there are no nodes.
type lyingSlurm struct {
	*fakeSlurm
	sim *sim
}

func (f lyingSlurm) Nodes(ctx context.Context) (map[string]slurm.Node, error) {
	nodes, err := f.fakeSlurm.Nodes(ctx)
	f.sim.locked(func() {
		if f.sim.faults.slurmEmpty {
			clear(nodes)
		}
	})
	return nodes, err
}

// cloud is a provider as the server sees it. A test that looks at it directly uses the embedded one.
type cloud struct {
	*memory.Provider
	sim     *sim
	delays  memory.Delays
	changes *provider.ChangeFeed
}

func newCloud(s *sim, options memory.Options) *cloud {
	c := &cloud{Provider: memory.New(options), sim: s, delays: options.Delays, changes: provider.NewChangeFeed()}
	go func() {
		for {
			select {
			case <-s.t.Context().Done():
				return
			case clusterID := <-c.Provider.Changes():
				s.locked(func() { c.changes.Announce(clusterID) }) // not while the world stands still
			}
		}
	}()
	return c
}

func (s *sim) setProviderFaults(faults memory.Faults) {
	s.faults.provider = faults
	for _, cloud := range s.clouds {
		cloud.SetFaults(faults)
	}
}

func (c *cloud) Changes() <-chan string { return c.changes.Changes() }

func (c *cloud) Launch(ctx context.Context, spec provider.Spec) (launched provider.Instance, err error) {
	// An update may be done while the call is on its way, so the launch is held to the settings of when it was made.
	var settings *cluster.GroupSpec
	if group, _ := slurm.SplitNodeName(spec.Hostname); spec.Role == link.Compute {
		settings = c.sim.group(group).Applied
	}
	cut := c.sim.carry(ctx, "launch "+spec.Hostname, func() { launched, err = c.launch(ctx, spec, settings) })
	if cut != nil {
		return provider.Instance{}, cut
	}
	return launched, err
}

func (c *cloud) launch(ctx context.Context, spec provider.Spec, settings *cluster.GroupSpec) (provider.Instance, error) {
	s := c.sim
	if _, repeat := c.Spec(spec.ID); repeat || spec.ClusterID != s.clusterID {
		return c.Provider.Launch(ctx, spec)
	}
	s.nickname(spec.ID, spec.Hostname)
	s.checkLaunch(c, spec)

	group, _ := slurm.SplitNodeName(spec.Hostname)
	full := group == "one" && s.faults.room != nil && s.size(group) >= *s.faults.room
	if full && !s.faults.late {
		s.note("launch %s: no room", spec.ID)
		return provider.Instance{}, provider.ErrNoCapacity
	}
	launched, err := c.Provider.Launch(ctx, spec)
	err = errors.Unwrap(err) // the rest is the instance's id, which is random
	s.note("launch %s: error %v, no room %t", spec.ID, err, full)
	if _, exists := c.Spec(spec.ID); exists {
		s.addMachine(c, spec, settings, full)
	}
	return launched, err
}

func (c *cloud) Get(ctx context.Context, id string) (found provider.Instance, err error) {
	cut := c.sim.carry(ctx, "get "+c.sim.nameOf(id), func() { found, err = c.Provider.Get(ctx, id) })
	if cut != nil {
		return provider.Instance{}, cut
	}
	return found, err
}

func (c *cloud) List(ctx context.Context, clusterID string) (list []provider.Instance, err error) {
	cut := c.sim.carry(ctx, "list "+c.delays.Listing.String(), func() { list, err = c.Provider.List(ctx, clusterID) })
	if cut != nil {
		return nil, cut
	}
	return list, err
}

func (c *cloud) Terminate(ctx context.Context, id string) (err error) {
	s := c.sim
	cut := s.carry(ctx, "terminate "+s.nameOf(id), func() {
		err = c.Provider.Terminate(ctx, id)
		if m := s.machineWithID(id); err == nil && m != nil && !m.terminating {
			s.note("terminate %s", id)
			s.checkTermination(m)
			m.terminating, m.dead = true, true
			s.forgetGoneMachines()
		}
	})
	if cut != nil {
		return cut
	}
	return err
}
