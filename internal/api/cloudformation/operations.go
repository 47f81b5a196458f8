package cloudformation

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/cloudformation/stack"
	"github.com/muster-hpc/muster/internal/lib/fault"
)

type started struct{ StackID, OperationID string }

func startedOn(s *stack.Stack, err error) (started, error) {
	if err != nil {
		return started{}, err
	}
	return started{s.ID, s.Operation.ID}, nil
}

type execution struct {
	ClientRequestToken   string
	DisableRollback      bool
	RetainExceptOnCreate bool
}

func (in execution) how(onFailure stack.OnFailure) stack.Execution {
	return stack.Execution{Token: in.ClientRequestToken, OnFailure: onFailure, RetainExceptOnCreate: in.RetainExceptOnCreate}
}

type createStackInput struct {
	wanted
	execution
	stackPolicy
	OnFailure                   string
	TimeoutInMinutes            *int
	EnableTerminationProtection bool
}

func (s service) createStack(ctx context.Context, r *wire.Request, in createStackInput) (started, error) {
	var bad fault.List
	request := in.request(r.Region, false, &bad)
	request.Execution = in.how(onFailure(&bad, "OnFailure", in.OnFailure, in.DisableRollback || in.DeploymentConfig.DisableRollback))
	request.Protect = in.EnableTerminationProtection
	if minutes := in.TimeoutInMinutes; minutes != nil {
		const century = 100 * 365 * 24 * 60 // more would overflow
		if request.Timeout = time.Duration(min(*minutes, century)) * time.Minute; *minutes < 1 {
			bad.Add("TimeoutInMinutes", "must be at least 1")
		}
	}
	if in.refuse(&bad); bad.Err() != nil {
		return started{}, bad.Err()
	}
	return startedOn(s.engine.Create(ctx, request))
}

type updateStackInput struct {
	wanted
	execution
	stackPolicy
	UsePreviousTemplate                                     bool
	StackPolicyDuringUpdateBody, StackPolicyDuringUpdateURL string
}

func (s service) updateStack(ctx context.Context, r *wire.Request, in updateStackInput) (started, error) {
	var bad fault.List
	request := in.request(r.Region, in.UsePreviousTemplate, &bad)
	request.Execution = in.how(onFailure(&bad, "", "", in.DisableRollback || in.DeploymentConfig.DisableRollback))
	in.StackPolicyBody = cmp.Or(in.StackPolicyBody, in.StackPolicyDuringUpdateBody, in.StackPolicyDuringUpdateURL)
	if in.refuse(&bad); bad.Err() != nil {
		return started{}, bad.Err()
	}
	return startedOn(s.engine.Update(ctx, request))
}

// target is the members of a request about a stack that exists. The role needs
// no notice of its own: the stack has one if it was deployed with a role.
type target struct {
	StackName          string `query:",required"`
	ClientRequestToken string
	RoleARN            string `query:"RoleARN"`
}

type deleteStackInput struct {
	target
	RetainResources  []string
	DeletionMode     string
	DeploymentConfig deploymentConfig
}

func (s service) deleteStack(ctx context.Context, r *wire.Request, in deleteStackInput) (none, error) {
	const force = "FORCE_DELETE_STACK"
	var bad fault.List
	in.DeploymentConfig.check(&bad)
	if fault.OneOfIfSet(&bad, "DeletionMode", in.DeletionMode, "STANDARD", force); bad.Err() != nil {
		return none{}, bad.Err()
	}
	_, err := s.engine.Delete(ctx, stack.DeleteRequest{
		Region: r.Region, Name: in.StackName, Token: in.ClientRequestToken, Retain: in.RetainResources, Force: in.DeletionMode == force,
	})
	if f, ok := errors.AsType[*fault.Error](err); ok && f.Kind == fault.KindNotFound && f.Resource.ID == in.StackName {
		return none{}, nil // as on AWS
	}
	return none{}, err
}

func (s service) cancelUpdateStack(ctx context.Context, r *wire.Request, in target) (none, error) {
	_, err := s.engine.CancelUpdate(ctx, r.Region, in.StackName, in.ClientRequestToken)
	return none{}, err
}

type continueUpdateRollbackInput struct {
	target
	ResourcesToSkip []string
}

func (s service) continueUpdateRollback(ctx context.Context, r *wire.Request, in continueUpdateRollbackInput) (none, error) {
	_, err := s.engine.ContinueRollback(ctx, r.Region, in.StackName, in.ClientRequestToken, in.ResourcesToSkip)
	return none{}, err
}

type rollbackStackInput struct {
	target
	RetainExceptOnCreate bool
	DeploymentConfig     deploymentConfig
}

func (s service) rollbackStack(ctx context.Context, r *wire.Request, in rollbackStackInput) (started, error) {
	how := stack.Execution{Token: in.ClientRequestToken, RetainExceptOnCreate: in.RetainExceptOnCreate}
	return startedOn(s.engine.RollBack(ctx, r.Region, in.StackName, how))
}

type protectionInput struct {
	StackName                   string `query:",required"`
	EnableTerminationProtection bool   `query:",required"`
}

type stackID struct{ StackID string }

func (s service) updateTerminationProtection(ctx context.Context, r *wire.Request, in protectionInput) (stackID, error) {
	protected, err := s.engine.Protect(ctx, r.Region, in.StackName, in.EnableTerminationProtection)
	if err != nil {
		return stackID{}, err
	}
	return stackID{protected.ID}, nil
}
