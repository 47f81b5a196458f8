package policy

import (
	"fmt"
	"slices"
	"strings"
)

// Principal is a role's session, with the role's policies.
type Principal struct {
	Account, RoleARN, SessionARN string
	Policies                     []*Document
	// Boundary is nil for a role that has none.
	Boundary *Document
	// Keys are those that all of its requests have.
	Keys Keys
	// Fix says how to give the role a permission.
	Fix string
}

// Request is one action on one resource. A call may need several.
type Request struct {
	// Action is as in a policy, such as s3:GetObject.
	Action string
	// Resource is an ARN, or * for an action that has none.
	Resource string
	// AnyResource asks only whether the action is allowed on some resource and condition.
	AnyResource bool
	// Tags are the resource's.
	Tags map[string]string
	Keys Keys
	// Unread has the starts of the names of keys whose values are in a body that has not been read.
	Unread []string
	// Policy is the resource's own, or nil.
	Policy *Document
}

// Denial is a request that is not allowed. Its message has AWS's form, which scripts and people look for.
type Denial struct {
	SessionARN, Action, Resource string
	// Reason follows the resource in the message.
	Reason string
}

func (d *Denial) Error() string {
	return fmt.Sprintf("User: %s is not authorized to perform: %s on resource: %s %s", d.SessionARN, d.Action, d.Resource, d.Reason)
}

// Evaluate returns nil if a request is allowed. The resource is in the principal's own account.
func (p *Principal) Evaluate(r Request) *Denial {
	if r.AnyResource && p.mentions(r.Action) {
		return nil
	}
	keys := p.keysOf(r)
	own := p.judge(r, keys, p.Policies...)
	ofResource := p.judge(r, keys, r.Policy)
	boundary := p.judge(r, keys, p.Boundary)

	var reason string
	switch {
	case own.denied != "":
		reason = "with an explicit deny in an identity-based policy: " + own.denied
	case ofResource.denied != "":
		reason = "with an explicit deny in a resource-based policy: " + ofResource.denied
	case boundary.denied != "":
		reason = "with an explicit deny in a permissions boundary: " + boundary.denied
	case ofResource.allowsSession: // a boundary limits what is given to the role, and not what is given to its session
		return nil
	case !own.allowed && !ofResource.allowed:
		reason = fmt.Sprintf("because no identity-based policy allows the %s action%s%s. %s", r.Action, own.doubt, ofResource.doubt, p.Fix)
	case p.Boundary != nil && !boundary.allowed:
		reason = fmt.Sprintf("because no permissions boundary allows the %s action%s", r.Action, boundary.doubt)
	default:
		return nil
	}
	return &Denial{p.SessionARN, r.Action, r.Resource, strings.TrimSuffix(reason, ". ")}
}

// mentions reports whether some statement allows an action, on whatever resource and condition.
func (p *Principal) mentions(action string) bool {
	return slices.ContainsFunc(p.Policies, func(d *Document) bool {
		return slices.ContainsFunc(d.statements, func(s statement) bool { return !s.deny && s.hasAction(action) == yes })
	})
}

// Trusts reports whether a trust policy lets a service, such as ec2.amazonaws.com, assume its role on some condition.
func (d *Document) Trusts(service string) bool {
	return slices.ContainsFunc(d.statements, func(s statement) bool {
		return !s.deny && s.hasAction("sts:AssumeRole") == yes && s.principals != nil &&
			slices.ContainsFunc(s.principals.values, func(named string) bool { return named == "*" || strings.HasPrefix(named, service) })
	})
}

func (p *Principal) keysOf(r Request) lookup {
	derived := Keys{}
	derived.Set("aws:ARN", r.Resource)
	service, _, _ := strings.Cut(r.Action, ":")
	derived.SetTags("aws:ResourceTag", r.Tags)
	derived.SetTags(service+":ResourceTag", r.Tags)
	if r.Resource != "*" {
		derived.Set("aws:ResourceAccount", p.Account)
	}
	return func(key string) ([]string, bool) {
		key = strings.ToLower(key)
		if !isUnderstood(key) || slices.ContainsFunc(r.Unread, func(start string) bool { return strings.HasPrefix(key, strings.ToLower(start)) }) {
			return nil, false
		}
		for _, keys := range []Keys{r.Keys, derived, p.Keys} {
			if values, found := keys[key]; found {
				return values, true
			}
		}
		return nil, true
	}
}

// verdict is what some policies say of a request.
type verdict struct {
	allowed, allowsSession bool
	// denied names the policy that denies it, if one does.
	denied string
	// doubt tells of an Allow that might have applied, had it been understood.
	doubt string
}

func (p *Principal) judge(r Request, keys lookup, documents ...*Document) (v verdict) {
	for _, d := range documents {
		if d == nil {
			continue
		}
		for _, s := range d.statements {
			switch applies := min(s.isFor(p), s.applies(r, keys)); {
			case applies == no:
			case s.deny && applies == yes:
				return verdict{denied: d.Name}
			case s.deny:
				return verdict{denied: d.Name + ", which " + s.whyUnknown(keys)}
			case applies == unknown:
				v.doubt = "; " + d.Name + " " + s.whyUnknown(keys)
			default:
				v.allowed = true
				v.allowsSession = v.allowsSession || s.principals != nil && slices.Contains(s.principals.values, p.SessionARN)
			}
		}
	}
	return v
}

func (s statement) whyUnknown(keys lookup) string {
	if doubt := s.doubt(keys); doubt != "" {
		return doubt
	}
	return "has a condition whose value is not of its operator's type"
}

// isFor reports whether a statement is about a principal, as all those of its own policies are.
func (s statement) isFor(p *Principal) truth {
	if s.principals == nil {
		return yes
	}
	return truthOf(slices.ContainsFunc(s.principals.values, func(named string) bool {
		if named == p.Account || strings.HasSuffix(named, ":iam::"+p.Account+":root") {
			// To allow an account only leaves it to the roles' own policies, and to spare one spares only its root.
			return s.deny != s.principals.not
		}
		return named == "*" || named == p.RoleARN || named == p.SessionARN
	})).negatedIf(s.principals.not)
}

func (s statement) applies(r Request, keys lookup) truth {
	applies := s.hasAction(r.Action)
	if applies == no {
		return no
	}
	if s.resources != nil {
		named := s.anyMatch(s.resources.values, keys, func(p pattern) truth { return truthOf(p.matchesARN(r.Resource)) })
		applies = min(applies, named.negatedIf(s.resources.not))
	}
	for _, c := range s.conditions {
		applies = min(applies, s.holds(c, keys))
	}
	if s.defect != nil {
		return min(applies, unknown)
	}
	return applies
}

func (s statement) hasAction(action string) truth {
	if s.actions == nil {
		return unknown
	}
	action = strings.ToLower(action)
	named := slices.ContainsFunc(s.actions.values, func(value string) bool { return patternOf(strings.ToLower(value)).matches(action) })
	return truthOf(named).negatedIf(s.actions.not)
}

// anyMatch tries each of a policy's values, with its variables filled in.
func (s statement) anyMatch(values []string, keys lookup, match func(pattern) truth) truth {
	found := no
	for _, value := range values {
		p, usable := patternOf(value), yes
		if s.variables {
			p, usable = expand(value, keys)
		}
		if usable == yes {
			usable = match(p)
		}
		found = max(found, usable)
	}
	return found
}
