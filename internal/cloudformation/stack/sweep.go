package stack

import (
	"context"
	"slices"

	"github.com/muster-hpc/muster/internal/cloudformation/template"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// What a sweep deletes.
const (
	leftovers  = false
	everything = true
)

// sweep deletes resources, each after those that depend on it.
func (p *pass) sweep(ctx context.Context, s *Stack, all bool) error {
	held, err := store.Read(ctx, p.DB, func(tx *store.Tx) ([]*Resource, error) { return resources.List(tx, s.ID) })
	if err != nil {
		return err
	}
	groups, byID, waitsFor := byLogicalID(held), map[string]*Resource{}, map[string][]string{}
	var newestFirst []string
	for _, r := range slices.Backward(held) {
		newestFirst, byID[r.ID] = append(newestFirst, r.ID), r
		needs := r.Needs
		// A nested stack may have leftovers of its own, and a failed update may not have let go.
		if !r.Live || r.Type == Type || r.Attempted != nil {
			needs = slices.Concat(needs, r.FormerNeeds)
		}
		for _, need := range needs {
			waitsFor[need] = append(waitsFor[need], r.ID)
		}
	}
	return walk(newestFirst, waitsFor, func(id string) error {
		r := byID[id]
		switch {
		case all || !r.Live:
			return p.discard(ctx, s, r, liveIn(groups[r.LogicalID]))
		case r.Type != Type:
			return nil
		}
		child, err := store.Read(ctx, p.DB, func(tx *store.Tx) (*Stack, error) { return mustGet(tx, stacks, r.PhysicalID) })
		if err != nil {
			return err
		}
		return p.sweep(ctx, child, leftovers)
	})
}

// discard takes a resource out of its stack. live is the live one of its logical id, or nil.
func (p *pass) discard(ctx context.Context, s *Stack, r, live *Resource) (err error) {
	// A leftover whose name has been taken again is gone, and deleting it would delete the new one.
	if reborn := live != nil && live != r && live.Type == r.Type && live.Identifier == r.Identifier; r.Identifier == "" || reborn {
		return p.write(ctx, func(tx *store.Tx) error { return r.setStatus(tx, s, DeleteComplete, "") })
	}
	if why := p.whyRetained(r, live); why != "" {
		return p.retain(ctx, s, r, why)
	}
	switch {
	case r.Type == Type:
		err = p.dismantle(ctx, s, r)
	case r.Pending != nil:
		_, err = p.take(ctx, s, r, nil, "", nil)
	default:
		_, err = p.take(ctx, s, r, &step{Action: stepDelete}, "", nil)
	}
	if isFailure(err) && p.root.Operation.Force {
		return p.retain(ctx, s, r, "Retained, as the deletion was forced")
	}
	return err
}

// whyRetained returns "" for a resource that is to be deleted.
func (p *pass) whyRetained(r, live *Resource) string {
	op := p.root.Operation
	// undone says that the operation that made the resource is being rolled back.
	undone := !r.Established && op.Action != ActionDelete && p.root.Status != UpdateCleanup
	kept := r.DeletionPolicy == template.Retain || r.DeletionPolicy == template.RetainExceptOnCreate
	switch {
	case op.Action == ActionDelete && slices.Contains(op.Skip, r.ID):
		return "Retained, as asked"
	case r.Incomplete:
	case op.Action == ActionDelete && r.Stable && kept: // also if an update that failed has replaced it
		return "Retained by its DeletionPolicy"
	case live != nil && live != r:
		if !undone && live.UpdateReplacePolicy == template.Retain {
			return "Retained by its UpdateReplacePolicy"
		}
	case undone && (op.RetainExceptOnCreate || r.DeletionPolicy == template.RetainExceptOnCreate):
	case kept:
		return "Retained by its DeletionPolicy"
	}
	return ""
}

func (p *pass) retain(ctx context.Context, s *Stack, r *Resource, why string) error {
	return p.write(ctx, func(tx *store.Tx) error {
		if r.Type == Type {
			if err := detach(tx, r.PhysicalID); err != nil {
				return err
			}
		}
		return r.setStatus(tx, s, DeleteSkipped, why)
	})
}
