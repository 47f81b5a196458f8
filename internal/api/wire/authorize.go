package wire

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/muster-hpc/muster/internal/aws/iam/policy"
	"github.com/muster-hpc/muster/internal/lib/s3url"
)

// Policies are those of a role, as they are at the time of one request.
type Policies interface {
	// Evaluate returns a *policy.Denial unless the request is allowed.
	Evaluate(context.Context, policy.Request) error
	// RunsScript reports whether an object is one of the instance's own scripts, which it may fetch whatever they say.
	RunsScript(context.Context, s3url.Object) (bool, error)
}

// Needs returns what a role must be allowed for a call. An Action that is left
// empty is the operation's own, and a Resource is *.
type Needs[In any] func(context.Context, *Request, In) ([]policy.Request, error)

// Check refuses a role's call unless its policies allow it. Each protocol has it
// check every operation. A nil Needs asks for the operation's own action.
func (needs Needs[In]) Check(r *Request, in In) error {
	role := r.Caller.Role
	switch {
	case role == nil:
		return nil
	case needs == nil:
		return r.Authorize(policy.Request{AnyResource: role.isGranted(r.action())})
	}
	all, err := needs(r.HTTP.Context(), r, in)
	if err != nil {
		return err
	}
	return r.Authorize(all...)
}

func (r *Request) action() string { return r.Caller.service + ":" + r.Operation }

// Authorize returns a *Refusal unless the caller's role, which it must have, is allowed all that a call needs.
func (r *Request) Authorize(needs ...policy.Request) error {
	now := time.Now().UTC()
	for _, need := range needs {
		need.Action, need.Resource = cmp.Or(need.Action, r.action()), cmp.Or(need.Resource, "*")
		keys := policy.Keys{}
		keys.Set("aws:RequestedRegion", r.Region)
		keys.Set("aws:CurrentTime", now.Format(time.RFC3339))
		keys.Set("aws:EpochTime", strconv.FormatInt(now.Unix(), 10))
		keys.Set("aws:UserAgent", r.HTTP.UserAgent())
		// On AWS the same client would use TLS. Many buckets' policies deny whatever does not.
		keys.Set("aws:SecureTransport", "true")
		need.Keys = keys.With(need.Keys)

		err := r.Caller.Role.Policies.Evaluate(r.HTTP.Context(), need)
		if denial, denied := errors.AsType[*policy.Denial](err); denied {
			r.router.logDenial(denial)
			return &Refusal{Forbidden, denial.Error()}
		} else if err != nil {
			return err
		}
	}
	return nil
}

// The log has room for this many denials at once, and then for one a second.
const denialBurst = 100

// logDenial is for the refusals whose reason the caller never sees: the reply to a HEAD has no body.
func (router *Router) logDenial(denial *policy.Denial) {
	if router.denials.Allow() {
		router.options.Log.Info("a role's call was refused", "session", denial.SessionARN, "action", denial.Action, "resource", denial.Resource, "why", denial.Reason)
	}
}
