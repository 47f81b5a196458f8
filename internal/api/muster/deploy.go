package muster

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/cloudformation/stack"
	"github.com/muster-hpc/muster/internal/cloudformation/template"
	"github.com/muster-hpc/muster/internal/lib/fault"
)

// deployment is a DeployRequest in the engine's terms.
type deployment struct {
	stack.Request
	// existing is the stack of that name, or nil.
	existing *stack.Stack
	// kept has the parameters that keep a value other than their default.
	kept []string
}

// updates is false of a stack whose first creation was rolled back, which has nothing to update.
func (d deployment) updates() bool {
	return d.existing != nil && d.existing.Status != stack.RollbackComplete
}

func (a api) readDeployment(
	ctx context.Context, region string, in client.DeployRequest, ask asker[client.TemplateWanted],
) (d deployment, err error) {
	d.Request = stack.Request{
		Region: region, Name: in.Stack, Parameters: in.Parameters, KeepRest: true,
		Source: stack.Source{File: in.File, Local: templatesFrom(ask)},
		// Nothing here enforces IAM, so there is nothing to acknowledge.
		Capabilities: []string{stack.CapabilityIAM, stack.CapabilityNamedIAM, stack.CapabilityAutoExpand},
	}
	shownFile, _, _ := strings.Cut(in.File, "?") // a query may hold a signature
	body, found, err := d.Source.Local("")
	if err == nil && !found {
		body, err = a.Stacks.Fetch(ctx, in.File)
	}
	if err != nil {
		return d, fault.Conflict(fault.Resource{}, "cannot read %s: %v", shownFile, err)
	}
	parsed, err := template.Parse(shownFile, body)
	if err != nil {
		return d, err
	}
	d.Source.Body, d.kept = body, []string{}
	d.existing, err = a.Stacks.Get(ctx, region, in.Stack)
	if fault.Is(err, fault.KindNotFound) {
		return d, nil
	} else if err != nil || !d.updates() {
		return d, err
	}
	for _, p := range parsed.Parameters {
		at := slices.IndexFunc(d.existing.Parameters, func(had stack.Parameter) bool { return had.Name == p.Name })
		if _, given := in.Parameters[p.Name]; !given && at >= 0 && p.Default != nil && *p.Default != d.existing.Parameters[at].Value {
			d.kept = append(d.kept, p.Name)
		}
	}
	return d, nil
}

func templatesFrom(ask asker[client.TemplateWanted]) func(string) ([]byte, bool, error) {
	return func(location string) ([]byte, bool, error) {
		answer, err := ask(client.TemplateWanted{Location: location})
		if err != nil {
			return nil, false, err
		}
		var given client.TemplateGiven
		if json.NewDecoder(io.LimitReader(answer, 2*template.MaxFileBytes)).Decode(&given) != nil { // base 64 adds a third
			return nil, false, errCallerGone
		}
		if given.Error != "" {
			return nil, false, errors.New(given.Error)
		}
		return given.Body, given.Found, nil
	}
}

func (a api) deploy(ctx context.Context, region string, in client.DeployRequest, ask asker[client.TemplateWanted]) (client.Started, error) {
	d, err := a.readDeployment(ctx, region, in, ask)
	if err == nil && d.existing != nil && !d.updates() {
		err = a.clearRolledBack(ctx, d)
	}
	if err != nil {
		return client.Started{}, err
	}
	start, action := a.Stacks.Create, client.ActionCreate
	if d.updates() {
		start, action = a.Stacks.Update, client.ActionUpdate
	}
	s, err := start(ctx, d.Request)
	if errors.Is(err, stack.ErrNoChanges) {
		return client.Started{StackID: d.existing.ID, Action: client.ActionNone, Kept: d.kept}, nil
	} else if err != nil {
		return client.Started{}, err
	}
	return client.Started{StackID: s.ID, Action: action, Kept: d.kept}, nil
}

// clearRolledBack deletes the empty stack that a failed creation leaves, once the request is known to be sound.
func (a api) clearRolledBack(ctx context.Context, d deployment) error {
	if _, err := a.Stacks.Plan(ctx, d.Request); err != nil {
		return err
	}
	if _, err := a.Stacks.Delete(ctx, stack.DeleteRequest{Region: d.Region, Name: d.existing.ID}); err != nil {
		return err
	}
	_, err := a.Stacks.Await(ctx, d.Region, d.existing.ID, 30*time.Second) // if it is still there, Create says so
	return err
}

func (a api) planDeploy(
	ctx context.Context, region string, in client.DeployRequest, ask asker[client.TemplateWanted],
) (client.Plan, error) {
	d, err := a.readDeployment(ctx, region, in, ask)
	if err != nil {
		return client.Plan{}, err
	}
	planned, err := a.Stacks.Plan(ctx, d.Request)
	if err != nil {
		return client.Plan{}, err
	}
	plan := client.Plan{Stack: in.Stack, Action: client.ActionNone, Changes: appendChanges([]client.Change{}, nil, planned), Kept: d.kept}
	if !d.updates() {
		plan.Action = client.ActionCreate
	} else if planned.Differs {
		plan.Action = client.ActionUpdate
	}
	var notices []stack.Notice
	for _, message := range planned.Notices {
		notices = append(notices, stack.Notice{Message: message})
	}
	plan.Notices = groupNotices(notices)
	return plan, a.addImpact(ctx, &plan)
}

func appendChanges(changes []client.Change, stacks []string, plan *stack.Plan) []client.Change {
	for _, c := range plan.Changes {
		changes = append(changes, changeOf(nameOf(stacks, c.LogicalID), c))
		if c.Nested != nil {
			changes = appendChanges(changes, append(slices.Clip(stacks), c.LogicalID), c.Nested)
		}
	}
	return changes
}

func changeOf(name string, c stack.Change) client.Change {
	change := client.Change{Name: name, Type: c.Type, ID: c.PhysicalID, Action: client.ActionUpdate, Retained: c.Retains}
	switch {
	case c.Action == stack.Add:
		change.Action = client.ActionCreate
	case c.Action == stack.Remove:
		change.Action = client.ActionDelete
	case c.Replacement == stack.Replaces:
		change.Action = client.ActionReplace
	case c.Replacement == stack.MayReplace:
		change.Action = client.ActionMayReplace
	}
	for _, p := range c.Properties {
		after := bytes.ReplaceAll(p.After, []byte(stack.UnknownText), []byte(client.UnknownText))
		change.Properties = append(change.Properties, client.PropertyChange{
			Name: p.Name, Before: p.Before, After: after, Unknown: p.Unknown, Replaces: p.Replacement != stack.InPlace,
		})
	}
	for _, attribute := range c.Attributes {
		change.Properties = append(change.Properties, client.PropertyChange{Name: attribute})
	}
	return change
}
