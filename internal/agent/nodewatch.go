package agent

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/slurm"
)

// nodeWatch lets prologs wait for their nodes. It remembers which nodes are up,
// so that a job on warm nodes costs neither a Slurm command nor a call to the
// server. It learns that a node is up from slurmctld's log, and in case that
// fails it polls Slurm once for all who wait, only while any does.
type nodeWatch struct {
	read func(context.Context) (map[string]slurm.Node, error)
	poke func()

	mu sync.Mutex
	up map[string]bool
	// forgotten holds the nodes that went down during the reading under way.
	forgotten map[string]bool
	waiters   map[*waiter]bool
	arrived   chan struct{}
}

type waiter struct {
	nodes []string
	// booting holds those that are not yet known to be up.
	booting map[string]bool
	// done is sent whether they have all come up for its job.
	done chan bool
}

// pollEvery is long because each poll takes as much of the processor as a slurmd's start.
const pollEvery = time.Second

func newNodeWatch(read func(context.Context) (map[string]slurm.Node, error), poke func()) *nodeWatch {
	return &nodeWatch{
		read: read, poke: poke,
		up: map[string]bool{}, forgotten: map[string]bool{}, waiters: map[*waiter]bool{}, arrived: make(chan struct{}, 1),
	}
}

// await returns true when the nodes are all up, and false when Slurm no longer waits for them.
func (w *nodeWatch) await(ctx context.Context, nodes []string) (up bool) {
	w.mu.Lock()
	if !slices.ContainsFunc(nodes, func(name string) bool { return !w.up[name] }) {
		w.mu.Unlock()
		return true
	}
	me := &waiter{nodes, map[string]bool{}, make(chan bool, 1)}
	for _, name := range nodes {
		me.booting[name] = true
	}
	w.waiters[me] = true
	w.mu.Unlock()

	w.poke()
	nudge(w.arrived)
	select {
	case up = <-me.done:
	case <-ctx.Done():
		w.mu.Lock()
		delete(w.waiters, me)
		w.mu.Unlock()
	}
	return up
}

// heard notes that Slurm has just heard from a node. Only those who wait now
// are told: what is remembered for later jobs comes from readings alone.
func (w *nodeWatch) heard(node string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for waiter := range w.waiters {
		delete(waiter.booting, node)
		if len(waiter.booting) == 0 {
			w.release(waiter, true)
			w.poke()
		}
	}
}

func (w *nodeWatch) release(waiter *waiter, up bool) {
	delete(w.waiters, waiter)
	waiter.done <- up
}

// forget notes that Slurm is powering these nodes up or down.
func (w *nodeWatch) forget(nodes []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, name := range nodes {
		delete(w.up, name)
		w.forgotten[name] = true
	}
}

// dismiss releases whoever waits for one of these nodes, as it will not come up.
func (w *nodeWatch) dismiss(nodes []string) {
	gone := map[string]bool{}
	for _, name := range nodes {
		gone[name] = true
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for waiter := range w.waiters {
		if slices.ContainsFunc(waiter.nodes, func(name string) bool { return gone[name] }) {
			w.release(waiter, false)
		}
	}
}

func (w *nodeWatch) run(ctx context.Context) {
	var next <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-w.arrived:
		case <-next:
		}
		next = nil
		started := time.Now()
		if w.poll(ctx) {
			// However slow Slurm is, the booting nodes have the processor at least half the time.
			next = time.After(max(pollEvery, time.Since(started)))
		}
	}
}

// poll releases the waiters that a fresh reading settles, and reports whether any are left.
func (w *nodeWatch) poll(ctx context.Context) bool {
	// A later waiter's job may have been given its nodes after this reading.
	w.mu.Lock()
	waiting := slices.Collect(maps.Keys(w.waiters))
	clear(w.forgotten)
	w.mu.Unlock()

	nodes, err := w.read(ctx)

	w.mu.Lock()
	defer w.mu.Unlock()
	if err != nil {
		return len(w.waiters) > 0
	}
	clear(w.up)
	for name, node := range nodes {
		w.up[name] = node.Power == slurm.On && !w.forgotten[name]
	}
	for _, waiter := range waiting {
		maps.DeleteFunc(waiter.booting, func(name string, _ bool) bool { return nodes[name].Power == slurm.On })
		released := slices.ContainsFunc(waiter.nodes, func(name string) bool { return !nodes[name].Allocated })
		if w.waiters[waiter] && (len(waiter.booting) == 0 || released) {
			w.release(waiter, !released)
			w.poke()
		}
	}
	return len(w.waiters) > 0
}
