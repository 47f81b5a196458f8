package stack

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// maxChangeSets is for each stack. Those with no changes give way to new ones.
const maxChangeSets = 100

// ChangeSet is a checked request that waits to be executed.
type ChangeSet struct {
	// ID is its ARN.
	ID   string `json:"id"`
	Name string `json:"name"`
	// ParentID is empty, and RootID is ID, unless it only describes a nested stack's part in another.
	ParentID string `json:"parentId,omitempty"`
	RootID   string `json:"rootId"`
	// OwnerID is the id of the outermost stack.
	OwnerID     string         `json:"ownerId"`
	Region      string         `json:"region"`
	Description string         `json:"description,omitempty"`
	CreatedAt   time.Time      `json:"createdAt"`
	Token       string         `json:"token,omitempty"`
	State       ChangeSetState `json:"state"`
	OnFailure   OnFailure      `json:"onFailure,omitempty"`
	// IncludesNested says that its nested stacks have change sets of their own.
	IncludesNested bool     `json:"includesNested,omitempty"`
	Settings       Settings `json:"settings"`
	Plan           *Plan    `json:"plan"`
	// DeploymentID is what it would deploy.
	DeploymentID string `json:"deploymentId,omitempty"`
}

// ChangeSetState is CloudFormation's ExecutionStatus.
type ChangeSetState string

// The states. A change set is Unavailable if it has no changes, or is a nested one.
const (
	Unavailable       ChangeSetState = "UNAVAILABLE"
	Available         ChangeSetState = "AVAILABLE"
	ExecuteInProgress ChangeSetState = "EXECUTE_IN_PROGRESS"
	ExecuteComplete   ChangeSetState = "EXECUTE_COMPLETE"
	ExecuteFailed     ChangeSetState = "EXECUTE_FAILED"
)

var changeSets = store.Table[ChangeSet]{Name: "stack_change_sets", Key: func(c *ChangeSet) store.Key {
	if c.ParentID != "" {
		return store.Key{ID: c.ID, Scope: c.OwnerID}
	}
	return store.Key{ID: c.ID, Scope: c.OwnerID, Name: c.Name}
}}

func (c *ChangeSet) atFault() fault.Resource { return fault.Resource{Type: FaultChangeSet, ID: c.Name} }

// ChangeSetRequest asks for a change set. Of its Execution only Token and OnFailure count.
type ChangeSetRequest struct {
	Request
	ChangeSetName, Description string
	// Creates says that the stack is to be new.
	Creates       bool
	IncludeNested bool
}

// CreateChangeSet checks and stores a request. A new stack is then in REVIEW_IN_PROGRESS.
func (e *Engine) CreateChangeSet(ctx context.Context, r ChangeSetRequest) (c *ChangeSet, err error) {
	if err := checkName("ChangeSetName", r.ChangeSetName); err != nil {
		return nil, err
	}
	if r.OnFailure == Discard && !r.Creates {
		return nil, fault.Invalid("OnStackFailure", "DELETE is only for a new stack; give ROLLBACK or DO_NOTHING")
	}
	s, err := store.Read(ctx, e.DB, r.admit)
	if err != nil {
		return nil, err
	}
	proposed, err := e.propose(ctx, cmp.Or(s, newStack(r.Region, r.Name)), r.Request)
	if err != nil {
		return nil, err
	}
	err = e.write(ctx, func(tx *store.Tx) error {
		s, err := r.admit(tx)
		switch {
		case err != nil:
		case s == nil && proposed.stack.Status == "":
			s = proposed.stack
			err = s.setStatus(tx, ReviewInProgress, userInitiated)
		default:
			err = proposed.current(cmp.Or(s, &Stack{Name: r.Name}))
		}
		if err == nil {
			c, err = r.store(tx, proposed)
		}
		return err
	})
	return c, err
}

