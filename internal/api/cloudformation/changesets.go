package cloudformation

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/api/wire/query"
	"github.com/muster-hpc/muster/internal/cloudformation/stack"
	"github.com/muster-hpc/muster/internal/lib/fault"
)

type createChangeSetInput struct {
	wanted
	ChangeSetName                                                           string `query:",required"`
	ChangeSetType, ClientToken, Description, OnStackFailure, DeploymentMode string
	UsePreviousTemplate, IncludeNestedStacks, ImportExistingResources       bool
}

type createChangeSetOutput struct{ ID, StackID string }

func (s service) createChangeSet(ctx context.Context, r *wire.Request, in createChangeSetInput) (out createChangeSetOutput, err error) {
	var bad fault.List
	request := stack.ChangeSetRequest{
		Request: in.request(r.Region, in.UsePreviousTemplate, &bad), ChangeSetName: in.ChangeSetName, Description: in.Description,
		Creates: in.ChangeSetType == "CREATE", IncludeNested: in.IncludeNestedStacks,
	}
	request.Token, request.OnFailure = in.ClientToken, onFailure(&bad, "OnStackFailure", in.OnStackFailure, in.DeploymentConfig.DisableRollback)
	if in.ImportExistingResources {
		request.Notices = append(request.Notices, "ImportExistingResources has no effect here: a resource whose name is taken fails to be created")
	}
	if in.DeploymentMode != "" {
		bad.Add("DeploymentMode", "Muster does not detect drift; remove it")
	}
	if len(in.Description) > 1024 {
		bad.Add("Description", "must have at most 1024 bytes")
	}
	if fault.OneOfIfSet(&bad, "ChangeSetType", in.ChangeSetType, "CREATE", "UPDATE"); bad.Err() != nil {
		return out, bad.Err()
	}
	c, err := s.engine.CreateChangeSet(ctx, request)
	if err != nil {
		return out, err
	}
	return createChangeSetOutput{c.ID, c.OwnerID}, nil
}

type changeSetName struct {
	ChangeSetName string `query:",required"`
	StackName     string
}

func (in changeSetName) ref(r *wire.Request) stack.ChangeSetRef {
	return stack.ChangeSetRef{Region: r.Region, Stack: in.StackName, Name: in.ChangeSetName}
}

type changeSetSummary struct {
	ChangeSetID, ChangeSetName, StackID, StackName, Description string
	ParentChangeSetID, RootChangeSetID                          string
	CreationTime                                                time.Time
	ExecutionStatus                                             stack.ChangeSetState
	Status, StatusReason                                        string
	IncludeNestedStacks                                         bool
}

func changeSetSummaryOf(c *stack.ChangeSet) changeSetSummary {
	out := changeSetSummary{
		ChangeSetID: c.ID, ChangeSetName: c.Name, StackID: c.Plan.StackID, StackName: c.Plan.StackName, Description: c.Description,
		CreationTime: c.CreatedAt, ExecutionStatus: c.State, Status: "CREATE_COMPLETE", IncludeNestedStacks: c.IncludesNested,
	}
	if c.ParentID != "" {
		out.ParentChangeSetID, out.RootChangeSetID = c.ParentID, c.RootID
	} else if !c.Plan.Differs {
		// Clients match these words.
		out.Status, out.StatusReason = "FAILED", "The submitted information didn't contain changes. Submit different information to create a change set."
	}
	return out
}

type describeChangeSetInput struct {
	changeSetName
	NextToken             string
	IncludePropertyValues bool
}

type describeChangeSetOutput struct {
	changeSetSummary
	settings
	OnStackFailure stack.OnFailure
	Changes        []change
}

// describeChangeSet gives every change at once: a template has at most 500 resources.
func (s service) describeChangeSet(ctx context.Context, r *wire.Request, in describeChangeSetInput) (out describeChangeSetOutput, err error) {
	if in.NextToken != "" {
		return out, errBadToken
	}
	c, err := s.engine.ChangeSet(ctx, in.ref(r))
	if err != nil {
		return out, err
	}
	changes := query.List(c.Plan.Changes, func(c stack.Change) change { return change{"Resource", resourceChangeOf(c, in.IncludePropertyValues)} })
	return describeChangeSetOutput{changeSetSummaryOf(c), settingsOf(c.Settings), c.OnFailure, changes}, nil
}

type change struct {
	Type           string
	ResourceChange resourceChange
}

