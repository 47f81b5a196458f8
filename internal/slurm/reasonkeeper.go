package slurm

import (
	"context"
	"errors"
	"maps"
	"strings"
	"sync"

	"github.com/muster-hpc/muster/internal/protocol/link"
)

// drainedBySlurm ends the reason of a node that Slurm drained without saying why.
const drainedBySlurm = "drained by Slurm, whose log says why"

// ReasonKeeper follows slurmctld's log, and keeps each node's reason true to who drained it.
// In 24.11.5 there are two ways for a reason to mislead:
//
//   - slurmctld's own drain (_drain_node) keeps whatever reason the node has, and without
//     accounting a node keeps its reason for ever. The drain would pass for an administrator's.
//   - A drain by slurmd or slurmstepd replaces the reason of a node that is draining already.
//     The administrator's drain would pass for Slurm's, and be lifted.
type ReasonKeeper struct {
	mu sync.Mutex
	// given is the reason of the update that is being logged, whose new state comes after.
	given struct{ node, reason string }
	// adminReasons has the nodes that an administrator has drained.
	adminReasons map[string]string
	// doubtful has the nodes whose reasons are to be looked at.
	doubtful map[string]bool
}

// NewReasonKeeper returns one that knows of no drain.
func NewReasonKeeper() *ReasonKeeper {
	return &ReasonKeeper{adminReasons: map[string]string{}, doubtful: map[string]bool{}}
}

// Hear takes the log's next message, and reports whether there is something new to Correct.
// It never waits for slurmctld, which logs with its nodes locked.
func (k *ReasonKeeper) Hear(message link.Message) bool {
	if message.Daemon != ControllerDaemonName {
		return false
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	doubts := len(k.doubtful)
	if update, ok := strings.CutPrefix(message.Text, "update_node: node "); ok {
		node, change, _ := strings.Cut(update, " ")
		k.updated(node, change)
	} else if drain, ok := strings.CutPrefix(message.Text, "drain_nodes: node "); ok { // logged only if it was not drained
		node, _, _ := strings.Cut(drain, " ")
		delete(k.adminReasons, node)
		k.doubtful[node] = true
	} else if node, ok := strings.CutPrefix(message.Text, "powering down node "); ok { // which lifts any drain
		k.forget(node)
	} else if node, ok := NodeReturned(message); ok {
		k.forget(node)
	}
	return len(k.doubtful) > doubts
}

func (k *ReasonKeeper) forget(node string) {
	delete(k.adminReasons, node)
	delete(k.doubtful, node)
}

func (k *ReasonKeeper) updated(node, change string) {
	if reason, ok := strings.CutPrefix(change, "reason set to: "); ok {
		k.given.node, k.given.reason = node, reason
		_, drainedByAdmin := k.adminReasons[node]
		switch {
		case isSlurmsOwn(reason) && drainedByAdmin:
			k.doubtful[node] = true
		case drainedByAdmin:
			k.adminReasons[node] = reason
			delete(k.doubtful, node)
		default:
			delete(k.doubtful, node)
		}
		return
	}
	state, ok := strings.CutPrefix(change, "state set to ")
	if !ok {
		return
	}
	drained := strings.Contains(state, "DRAIN") || strings.Contains(state, "FAIL")
	if !drained {
		k.forget(node)
	} else if k.given.node == node && (Node{Drained: true, Reason: k.given.reason}).HeldByAdmin() {
		k.adminReasons[node] = k.given.reason
	}
	k.given.node = ""
}

// Correct gives each doubtful node its true reason. If it fails it may be called again.
func (k *ReasonKeeper) Correct(ctx context.Context, runner Runner) error {
	k.mu.Lock()
	asked := maps.Clone(k.doubtful)
	k.mu.Unlock()
	nodes, err := ReadNodes(ctx, runner)
	if err != nil {
		return err
	}
	for reason, names := range k.corrections(asked, nodes) {
		_, failure := output(ctx, runner, updateArgs(names, "reason="+reason)...)
		err = errors.Join(err, failure)
	}
	return err
}

// corrections lists, by the reason to give them, those of the asked nodes that are still in doubt and have a wrong one.
func (k *ReasonKeeper) corrections(asked map[string]bool, nodes map[string]Node) map[string][]string {
	k.mu.Lock()
	defer k.mu.Unlock()
	corrections := map[string][]string{}
	for name := range asked {
		node := nodes[name]
		reason, drainedByAdmin := k.adminReasons[name]
		switch {
		case !k.doubtful[name] || !node.Drained:
		case drainedByAdmin:
			corrections[reason] = append(corrections[reason], name)
			continue // the log's word of the new reason ends the doubt
		case !isMishap(node.Reason) && !node.PowerDownAsked:
			corrections[drainedBySlurm] = append(corrections[drainedBySlurm], name)
			continue
		}
		delete(k.doubtful, name)
	}
	return corrections
}
