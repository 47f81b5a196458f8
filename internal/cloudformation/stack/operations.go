package stack

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
)

const (
	maxStacks = 2000
	maxTokens = 32
)

// usedToken is a client's token, and the kind of request that it came with.
type usedToken struct {
	Token   string `json:"token"`
	Request string `json:"request"`
}

// errRepeated ends a request that has been carried out before.
var errRepeated = errors.New("the request is a repeat")

// claim notes a token. It returns errRepeated if the same kind of request has used it.
func (s *Stack) claim(token, request string) error {
	if token == "" {
		return nil
	}
	if len(token) > maxNameLength {
		return fault.Invalid("ClientRequestToken", "must have at most %d characters", maxNameLength)
	}
	for _, used := range s.Tokens {
		if used.Token == token && used.Request == request {
			return errRepeated
		} else if used.Token == token {
			return fault.Exists(fault.Resource{Type: FaultToken, ID: token}, "the token %s has been used with %s on this stack; give a new one", token, used.Request)
		}
	}
	s.Tokens = append(s.Tokens[max(0, len(s.Tokens)-maxTokens+1):], usedToken{token, request})
	return nil
}

// request stores a change to an outermost stack and sets its driver going.
// The change returns the stack, also along with errRepeated.
func (e *Engine) request(ctx context.Context, interrupt bool, change func(*store.Tx) (*Stack, error)) (s *Stack, err error) {
	// A client that hangs up must not leave a request stored with no driver.
	err = e.write(context.WithoutCancel(ctx), func(tx *store.Tx) (err error) { s, err = change(tx); return err })
	if errors.Is(err, errRepeated) {
		return s, nil
	} else if err != nil {
		return nil, err
	}
	e.wake(s.ID, interrupt)
	return s, nil
}

// findRoot returns a stack that is not nested, having claimed a token for a request on it.
func findRoot(tx *store.Tx, region, nameOrID, token, request string) (*Stack, error) {
	s, err := find(tx, region, nameOrID)
	if err != nil {
		return nil, err
	}
	if s.Nested() && s.Status != DeleteComplete {
		return nil, fault.Conflict(s.atFault(), "Stack %s is nested in %s; make the change through that stack", s.Name, nameIn(s.RootID))
	}
	return s, s.claim(token, request)
}

// begin gives a stack a new operation, which makes its change sets obsolete. The caller sets the status.
func (s *Stack) begin(tx *store.Tx, action Action, how Execution, changeSetID string) error {
	last, err := lastEventNumber(tx, s.ID)
	if err != nil {
		return err
	}
	s.Operation = Operation{
		ID: uuid.NewString(), Action: action, StartedAt: time.Now(), FirstEvent: last + 1, ChangeSetID: changeSetID,
		Token: how.Token, OnFailure: how.OnFailure, Timeout: how.Timeout, RetainExceptOnCreate: how.RetainExceptOnCreate,
	}
	return dropChangeSets(tx, s.ID, func(c *ChangeSet) bool { return changeSetID == "" || c.RootID != changeSetID })
}

const userInitiated = "User Initiated"

// deploy starts a creation or an update.
func (s *Stack) deploy(tx *store.Tx, d *deployment, how Execution, changeSetID string) error {
	action, status := ActionCreate, CreateInProgress
	if s.Target != "" {
		action, status, s.UpdatedAt = ActionUpdate, UpdateInProgress, time.Now()
		if how.OnFailure == Discard {
			return fault.Invalid("OnStackFailure", "DELETE is only for a new stack; give ROLLBACK or DO_NOTHING")
		}
	}
	if err := s.begin(tx, action, how, changeSetID); err != nil {
		return err
	}
	if err := s.aim(tx, d); err != nil {
		return err
	}
	return s.setStatus(tx, status, userInitiated)
}

// checkRoom says why there cannot be a new stack of a name.
func checkRoom(tx *store.Tx, region, name string) error {
	if err := checkName("StackName", name); err != nil {
		return err
	}
	all, err := stacks.ListNamed(tx, region)
	if err != nil {
		return err
	}
	at := fault.Resource{Type: FaultStack, ID: name}
	if i := slices.IndexFunc(all, func(s *Stack) bool { return s.Name == name }); i >= 0 {
		return fault.Exists(at, "Stack [%s] already exists, in the state %s; update it, delete it or choose another name", name, all[i].Status)
	}
	if len(all) >= maxStacks {
		return fault.Quota(at, "%s has %d stacks, which is the limit; delete some", region, maxStacks)
	}
	return nil
}

