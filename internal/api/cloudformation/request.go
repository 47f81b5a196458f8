package cloudformation

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/muster-hpc/muster/internal/cloudformation/stack"
	"github.com/muster-hpc/muster/internal/lib/fault"
)

// awsInlineBytes is the largest TemplateBody that AWS takes.
const awsInlineBytes = 51200

type parameter struct {
	ParameterKey     string `query:",required"`
	ParameterValue   string `reply:",always"`
	UsePreviousValue *bool
	ResolvedValue    string
}

type tag struct {
	Key   string `query:",required"`
	Value string `reply:",always"`
}

type deploymentConfig struct {
	// Both modes are the same here, where nothing is slow to settle.
	Mode            string
	DisableRollback bool
}

type templateSource struct{ TemplateBody, TemplateURL string }

func (t templateSource) source(previous bool) stack.Source {
	return stack.Source{Body: []byte(t.TemplateBody), URL: t.TemplateURL, Previous: previous}
}

// wanted is the members that CreateStack, UpdateStack and CreateChangeSet share.
type wanted struct {
	StackName string `query:",required"`
	templateSource
	Parameters            []parameter
	Tags                  *[]tag
	NotificationARNs      *[]string `query:"NotificationARNs"`
	RoleARN               string    `query:"RoleARN"`
	Capabilities          []string
	ResourceTypes         []string
	DeploymentConfig      deploymentConfig
	DisableValidation     bool
	RollbackConfiguration struct {
		RollbackTriggers        []struct{ ARN, Type string }
		MonitoringTimeInMinutes int
	}
}

// request adds what is wrong to bad.
func (in wanted) request(region string, previous bool, bad *fault.List) stack.Request {
	r := stack.Request{
		Region: region, Name: in.StackName, Source: in.source(previous), Parameters: map[string]string{},
		RoleARN: in.RoleARN, Capabilities: in.Capabilities,
	}
	for _, p := range in.Parameters {
		_, isGiven := r.Parameters[p.ParameterKey]
		switch keeps := p.UsePreviousValue != nil && *p.UsePreviousValue; {
		case isGiven || slices.Contains(r.Keep, p.ParameterKey):
			bad.Add("Parameters", "%s is given twice; remove one", p.ParameterKey)
		case keeps && p.ParameterValue != "":
			bad.Add("Parameters", "%s has both ParameterValue and UsePreviousValue; give one", p.ParameterKey)
		case keeps:
			r.Keep = append(r.Keep, p.ParameterKey)
		default:
			r.Parameters[p.ParameterKey] = p.ParameterValue
		}
	}
	if in.Tags != nil {
		r.Tags = map[string]string{}
		for _, t := range *in.Tags {
			if _, twice := r.Tags[t.Key]; twice {
				bad.Add("Tags", "%q is given twice; remove one", t.Key)
			}
			r.Tags[t.Key] = t.Value
		}
	}
	if in.NotificationARNs != nil {
		r.NotificationARNs = append([]string{}, *in.NotificationARNs...)
	}
	if len(in.ResourceTypes) > 0 {
		bad.Add("ResourceTypes", "Muster cannot limit a stack to some types; remove it")
	}
	in.DeploymentConfig.check(bad)
	notice := func(applies bool, text string) {
		if applies {
			r.Notices = append(r.Notices, text)
		}
	}
	notice(len(in.TemplateBody) > awsInlineBytes, fmt.Sprintf("TemplateBody has %d bytes, and AWS takes at most %d; there, give a TemplateURL", len(in.TemplateBody), awsInlineBytes))
	notice(len(in.RollbackConfiguration.RollbackTriggers) > 0 || in.RollbackConfiguration.MonitoringTimeInMinutes > 0,
		"RollbackConfiguration has no effect here: Muster has no alarms")
	notice(in.DisableValidation, "DisableValidation has no effect here: every template is checked first")
	notice(in.DeploymentConfig.Mode == "EXPRESS", "DeploymentConfig.Mode EXPRESS has no effect here: a stack always waits for its resources")
	return r
}

func (c deploymentConfig) check(bad *fault.List) {
	fault.OneOfIfSet(bad, "DeploymentConfig.Mode", c.Mode, "STANDARD", "EXPRESS")
}

// onFailure reconciles the two ways to say what becomes of a stack that fails.
func onFailure(bad *fault.List, field, choice string, disableRollback bool) stack.OnFailure {
	fault.OneOfIfSet(bad, field, choice, string(stack.RollBack), string(stack.DoNothing), string(stack.Discard))
	if !disableRollback {
		return stack.OnFailure(choice)
	}
	if choice != "" && choice != string(stack.DoNothing) {
		bad.Add(field, "contradicts DisableRollback; give one or the other")
	}
	return stack.DoNothing
}

type stackPolicy struct{ StackPolicyBody, StackPolicyURL string }

// refuse is not a notice, as people count on a policy to keep resources from harm.
func (p stackPolicy) refuse(bad *fault.List) {
	if cmp.Or(p.StackPolicyBody, p.StackPolicyURL) != "" {
		bad.Add("StackPolicyBody", "Muster does not enforce stack policies; remove it, and guard resources with DeletionPolicy and UpdateReplacePolicy")
	}
}
