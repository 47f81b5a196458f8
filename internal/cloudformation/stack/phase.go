package stack

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/muster-hpc/muster/internal/lib/store"
)

// maxSteps is how many handlers work at once for one tree of stacks.
const maxSteps = 32

// pass is one attempt at the work that an outermost stack's status calls for.
type pass struct {
	*Engine
	// root is the outermost stack as it was when the pass began.
	root *Stack
	// nested has the texts of the nested templates.
	nested     map[string]string
	slots      chan struct{}
	nestedSize treeSize
	// hasFailed and interrupted each halt a pass that goes forward.
	hasFailed   atomic.Bool
	interrupted <-chan struct{}
}

// runPhase takes a stack from one status to the next, and reports whether there was anything to do.
func (e *Engine) runPhase(ctx context.Context, rootID string, d *driver) (busy bool, err error) {
	// This comes before the read, so that a request is seen by one or the other.
	interrupted, interrupt := context.WithCancel(context.Background())
	defer interrupt()
	e.mu.Lock()
	d.interrupt = interrupt
	e.mu.Unlock()
	root, err := store.Read(ctx, e.DB, func(tx *store.Tx) (*Stack, error) { return stacks.Get(tx, rootID) })
	if root == nil || !root.Status.Busy() {
		return false, err
	}
	p := &pass{Engine: e, root: root, slots: make(chan struct{}, maxSteps), interrupted: interrupted.Done()}
	p.hasFailed.Store(root.Operation.Cause != "")
	if limit := root.Operation.Timeout; limit > 0 && root.Status == CreateInProgress {
		defer time.AfterFunc(time.Until(root.Operation.StartedAt.Add(limit)), func() { p.timeOut(ctx, interrupt) }).Stop()
	}
	if err := p.settle(ctx); err != nil {
		return true, err
	}
	switch root.Status {
	case CreateInProgress, UpdateInProgress:
		err = p.advance(ctx)
	case UpdateRollbackInProgress:
		err = p.retreat(ctx)
	case UpdateCleanup, UpdateRollbackCleanup:
		err = p.cleanUp(ctx)
	default:
		err = p.tearDown(ctx)
	}
	return true, err
}

func (p *pass) forward() bool {
	return p.root.Status == CreateInProgress || p.root.Status == UpdateInProgress
}

// halted is never true of a rollback or a sweep, which do all that they can.
func (p *pass) halted() bool {
	select {
	case <-p.interrupted:
		return p.forward()
	default:
		return p.forward() && p.hasFailed.Load()
	}
}

func (p *pass) timeOut(ctx context.Context, interrupt func()) {
	cause := fmt.Sprintf("Stack creation time exceeded the specified timeout of %s; raise TimeoutInMinutes", p.root.Operation.Timeout)
	if err := p.write(ctx, func(tx *store.Tx) error { return p.blame(tx, cause) }); err == nil && p.root.Operation.OnFailure != DoNothing {
		interrupt()
	}
}

// withRoot calls change with the outermost stack as it is now, unless a request has given it other work.
func (p *pass) withRoot(tx *store.Tx, change func(root *Stack) error) error {
	root, err := mustGet(tx, stacks, p.root.ID)
	if err != nil || root.Operation.ID != p.root.Operation.ID || root.Status != p.root.Status {
		return err
	}
	return change(root)
}

// conclude is withRoot in a transaction of its own.
func (p *pass) conclude(ctx context.Context, change func(tx *store.Tx, root *Stack) error) error {
	return p.write(ctx, func(tx *store.Tx) error {
		return p.withRoot(tx, func(root *Stack) error { return change(tx, root) })
	})
}

// blame stores the cause of a creation's or an update's failure, if it is the first.
func (p *pass) blame(tx *store.Tx, cause string) error {
	if !p.forward() {
		return nil
	}
	p.hasFailed.Store(true)
	return p.withRoot(tx, func(root *Stack) error {
		if root.Operation.Cause != "" {
			return nil
		}
		root.Operation.Cause = cause
		return stacks.Put(tx, root)
	})
}

// convergeRoot converges the outermost stack to its target.
func (p *pass) convergeRoot(ctx context.Context) ([]Output, error) {
	d, err := store.Read(ctx, p.DB, func(tx *store.Tx) (*deployment, error) { return mustGet(tx, deployments, p.root.Target) })
	if err != nil {
		return nil, err
	}
	p.nested = d.Nested
	bound, err := p.bind(ctx, p.root, d, d.asInput(), p.lookupsFor(p.root, alreadyChecked))
	if ctx.Err() != nil {
		return nil, ctx.Err()
	} else if err != nil {
		return nil, &failure{bounded(err.Error())}
	}
	return p.converge(ctx, p.root, d, bound, nil)
}

