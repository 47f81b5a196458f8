package slurm

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/protocol/link"
)

// Muster keeps an administrator's `down` in one way: it drains the node too, with the administrator's reason.
//
// Under ReturnToService=2, which cloud nodes need, Slurm 24.11.5 lifts a down at the next word from the node
// (validate_node_specs and _node_did_resp), but leaves a drain. MendingDrains has the drain wherever a read of
// the nodes still shows the down. Slurm is often quicker than any read, and then only its log tells what
// happened from a resume, so the controller's agent follows the log with a DownKeeper.

// hasLiftableDown reports whether an administrator's down would be lifted by the next word from the node.
// A timed down is left to the DownKeeper, as Slurm would forget the time and keep the drain.
func (n Node) hasLiftableDown() bool {
	return n.Power == On && n.Down && !n.Drained && !n.Timed && n.Reason != "" && n.HeldByAdmin()
}

// downRemembered outlasts any boot, and so any wait for word from a node that has
// an instance. An older down is of a node that is off, whose name may be used again.
const downRemembered = ResumeTimeout + 10*time.Minute

// DownKeeper follows slurmctld's log, and drains a node whose down Slurm has lifted before a read could show it.
type DownKeeper struct {
	mu sync.Mutex
	// update gathers what is logged of an update to a node, of which its new state comes last.
	update struct {
		node string
		hold
	}
	downs map[string]adminDown
	// openUntil has the nodes whose downs Slurm has lifted, unless an administrator has since put them in service.
	// A node's time is when it was last known to be open to jobs: at the lift, and again at the drain.
	openUntil map[string]time.Time
}

// hold is why, and until when, a node is to be out of service. Most have no end.
type hold struct {
	reason string
	until  time.Time
}

type adminDown struct {
	hold
	at     time.Time
	lifted bool
}

// NodeReturned returns the node of which a message says that Slurm has lifted its down, or ended its reboot.
func NodeReturned(message link.Message) (node string, ok bool) {
	rest, begins := strings.CutPrefix(strings.TrimPrefix(message.Text, "node_did_resp: "), "node ")
	node, ends := strings.CutSuffix(rest, " returned to service")
	return node, begins && ends && message.Daemon == ControllerDaemonName
}

// Hear takes the log's next message, and reports whether there is now something to Restore.
// It never waits for slurmctld, which logs with its nodes locked.
func (k *DownKeeper) Hear(message link.Message) bool {
	if message.Daemon != ControllerDaemonName {
		return false
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if update, ok := strings.CutPrefix(message.Text, "update_node: node "); ok {
		node, change, _ := strings.Cut(update, " ")
		k.updated(node, change, message.Time)
	} else if refused, ok := strings.CutPrefix(message.Text, "Invalid node state transition requested for node "); ok {
		if node, change, _ := strings.Cut(refused, " "); strings.HasSuffix(change, " to=RESUME") {
			delete(k.downs, node) // it was in service already
		}
	} else if hostlist, ok := strings.CutPrefix(message.Text, "reboot request queued for nodes "); ok {
		nodes, _ := ExpandHostlist(hostlist) // if the log has cut it short, the nodes stay out of service
		for _, node := range nodes {
			delete(k.downs, node) // the reboot says what state comes next
		}
	} else if node, ok := NodeReturned(message); ok {
		if down, ok := k.downs[node]; ok && message.Time.Sub(down.at) < downRemembered {
			down.lifted = true
			k.downs[node], k.openUntil[node] = down, message.Time
			return true
		}
	}
	return false
}

func (k *DownKeeper) updated(node, change string, at time.Time) {
	if node != k.update.node {
		k.update.node, k.update.hold = node, hold{}
	}
	if epoch, ok := strings.CutPrefix(change, "will be resumed on "); ok {
		if seconds, _ := strconv.ParseInt(epoch, 10, 64); seconds > 0 {
			k.update.until = time.Unix(seconds, 0)
		}
	} else if reason, ok := strings.CutPrefix(change, "reason set to: "); ok {
		k.update.reason = reason
		if down, ok := k.downs[node]; ok {
			down.reason = reason
			k.downs[node] = down
		}
	} else if state, ok := strings.CutPrefix(change, "state set to "); ok {
		if !strings.HasPrefix(state, "DRAIN") {
			delete(k.openUntil, node)
		} else if k.downs[node].lifted {
			k.openUntil[node] = at
		}
		delete(k.downs, node)
		if state == "DOWN" && k.update.reason != "" && (Node{Down: true, Reason: k.update.reason}).HeldByAdmin() {
			if k.downs == nil {
				k.downs, k.openUntil = map[string]adminDown{}, map[string]time.Time{}
			}
			k.downs[node] = adminDown{hold: k.update.hold, at: at}
		}
		k.update.hold = hold{}
	}
}

// Restore drains the nodes whose downs were lifted, with each administrator's reason and
// time limit. If it fails it may be called again, and does only what is left.
func (k *DownKeeper) Restore(ctx context.Context, runner Runner) (err error) {
	for wanted, nodes := range k.lifted() {
		changes := []string{"state=drain", "reason=" + wanted.reason}
		if !wanted.until.IsZero() {
			changes = append(changes, fmt.Sprint("resumeafter=", max(1, int(time.Until(wanted.until).Seconds()))))
		}
		if _, failure := output(ctx, runner, updateArgs(nodes, changes...)...); failure != nil {
			err = errors.Join(err, failure)
		} else {
			k.forget(nodes)
		}
	}
	return err
}

// prologLag is longer than it takes for a prolog to start, once its job has been given a node.
const prologLag = 10 * time.Second

// TurnBackFromDownNode is for a job's prolog. It sends back a batch job that was given a node between Slurm's
// lifting of its down and the drain, however long that took, and reports whether it did. Slurm cannot requeue any other.
func (k *DownKeeper) TurnBackFromDownNode(ctx context.Context, runner Runner, call HookCall) (bool, error) {
	k.mu.Lock()
	maps.DeleteFunc(k.openUntil, func(node string, at time.Time) bool { return !k.downs[node].lifted && time.Since(at) > prologLag })
	slippedIn := slices.ContainsFunc(call.Nodes, func(node string) bool { return !k.openUntil[node].IsZero() })
	k.mu.Unlock()
	if !slippedIn {
		return false, nil
	}
	jobs, err := readJobs(ctx, runner, "--states="+JobConfiguring)
	jobs = slices.DeleteFunc(jobs, func(job Job) bool { return job.Ref != call.Run.Ref || job.Interactive })
	if err != nil || len(jobs) == 0 {
		return false, err
	}
	return true, (&Client{runner}).SendBack(ctx, jobs)
}

// Abandon forgets what Restore has failed to do, so that it is not done at some later time.
func (k *DownKeeper) Abandon() {
	k.mu.Lock()
	defer k.mu.Unlock()
	maps.DeleteFunc(k.downs, func(_ string, down adminDown) bool { return down.lifted })
}

func (k *DownKeeper) lifted() map[hold][]string {
	k.mu.Lock()
	defer k.mu.Unlock()
	nodes := map[hold][]string{}
	for node, down := range k.downs {
		if down.lifted {
			nodes[down.hold] = append(nodes[down.hold], node)
		}
	}
	return nodes
}

// forget leaves any down that has been set anew.
func (k *DownKeeper) forget(nodes []string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, node := range nodes {
		if k.downs[node].lifted {
			delete(k.downs, node)
			k.openUntil[node] = time.Now()
		}
	}
}
