package simulation

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/provider"
	"github.com/muster-hpc/muster/internal/slurm"
)

// machine is the truth about an instance that a provider has, with its agent and its slurmd.
type machine struct {
	id, host string
	cloud    *cloud
	// runsAt is when the provider has it running, and bootsAt when its agent gets as far as registering.
	runsAt, bootsAt time.Time
	// interruptAt is zero unless it has been given notice.
	interruptAt time.Time

	// The steps of a boot: the agent registers, Slurm hears from slurmd, and the scripts end.
	registered, heard, booted bool
	slurmdStartedAt           time.Time

	// badScript fails the boot. A refused machine was accepted by a provider that then found no room.
	badScript, refused bool
	// A dead machine runs nothing. One that is terminating is dead, and exists for a while yet, or for ever if it is stuck.
	dead, terminating, stuck bool
}

// runs is false of a nil machine.
func (m *machine) runs() bool {
	return m != nil && !m.dead && !m.refused && !time.Now().Before(m.runsAt)
}

// healthy is false of a nil machine.
func (m *machine) healthy() bool {
	return m != nil && !m.dead && (m.interruptAt.IsZero() || time.Now().Before(m.interruptAt))
}

// addMachine is given the settings of a node's group, and nil for any other instance.
func (s *sim) addMachine(c *cloud, spec provider.Spec, settings *cluster.GroupSpec, refused bool) {
	m := &machine{id: spec.ID, host: spec.Hostname, cloud: c, runsAt: time.Now().Add(c.delays.Boot), refused: refused}
	if spec.Role != link.Compute {
		s.services[m.host] = m
		return
	}
	group, index := slurm.SplitNodeName(m.host)
	m.bootsAt = m.runsAt.Add(time.Duration(index%3) * time.Second)
	m.badScript = settings.Launch.TemplateVersion == badVersion
	if refused {
		c.Refuse(m.id, provider.ErrNoCapacity)
	}
	s.nodes[m.host] = m
	s.checkMaximum(group, settings.Scaling.Max)
}

// machines returns the services and then the nodes, each in order of name.
func (s *sim) machines() []*machine {
	var all []*machine
	for _, byHost := range []map[string]*machine{s.services, s.nodes} {
		for _, host := range slices.Sorted(maps.Keys(byHost)) {
			all = append(all, byHost[host])
		}
	}
	return all
}

func (s *sim) machineWithID(id string) *machine {
	for _, byHost := range []map[string]*machine{s.services, s.nodes} {
		for _, m := range byHost {
			if m.id == id {
				return m
			}
		}
	}
	return nil
}

// size counts a group's instances, also those that are being terminated.
func (s *sim) size(group string) (size int) {
	for host, m := range s.nodes {
		if strings.HasPrefix(host, group+"-") && !m.refused {
			size++
		}
	}
	return size
}

// forgetGoneMachines drops those whose termination the provider has completed.
func (s *sim) forgetGoneMachines() {
	gone := func(m *machine) bool {
		if !m.dead {
			return false
		}
		_, exists := m.cloud.Spec(m.id)
		return !exists
	}
	for _, byHost := range []map[string]*machine{s.services, s.nodes} {
		var hosts []string
		for host, m := range byHost {
			if gone(m) {
				hosts = append(hosts, host)
			}
		}
		slices.Sort(hosts)
		for _, host := range hosts {
			s.note("%s is gone", byHost[host].id)
			s.checkGone(byHost[host])
			delete(byHost, host)
		}
	}
}

func (s *sim) crash(m *machine) {
	s.note("%s dies", m.id)
	s.noteTrouble()
	m.dead = true
	m.cloud.Crash(m.id, 137)
}

// remove terminates a machine behind the server's back.
func (s *sim) remove(m *machine) {
	m.dead = true
	m.cloud.Remove(m.id)
	s.forgetGoneMachines()
}

func (s *sim) interrupt(m *machine, notice time.Duration) {
	s.note("%s is interrupted, with notice of %s", m.id, notice)
	m.interruptAt = time.Now().Add(notice)
	m.cloud.Interrupt(m.id, m.interruptAt)
}

func (s *sim) setStuck(m *machine, stuck bool) {
	s.note("%s cannot be killed: %t", m.id, stuck)
	m.stuck = stuck
	m.cloud.SetStuck(m.id, stuck)
}

// runAgents takes each node one step further in its boot.
func (s *sim) runAgents() {
	for _, host := range slices.Sorted(maps.Keys(s.nodes)) {
		m := s.nodes[host]
		switch {
		case m.dead || m.refused || time.Now().Before(m.bootsAt):
		case !m.interruptAt.IsZero() && time.Now().After(m.interruptAt):
			s.crash(m)
		case !m.registered && s.serverIsUp():
			s.registerAgent(m)
		case m.registered && !m.heard:
			s.note("Slurm hears from %s", m.id)
			m.heard, m.slurmdStartedAt = true, time.Now()
			s.slurm.register(host)
		case m.heard && !m.booted && s.serverIsUp():
			m.booted = true
			s.reportBoot(m, link.Entry{Kind: link.EntryBooted})
		}
	}
}

func (s *sim) registerAgent(m *machine) {
	if !s.record(m.id).State.Before(cluster.Terminating) { // the API refuses it the cluster's key
		return
	}
	check(s.clusters.Record(s.ctx, cluster.Progress{InstanceID: m.id, State: cluster.Registered}))
	m.registered = true
	if m.badScript {
		s.note("the boot of %s fails", m.id)
		s.noteTrouble()
		m.bootsAt = time.Now().Add(24 * time.Hour) // it waits to be ended
		s.reportBoot(m, link.Entry{Kind: link.EntryFailed, Text: "bad script"})
	}
}

func (s *sim) reportBoot(m *machine, entry link.Entry) {
	changed := must(s.clusters.RecordBoot(s.ctx, m.id, entry))
	if changed {
		s.wake(s.clusterID)
	}
}

// agent is the server's handle on a machine.
type agent struct {
	idleAgent
	sim *sim
	id  string
}

var errNoAgent = errors.New("the agent is not connected")

func (a agent) reach(do func(*machine)) (err error) {
	a.sim.locked(func() {
		m := a.sim.machineWithID(a.id)
		if !m.runs() {
			err = errNoAgent
			return
		}
		do(m)
	})
	return err
}

func (a agent) Do(ctx context.Context, request link.Request, output io.Writer) error {
	var recovery link.RecoveryReport
	err := a.reach(func(m *machine) {
		recovery = a.sim.recovery
		if request.Restart != nil && m.slurmdStartedAt.Before(request.Restart.StartedBefore) {
			m.heard = false
		}
	})
	if err != nil {
		return err
	}
	if request.Recovery != nil {
		return json.NewEncoder(output).Encode(recovery)
	}
	return a.idleAgent.Do(ctx, request, output)
}

func (a agent) Write(context.Context, ...link.File) error { return a.reach(func(*machine) {}) }
func (a agent) Keep(context.Context, link.Daemon) error   { return a.reach(func(*machine) {}) }

func (a agent) Run(context.Context, []string, io.Writer, io.Writer) (int, error) {
	return 0, a.reach(func(*machine) {})
}
