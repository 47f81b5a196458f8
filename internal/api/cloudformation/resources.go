package cloudformation

import (
	"context"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/cloudformation/stack"
)

type resourceState struct {
	LogicalResourceID, PhysicalResourceID, ResourceType string
	ResourceStatus                                      stack.Status
	ResourceStatusReason                                string
}

type drift struct{ StackResourceDriftStatus string }

type resourceSummary struct {
	resourceState
	LastUpdatedTimestamp time.Time
	DriftInformation     drift
}

func summaryOf(r *stack.Resource) resourceSummary {
	return resourceSummary{resourceState{r.LogicalID, r.ShownID(), r.Type, r.Status, r.Reason}, r.UpdatedAt, drift{"NOT_CHECKED"}}
}

func (s service) resourcesOf(ctx context.Context, region, name string) (*stack.Stack, []*stack.Resource, error) {
	owner, err := s.engine.Get(ctx, region, name)
	if err != nil {
		return nil, nil, err
	}
	all, err := s.engine.Resources(ctx, owner)
	return owner, all, err
}

type stackPageInput struct {
	stackName
	NextToken string
}

type listStackResourcesOutput struct {
	StackResourceSummaries []resourceSummary
	NextToken              string
}

func (s service) listStackResources(ctx context.Context, r *wire.Request, in stackPageInput) (out listStackResourcesOutput, err error) {
	_, all, err := s.resourcesOf(ctx, r.Region, in.StackName)
	if err != nil {
		return out, err
	}
	out.StackResourceSummaries, out.NextToken, err = page(all, func(r *stack.Resource) string { return r.LogicalID }, in.NextToken, summaryOf)
	return out, err
}

type describeStackResourceInput struct {
	stackName
	LogicalResourceID string `query:",required"`
}

type resourceDetail struct {
	StackID, StackName string
	resourceSummary
	Metadata string
}

type describeStackResourceOutput struct{ StackResourceDetail resourceDetail }

func (s service) describeStackResource(ctx context.Context, r *wire.Request, in describeStackResourceInput) (out describeStackResourceOutput, err error) {
	owner, all, err := s.resourcesOf(ctx, r.Region, in.StackName)
	if err != nil {
		return out, err
	}
	i := slices.IndexFunc(all, func(r *stack.Resource) bool { return r.LogicalID == in.LogicalResourceID })
	if i < 0 {
		return out, invalid("Resource %.255s does not exist for stack %s", in.LogicalResourceID, in.StackName)
	}
	return describeStackResourceOutput{resourceDetail{owner.ID, owner.Name, summaryOf(all[i]), all[i].Metadata}}, nil
}

type describeStackResourcesInput struct{ StackName, LogicalResourceID, PhysicalResourceID string }

type stackResource struct {
	StackID, StackName string
	resourceState
	Timestamp        time.Time
	DriftInformation drift
}

type describeStackResourcesOutput struct{ StackResources []stackResource }

func (s service) describeStackResources(ctx context.Context, r *wire.Request, in describeStackResourcesInput) (out describeStackResourcesOutput, err error) {
	if (in.StackName == "") == (in.PhysicalResourceID == "") {
		return out, invalid("give either StackName or PhysicalResourceId")
	}
	if in.StackName == "" {
		if in.StackName, err = s.ownerOf(ctx, r.Region, in.PhysicalResourceID); err != nil {
			return out, err
		}
	}
	owner, all, err := s.resourcesOf(ctx, r.Region, in.StackName)
	out.StackResources = []stackResource{}
	for _, held := range all {
		if summary := summaryOf(held); in.LogicalResourceID == "" || in.LogicalResourceID == held.LogicalID {
			out.StackResources = append(out.StackResources, stackResource{owner.ID, owner.Name, summary.resourceState, held.UpdatedAt, summary.DriftInformation})
		}
	}
	return out, err
}

func (s service) ownerOf(ctx context.Context, region, physicalID string) (string, error) {
	stacks, err := s.engine.List(ctx, region)
	if err != nil {
		return "", err
	}
	for _, owner := range stacks {
		all, err := s.engine.Resources(ctx, owner)
		if err != nil || slices.ContainsFunc(all, func(r *stack.Resource) bool { return r.PhysicalID == physicalID }) {
			return owner.ID, err
		}
	}
	return "", invalid("Stack for %.255s does not exist", physicalID)
}