// admit returns the stack that the change set is for, or nil if that is to be made.
func (r ChangeSetRequest) admit(tx *store.Tx) (*Stack, error) {
	s, err := findRoot(tx, r.Region, r.Name, "", "")
	switch {
	case r.Creates && (s == nil || s.Status != ReviewInProgress) && (err == nil || fault.Is(err, fault.KindNotFound)):
		return nil, checkRoom(tx, r.Region, r.Name)
	case err != nil || r.Creates:
		return s, err
	}
	return s, s.mayUpdate(DoNothing)
}

func (r ChangeSetRequest) store(tx *store.Tx, proposed *proposal) (*ChangeSet, error) {
	s := proposed.stack
	others, err := changeSets.ListNamed(tx, s.ID)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(others, func(c *ChangeSet) bool { return c.Name == r.ChangeSetName }); i >= 0 {
		if r.Token != "" && others[i].Token == r.Token {
			return others[i], nil
		} else if others[i].State == Available {
			return nil, fault.Exists(others[i].atFault(), "ChangeSet %s already exists; delete it, or choose another name", r.ChangeSetName)
		}
	}
	err = dropChangeSets(tx, s.ID, func(c *ChangeSet) bool {
		return c.Name == r.ChangeSetName || len(others) >= maxChangeSets && !c.Plan.Differs && c.ParentID == ""
	})
	if err != nil {
		return nil, err
	}
	if waiting := slices.DeleteFunc(others, func(c *ChangeSet) bool { return !c.Plan.Differs }); len(waiting) >= maxChangeSets {
		return nil, fault.Quota(s.atFault(), "%s has %d change sets, which is the limit; delete some", s.Name, maxChangeSets)
	}
	c := &ChangeSet{
		Name: r.ChangeSetName, OwnerID: s.ID, Region: s.Region, Description: r.Description, CreatedAt: time.Now(), Token: r.Token, State: Unavailable,
		OnFailure: r.OnFailure, IncludesNested: r.IncludeNested, Settings: proposed.deployment.Settings, Plan: proposed.plan, DeploymentID: proposed.deployment.ID,
	}
	if c.Plan.Differs {
		c.State = Available
	}
	return c, errors.Join(c.add(tx), deployments.Put(tx, proposed.deployment))
}

// add gives a change set its id and stores it, with those of its nested stacks.
func (c *ChangeSet) add(tx *store.Tx) error {
	c.ID = account.ARN("cloudformation", c.Region, "changeSet/"+c.Name+"/"+uuid.NewString())
	c.RootID, c.Plan.ChangeSetID = cmp.Or(c.RootID, c.ID), c.ID
	for i, change := range c.Plan.Changes {
		if change.Nested == nil {
			continue
		}
		// Each level is stored once.
		c.Plan.Changes[i].Nested = nil
		if c.IncludesNested && change.Action != Remove {
			inner := &ChangeSet{
				Name: c.Name, ParentID: c.ID, RootID: c.RootID, OwnerID: c.OwnerID, Region: c.Region, CreatedAt: c.CreatedAt,
				State: Unavailable, IncludesNested: true, Plan: change.Nested,
			}
			if err := inner.add(tx); err != nil {
				return err
			}
			c.Plan.Changes[i].Nested = &Plan{ChangeSetID: inner.ID}
		}
	}
	return changeSets.Put(tx, c)
}

// dropChangeSets deletes those of a stack's change sets that are chosen, and any deployment that only they held.
func dropChangeSets(tx *store.Tx, stackID string, chosen func(*ChangeSet) bool) error {
	all, err := changeSets.List(tx, stackID)
	for _, c := range all {
		if err == nil && chosen(c) {
			err = changeSets.Delete(tx, c.ID)
			if c.State == Available || c.State == Unavailable {
				err = errors.Join(err, deployments.Delete(tx, c.DeploymentID))
			}
		}
	}
	return err
}

// concludeChangeSet records how the operation of a stack at rest came out.
func concludeChangeSet(tx *store.Tx, s *Stack) error {
	if s.Status == DeleteComplete {
		return changeSets.DeleteScope(tx, s.ID)
	}
	c, err := changeSets.Get(tx, s.Operation.ChangeSetID)
	if c == nil {
		return err
	}
	if c.State = ExecuteFailed; s.Status == CreateComplete || s.Status == UpdateComplete {
		c.State = ExecuteComplete
	}
	return changeSets.Put(tx, c)
}

