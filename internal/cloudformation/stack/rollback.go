package stack

import (
	"context"
	"fmt"

	"github.com/muster-hpc/muster/internal/lib/store"
)

// giveUp moves a stack whose creation or update has failed to what its OnFailure asks for.
func giveUp(tx *store.Tx, root *Stack) error {
	if err := abandonNested(tx, root); err != nil {
		return err
	}
	switch op := root.Operation; op.OnFailure {
	case DoNothing:
		return finish(tx, root, failedForm(root.Status), op.Cause)
	case Discard:
		return root.setStatus(tx, DeleteInProgress, op.Cause)
	}
	return beginRollback(tx, root)
}

func failedForm(status Status) Status {
	return map[Status]Status{
		CreateInProgress: CreateFailed, UpdateInProgress: UpdateFailed, DeleteInProgress: DeleteFailed,
		RollbackInProgress: RollbackFailed, UpdateRollbackInProgress: UpdateRollbackFailed,
	}[status]
}

// abandonNested fails the nested stacks that a pass left half-way through no fault of their own.
func abandonNested(tx *store.Tx, root *Stack) error {
	const reason = "Cancelled, as the operation failed elsewhere"
	all, err := tree(tx, root, wholeTree)
	if err != nil {
		return err
	}
	for _, s := range all {
		if status := failedForm(s.Status); s.Nested() && status != "" {
			if err := s.setStatus(tx, status, reason); err != nil {
				return err
			}
		}
		err := eachResource(tx, s, func(r *Resource) error {
			if r.Type != Type || !r.Status.Busy() {
				return nil
			}
			return r.setStatus(tx, s, failedForm(r.Status), reason)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// beginRollback aims the tree at its last stable deployment, and at the resources that served it.
func beginRollback(tx *store.Tx, root *Stack) error {
	if root.Stable == "" {
		return root.setStatus(tx, RollbackInProgress, root.Operation.Cause)
	}
	all, err := tree(tx, root, wholeTree)
	if err != nil {
		return err
	}
	for _, s := range all {
		err := eachResource(tx, s, func(r *Resource) error {
			if r.Live == r.Stable {
				return nil
			}
			r.Live = r.Stable
			return resources.Put(tx, r)
		})
		if err != nil {
			return err
		}
	}
	stable, err := mustGet(tx, deployments, root.Stable)
	if err != nil {
		return err
	}
	if err := root.aim(tx, stable); err != nil {
		return err
	}
	return root.setStatus(tx, UpdateRollbackInProgress, root.Operation.Cause)
}

// retreat is the first half of an update's rollback.
func (p *pass) retreat(ctx context.Context) error {
	outputs, outcome := p.convergeRoot(ctx)
	if isInternal(outcome) {
		return outcome
	}
	return p.conclude(ctx, func(tx *store.Tx, root *Stack) error {
		if outcome == nil {
			if outcome = root.publish(tx, outputs, root.ID); outcome == nil {
				return commit(tx, root, UpdateRollbackCleanup)
			} else if !isUsers(outcome) {
				return outcome
			}
		}
		if err := abandonNested(tx, root); err != nil {
			return err
		}
		return finish(tx, root, UpdateRollbackFailed, root.Operation.after("The rollback failed", outcome))
	})
}

// after puts a later failure behind the root cause.
func (op Operation) after(what string, later error) string {
	if op.Cause == "" {
		return fmt.Sprintf("%s: %v", what, later)
	}
	return fmt.Sprintf("%s\n%s: %v", op.Cause, what, later)
}