// advance is a creation, or the first half of an update.
func (p *pass) advance(ctx context.Context) error {
	outputs, outcome := []Output(nil), errHalted
	if !p.halted() {
		outputs, outcome = p.convergeRoot(ctx)
	}
	if isInternal(outcome) {
		return outcome
	}
	return p.conclude(ctx, func(tx *store.Tx, root *Stack) error {
		if outcome == nil && root.Operation.Cause == "" {
			if outcome = root.publish(tx, outputs, ""); outcome == nil {
				return commit(tx, root, map[Status]Status{CreateInProgress: CreateComplete, UpdateInProgress: UpdateCleanup}[root.Status])
			} else if !isUsers(outcome) {
				return outcome
			}
		}
		if root.Operation.Cause == "" {
			if errors.Is(outcome, errHalted) {
				return nil // no cause was stored, so the next pass carries on
			}
			root.Operation.Cause = outcome.Error()
		}
		return giveUp(tx, root)
	})
}

// commit makes what is live the state to which the next rollback returns.
func commit(tx *store.Tx, root *Stack, status Status) error {
	all, err := tree(tx, root, liveOnly)
	if err != nil {
		return err
	}
	for _, s := range all {
		if s.Stable != s.Target {
			if err := deployments.Delete(tx, s.Stable); err != nil {
				return err
			}
		}
		s.Stable = s.Target
		err := eachResource(tx, s, func(r *Resource) error {
			r.Stable, r.Established, r.StableLookups = r.Live, r.Established || r.Live, r.Lookups
			return resources.Put(tx, r)
		})
		if err = errors.Join(err, stacks.Put(tx, s)); err != nil {
			return err
		}
	}
	if !status.Busy() {
		return finish(tx, root, status, "")
	}
	return root.setStatus(tx, status, root.Operation.Cause)
}

// cleanUp is the second half of an update, or of its rollback. What cannot be
// deleted stays in the stack, for the next sweep.
func (p *pass) cleanUp(ctx context.Context) error {
	outcome := p.sweep(ctx, p.root, leftovers)
	if isInternal(outcome) {
		return outcome
	}
	return p.conclude(ctx, func(tx *store.Tx, root *Stack) error {
		all, err := tree(tx, root, liveOnly)
		if err != nil {
			return err
		}
		completeForm := map[Status]Status{UpdateCleanup: UpdateComplete, UpdateRollbackCleanup: UpdateRollbackComplete}
		for _, s := range all {
			if status := completeForm[s.Status]; s.Nested() && status != "" {
				err = s.setStatus(tx, status, "")
			}
			if err == nil && outcome == nil {
				err = forgetFormerNeeds(tx, s)
			}
			if err = errors.Join(err, s.releaseImports(tx)); err != nil {
				return err
			}
		}
		reason := root.Operation.Cause
		if outcome != nil {
			reason = root.Operation.after("One or more resources could not be deleted, and will be tried again at the next update or deletion", outcome)
		}
		return finish(tx, root, completeForm[root.Status], reason)
	})
}

func forgetFormerNeeds(tx *store.Tx, s *Stack) error {
	return eachResource(tx, s, func(r *Resource) error {
		if r.FormerNeeds == nil {
			return nil
		}
		r.FormerNeeds = nil
		return resources.Put(tx, r)
	})
}

// tearDown is a deletion, or the rollback of a creation.
func (p *pass) tearDown(ctx context.Context) error {
	outcome := p.sweep(ctx, p.root, everything)
	if isInternal(outcome) {
		return outcome
	}
	return p.conclude(ctx, func(tx *store.Tx, root *Stack) error {
		if outcome != nil {
			reason := outcome.Error()
			if root.Operation.Cause != "" {
				reason = root.Operation.after("What was made could not all be deleted", outcome)
			}
			return finish(tx, root, failedForm(root.Status), reason)
		}
		if err := root.release(tx); err != nil {
			return err
		}
		if root.Status == RollbackInProgress {
			return finish(tx, root, RollbackComplete, root.Operation.Cause)
		}
		root.DeletedAt = time.Now()
		return finish(tx, root, DeleteComplete, root.Operation.Cause)
	})
}

// release lets go of all that an emptied stack imports. The caller stores the stack.
func (s *Stack) release(tx *store.Tx) error {
	s.Imports = nil
	return s.releaseImports(tx)
}

// finish brings an outermost stack to rest.
func finish(tx *store.Tx, root *Stack, status Status, reason string) error {
	if err := root.setStatus(tx, status, reason); err != nil {
		return err
	}
	if err := concludeChangeSet(tx, root); err != nil {
		return err
	}
	return pruneDeleted(tx, root.Region, time.Now())
}