// ChangeSetRef names a change set by its ARN, or by its name and its stack's.
type ChangeSetRef struct{ Region, Stack, Name string }

func (ref ChangeSetRef) find(tx *store.Tx) (c *ChangeSet, err error) {
	switch {
	case strings.HasPrefix(ref.Name, "arn:"):
		c, err = changeSets.Get(tx, ref.Name)
	case ref.Stack == "":
		return nil, fault.Invalid("StackName", "is needed unless ChangeSetName is an ARN")
	default:
		var s *Stack
		if s, err = find(tx, ref.Region, ref.Stack); err == nil {
			c, err = changeSets.Named(tx, s.ID, ref.Name)
		}
	}
	if err == nil && (c == nil || c.Region != ref.Region) {
		return nil, fault.NotFound(fault.Resource{Type: FaultChangeSet, ID: ref.Name}, "ChangeSet [%s] does not exist", ref.Name)
	}
	return c, err
}

// ChangeSet returns a change set.
func (e *Engine) ChangeSet(ctx context.Context, ref ChangeSetRef) (*ChangeSet, error) {
	return store.Read(ctx, e.DB, ref.find)
}

// ChangeSets returns a stack's change sets, by name.
func (e *Engine) ChangeSets(ctx context.Context, s *Stack) ([]*ChangeSet, error) {
	return store.Read(ctx, e.DB, func(tx *store.Tx) ([]*ChangeSet, error) { return changeSets.ListNamed(tx, s.ID) })
}

// DeleteChangeSet deletes a change set, if there is one.
func (e *Engine) DeleteChangeSet(ctx context.Context, ref ChangeSetRef) error {
	return e.write(ctx, func(tx *store.Tx) error {
		c, err := ref.find(tx)
		switch f, _ := errors.AsType[*fault.Error](err); {
		case f != nil && f.Resource.Type == FaultChangeSet:
			return nil
		case err != nil:
			return err
		case c.ParentID != "":
			return fault.Conflict(c.atFault(), "ChangeSet [%s] is a nested stack's; delete %s", c.ID, c.RootID)
		case c.State == ExecuteInProgress:
			return fault.Conflict(c.atFault(), "ChangeSet [%s] is being executed; wait until that is done", c.ID)
		}
		return dropChangeSets(tx, c.OwnerID, func(other *ChangeSet) bool { return other.RootID == c.ID })
	})
}

// ExecuteChangeSet starts a change set's operation, and returns its stack at once.
func (e *Engine) ExecuteChangeSet(ctx context.Context, ref ChangeSetRef, how Execution) (*Stack, error) {
	return e.request(ctx, false, func(tx *store.Tx) (*Stack, error) {
		c, err := ref.find(tx)
		if err != nil {
			return nil, err
		}
		s, err := findRoot(tx, ref.Region, c.OwnerID, how.Token, "ExecuteChangeSet")
		switch {
		case err != nil:
			return s, err
		case c.State != Available:
			return nil, fault.Conflict(c.atFault(), "ChangeSet [%s] cannot be executed in its current execution status of [%s]", c.ID, c.State)
		case c.OnFailure != "" && how.OnFailure != "" && c.OnFailure != how.OnFailure:
			return nil, fault.Invalid("DisableRollback", "contradicts the change set's OnStackFailure of %s; leave it out", c.OnFailure)
		}
		if how.OnFailure = cmp.Or(how.OnFailure, c.OnFailure); s.Status != ReviewInProgress {
			if err := s.mayUpdate(how.OnFailure); err != nil {
				return nil, err
			}
		}
		d, err := mustGet(tx, deployments, c.DeploymentID)
		if err != nil {
			return nil, err
		}
		c.State = ExecuteInProgress
		if err := changeSets.Put(tx, c); err != nil {
			return nil, err
		}
		return s, s.deploy(tx, d, how, c.ID)
	})
}