// Create starts to make a stack, and returns it at once.
func (e *Engine) Create(ctx context.Context, r Request) (*Stack, error) {
	const request = "CreateStack"
	admit := func(tx *store.Tx) (*Stack, error) {
		if s, err := stacks.Named(tx, r.Region, r.Name); err != nil {
			return nil, err
		} else if s != nil && slices.Contains(s.Tokens, usedToken{r.Token, request}) {
			return s, errRepeated
		}
		return nil, checkRoom(tx, r.Region, r.Name)
	}
	if s, err := store.Read(ctx, e.DB, admit); errors.Is(err, errRepeated) {
		return s, nil
	} else if err != nil {
		return nil, err
	}
	proposed, err := e.propose(ctx, newStack(r.Region, r.Name), r)
	if err != nil {
		return nil, err
	}
	return e.request(ctx, false, func(tx *store.Tx) (*Stack, error) {
		if s, err := admit(tx); err != nil {
			return s, err
		}
		s := proposed.stack
		if err := s.claim(r.Token, request); err != nil {
			return nil, err
		}
		s.Protected = r.Protect
		return s, s.deploy(tx, proposed.deployment, r.Execution, "")
	})
}

// mayUpdate says why the stack cannot be updated now.
func (s *Stack) mayUpdate(onFailure OnFailure) error {
	fix := "wait until that is done"
	switch s.Status {
	case CreateComplete, UpdateComplete, UpdateRollbackComplete, CreateFailed, UpdateFailed:
		if s.Stable != "" || onFailure == DoNothing {
			return nil
		}
		fix = "it was never complete, so a rollback would delete all of it: update it with --disable-rollback, or delete it"
	case UpdateRollbackFailed:
		fix = "run `aws cloudformation continue-update-rollback` first"
	case RollbackComplete, RollbackFailed, DeleteFailed:
		fix = "delete it, and create it again"
	case DeleteComplete:
		fix = "create it again"
	case ReviewInProgress:
		fix = "execute a change set of the type CREATE, or delete the stack"
	}
	return fault.Conflict(s.atFault(), "Stack:%s is in %s state and can not be updated; %s", s.ID, s.Status, fix)
}

// current returns the stack that a proposal was made for, unless it has changed since.
func (p *proposal) current(s *Stack) error {
	if s.ID != p.stack.ID || s.Operation.ID != p.stack.Operation.ID || s.Status != p.stack.Status {
		return fault.Conflict(s.atFault(), "Stack %s changed while the request was being checked; send it again", s.Name)
	}
	return nil
}

// Update starts to change a stack, and returns it at once. It may give ErrNoChanges.
func (e *Engine) Update(ctx context.Context, r Request) (*Stack, error) {
	admit := func(tx *store.Tx) (*Stack, error) {
		s, err := findRoot(tx, r.Region, r.Name, r.Token, "UpdateStack")
		if err != nil {
			return s, err
		}
		return s, s.mayUpdate(r.OnFailure)
	}
	s, err := store.Read(ctx, e.DB, admit)
	if errors.Is(err, errRepeated) {
		return s, nil
	} else if err != nil {
		return nil, err
	}
	proposed, err := e.propose(ctx, s, r)
	if err != nil {
		return nil, err
	} else if !proposed.plan.Differs {
		return nil, ErrNoChanges
	}
	return e.request(ctx, false, func(tx *store.Tx) (*Stack, error) {
		s, err := admit(tx)
		if err != nil {
			return s, err
		}
		if err := proposed.current(s); err != nil {
			return nil, err
		}
		return s, s.deploy(tx, proposed.deployment, r.Execution, "")
	})
}

// DeleteRequest asks for a stack to be deleted.
type DeleteRequest struct {
	Region, Name, Token string
	// Retain has the logical ids of resources to leave, in a stack whose deletion has failed.
	Retain []string
	// Force leaves every resource that cannot be deleted.
	Force bool
}

// Delete starts to delete a stack, and returns it at once. It cuts short a creation.
func (e *Engine) Delete(ctx context.Context, r DeleteRequest) (*Stack, error) {
	return e.request(ctx, true, func(tx *store.Tx) (*Stack, error) {
		s, err := findRoot(tx, r.Region, r.Name, r.Token, "DeleteStack")
		switch {
		case err != nil:
			return s, err
		case s.Status == DeleteInProgress || s.Status == DeleteComplete:
			return s, errRepeated
		case s.Protected:
			return nil, fault.Conflict(s.atFault(), "Stack [%s] cannot be deleted while TerminationProtection is enabled; "+
				"run `aws cloudformation update-termination-protection --no-enable-termination-protection --stack-name %[1]s`", s.Name)
		case s.Status.Busy() && s.Status != CreateInProgress && s.Status != RollbackInProgress:
			return nil, fault.Conflict(s.atFault(), "Stack [%s] cannot be deleted while in status %s; wait until that is done", s.Name, s.Status)
		case len(r.Retain) > 0 && s.Status != DeleteFailed:
			return nil, fault.Invalid("RetainResources", "is only for a stack in DELETE_FAILED; set DeletionPolicy: Retain on the resources instead")
		}
		skip, err := resourcesNamed(tx, s, "RetainResources", r.Retain)
		if err != nil {
			return nil, err
		}
		if err := withdrawExports(tx, s); err != nil {
			return nil, err
		}
		if err := s.begin(tx, ActionDelete, Execution{Token: r.Token}, ""); err != nil {
			return nil, err
		}
		s.Operation.Skip, s.Operation.Force = skip, r.Force
		return s, s.setStatus(tx, DeleteInProgress, userInitiated)
	})
}

