package wire

import (
	"context"
	"slices"
	"strings"
)

// Caller is who signed a request: an operator, an instance, an instance's jobs, or a function.
type Caller struct {
	AccessKeyID string
	// InstanceID is set only for an instance's own key, which is its root's.
	InstanceID string
	// Role is set only for the keys of code that is not trusted: the one that an
	// instance gives to every job, and a custom resource's function's.
	Role *Role
	// ReadOnly is set for an operator's key that may look and not act.
	ReadOnly bool
	// Revoked is closed when an operator's key is revoked, which ends its streams.
	Revoked <-chan struct{}

	// service is the signing name of the request's service.
	service string
}

// Role is where a job's or a function's key comes from.
type Role struct {
	Name string
	// Either InstanceID and ClusterID are set, or Function is.
	InstanceID string
	ClusterID  string
	Function   string
	// Grants are operations that this role may call and others may not, as
	// SERVICE:OPERATION with * for any ending.
	Grants []string
	// Policies decide each call that the fixed limits of Audience let through.
	Policies Policies
}

// OfInstance reports whether there is a role and it is confined to one cluster.
func (r *Role) OfInstance() bool { return r != nil && r.Function == "" }

// Session names who has the role: the instance or the function.
func (r *Role) Session() string { return r.InstanceID + r.Function }

func (r *Role) isGranted(action string) bool {
	return slices.ContainsFunc(r.Grants, func(grant string) bool {
		prefix, many := strings.CutSuffix(grant, "*")
		return grant == action || many && strings.HasPrefix(action, prefix)
	})
}

// Keyring finds the secret and the owner of an access key. It returns an empty
// secret for a key that it does not know.
type Keyring func(ctx context.Context, accessKeyID string) (secret string, caller Caller, err error)

// Audience is who may call an operation besides operators. The zero value is nobody.
type Audience struct{ Instances, Roles bool }

// Admit returns nil if the caller may call the operation.
func (a Audience) Admit(caller Caller, operation string) *Refusal {
	switch {
	case caller.ReadOnly && !onlyReads(caller.service, operation):
		return &Refusal{Forbidden, "this key is read-only, and may not call " + operation + "; an operator can add a full one with `muster keys add`"}
	case caller.InstanceID != "" && !a.Instances:
		return &Refusal{Forbidden, "an instance's own key may only register that instance; it may not call " + operation}
	case caller.Role == nil || a.Roles || caller.Role.isGranted(caller.service+":"+operation):
		return nil
	case caller.Role.OfInstance():
		return &Refusal{Forbidden, "an instance's role is not authorized to perform: " + caller.service + ":" + operation + ", whatever its policies say: here it is for objects, descriptions, " +
			"the instance's own tags and users' secrets. Make the call on the host, with the key from `muster env`"}
	}
	return &Refusal{Forbidden, "a function may not call " + operation + ", whatever its role's policies say: it may describe resources, read parameters, " +
		"and change objects, placement groups, rules, tags and users' secrets. Declare the resource in the template instead"}
}

// onlyReads goes by AWS's way of naming operations, which Muster's own follow.
func onlyReads(service, operation string) bool {
	switch service + ":" + operation {
	case "secretsmanager:GetSecretValue": // Slurm's key is root on every node
		return false
	case "sts:AssumeRole", "cloudformation:ValidateTemplate", "muster:Explain", "muster:FollowStack":
		return true
	}
	return slices.ContainsFunc([]string{"Describe", "Get", "Head", "List"}, func(verb string) bool { return strings.HasPrefix(operation, verb) })
}