type resourceChange struct {
	Action                                                 stack.ChangeAction
	LogicalResourceID, PhysicalResourceID, ResourceType    string
	Replacement                                            stack.Replacement
	PolicyAction, ChangeSetID, BeforeContext, AfterContext string
	Scope                                                  []string
	Details                                                []changeDetail
}

type changeDetail struct {
	Target                   changeTarget
	Evaluation, ChangeSource string
}

type changeTarget struct {
	Attribute, Name, RequiresRecreation                string
	Path, BeforeValue, AfterValue, AttributeChangeType string
}

func resourceChangeOf(c stack.Change, withValues bool) resourceChange {
	out := resourceChange{
		Action: c.Action, LogicalResourceID: c.LogicalID, PhysicalResourceID: c.PhysicalID, ResourceType: c.Type, Replacement: c.Replacement,
		Scope: append([]string{}, c.Attributes...), Details: []changeDetail{},
	}
	if c.Uncertain {
		out.Action = "Dynamic"
	}
	if fate := map[bool]string{true: "Retain", false: "Delete"}[c.Retains]; c.Action == stack.Remove {
		out.PolicyAction = fate
	} else if c.Replacement == stack.Replaces {
		out.PolicyAction = "ReplaceAnd" + fate
	}
	if withValues {
		out.BeforeContext, out.AfterContext = contextOf(c.Before), contextOf(c.After)
	}
	for _, p := range c.Properties {
		out.Details = append(out.Details, detailOf(p, withValues))
	}
	if c.Nested != nil {
		out.ChangeSetID = c.Nested.ChangeSetID
	}
	if c.Type == stack.Type && c.Action == stack.Modify && len(c.Properties) == 0 {
		out.Details = append(out.Details, changeDetail{changeTarget{Attribute: "Properties", RequiresRecreation: "Never"}, "Dynamic", "Automatic"})
	}
	if len(out.Details) > 0 {
		out.Scope = slices.Insert(out.Scope, 0, "Properties")
	}
	for _, attribute := range c.Attributes {
		out.Details = append(out.Details, changeDetail{changeTarget{Attribute: attribute, RequiresRecreation: "Never"}, "Static", "DirectModification"})
	}
	return out
}

func detailOf(p stack.PropertyChange, withValues bool) changeDetail {
	recreation := map[stack.Replacement]string{stack.InPlace: "Never", stack.MayReplace: "Conditionally", stack.Replaces: "Always"}[p.Replacement]
	out := changeDetail{changeTarget{Attribute: "Properties", Name: p.Name, RequiresRecreation: recreation}, "Static", "DirectModification"}
	if p.Unknown {
		out.Evaluation, out.ChangeSource = "Dynamic", "ResourceAttribute"
	}
	if withValues {
		t := &out.Target
		t.Path, t.BeforeValue, t.AfterValue, t.AttributeChangeType = "/Properties/"+p.Name, valueText(p.Before), valueText(p.After), "Modify"
		if p.Before == nil {
			t.AttributeChangeType = "Add"
		} else if p.After == nil {
			t.AttributeChangeType = "Remove"
		}
	}
	return out
}

func contextOf(properties json.RawMessage) string {
	if properties == nil {
		return ""
	}
	return `{"Properties":` + string(properties) + `}`
}

// valueText leaves the quotes off a string.
func valueText(value json.RawMessage) (text string) {
	if json.Unmarshal(value, &text) != nil {
		return string(value)
	}
	return text
}

type listChangeSetsOutput struct {
	Summaries []changeSetSummary
	NextToken string
}

func (s service) listChangeSets(ctx context.Context, r *wire.Request, in stackPageInput) (out listChangeSetsOutput, err error) {
	owner, err := s.engine.Get(ctx, r.Region, in.StackName)
	if err != nil {
		return out, err
	}
	all, err := s.engine.ChangeSets(ctx, owner)
	if err != nil {
		return out, err
	}
	out.Summaries, out.NextToken, err = page(all, func(c *stack.ChangeSet) string { return c.Name }, in.NextToken, changeSetSummaryOf)
	return out, err
}

type executeChangeSetInput struct {
	changeSetName
	execution
}

func (s service) executeChangeSet(ctx context.Context, r *wire.Request, in executeChangeSetInput) (none, error) {
	how := in.how("")
	if in.DisableRollback {
		how.OnFailure = stack.DoNothing
	}
	_, err := s.engine.ExecuteChangeSet(ctx, in.ref(r), how)
	return none{}, err
}

func (s service) deleteChangeSet(ctx context.Context, r *wire.Request, in changeSetName) (none, error) {
	return none{}, s.engine.DeleteChangeSet(ctx, in.ref(r))
}