// withdrawExports takes away an outermost stack's exports, unless another tree imports any of this one's.
func withdrawExports(tx *store.Tx, root *Stack) error {
	all, err := tree(tx, root, wholeTree)
	for _, s := range all {
		if err == nil {
			_, err = checkExports(tx, s, nil, root.ID)
		}
	}
	if err != nil {
		return err
	}
	return root.publish(tx, nil, root.ID)
}

// resourcesNamed returns the ids of resources named LogicalId, or NestedStackName.LogicalId.
func resourcesNamed(tx *store.Tx, root *Stack, field string, names []string) (found []string, err error) {
	for _, name := range names {
		s, logicalID := root, name
		if stackName, inner, isNested := strings.Cut(name, "."); isNested {
			if s, err = find(tx, root.Region, stackName); err != nil {
				return nil, err
			}
			logicalID = inner
		}
		before := len(found)
		err := eachResource(tx, s, func(r *Resource) error {
			if r.LogicalID == logicalID && s.RootID == root.ID {
				found = append(found, r.ID)
			}
			return nil
		})
		if err != nil {
			return nil, err
		} else if len(found) == before {
			return nil, fault.Invalid(field, "%s has no resource %s; `aws cloudformation list-stack-resources` shows those that it has", root.Name, name)
		}
	}
	return found, nil
}

func (s *Stack) wrongStatus(request string, want ...Status) error {
	if slices.Contains(want, s.Status) {
		return nil
	}
	return fault.Conflict(s.atFault(), "%s cannot be called from current stack status %s; it is for a stack in %v", request, s.Status, want)
}

// CancelUpdate stops an update and rolls it back.
func (e *Engine) CancelUpdate(ctx context.Context, region, name, token string) (*Stack, error) {
	const request = "CancelUpdateStack"
	return e.request(ctx, true, func(tx *store.Tx) (*Stack, error) {
		s, err := findRoot(tx, region, name, token, request)
		if err != nil {
			return s, err
		}
		if s.Operation.Cause == "" {
			s.Operation.Cause = "The update was cancelled"
		}
		if s.Stable != "" {
			s.Operation.OnFailure = RollBack
		}
		if err := s.wrongStatus(request, UpdateInProgress); err != nil {
			return nil, err
		}
		return s, stacks.Put(tx, s)
	})
}

// RollBack returns a stack that failed, and was left so, to its last stable state.
func (e *Engine) RollBack(ctx context.Context, region, name string, how Execution) (*Stack, error) {
	const request = "RollbackStack"
	return e.request(ctx, false, func(tx *store.Tx) (*Stack, error) {
		s, err := findRoot(tx, region, name, how.Token, request)
		if err != nil {
			return s, err
		}
		if err := s.wrongStatus(request, CreateFailed, UpdateFailed); err != nil {
			return nil, err
		}
		cause := s.Operation.Cause
		if err := s.begin(tx, ActionRollback, how, ""); err != nil {
			return nil, err
		}
		s.Operation.Cause = cause
		return s, beginRollback(tx, s)
	})
}

// ContinueRollback tries a failed rollback again, passing over the resources in skip.
func (e *Engine) ContinueRollback(ctx context.Context, region, name, token string, skip []string) (*Stack, error) {
	const request = "ContinueUpdateRollback"
	return e.request(ctx, false, func(tx *store.Tx) (*Stack, error) {
		s, err := findRoot(tx, region, name, token, request)
		if err != nil {
			return s, err
		}
		if err := s.wrongStatus(request, UpdateRollbackFailed); err != nil {
			return nil, err
		}
		skipped, err := resourcesNamed(tx, s, "ResourcesToSkip", skip)
		if err != nil {
			return nil, err
		}
		failed := s.Operation
		if err := s.begin(tx, ActionContinueRollback, Execution{Token: token, RetainExceptOnCreate: failed.RetainExceptOnCreate}, ""); err != nil {
			return nil, err
		}
		s.Operation.Cause, s.Operation.Skip = failed.Cause, slices.Concat(failed.Skip, skipped)
		return s, s.setStatus(tx, UpdateRollbackInProgress, failed.Cause)
	})
}

// Protect turns termination protection on or off.
func (e *Engine) Protect(ctx context.Context, region, name string, on bool) (*Stack, error) {
	return store.Write(ctx, e.DB, func(tx *store.Tx) (*Stack, error) {
		s, err := findRoot(tx, region, name, "", "")
		if err != nil {
			return nil, err
		}
		if s.Status == DeleteInProgress || s.Status == DeleteComplete {
			return nil, fault.Conflict(s.atFault(), "Stack %s is in %s, which is too late to protect it", s.Name, s.Status)
		}
		s.Protected = on
		return s, stacks.Put(tx, s)
	})
}
