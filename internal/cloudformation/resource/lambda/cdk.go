package lambda

import (
	"context"
	"encoding/json"

	"github.com/muster-hpc/muster/internal/aws/s3"
	"github.com/muster-hpc/muster/internal/cloudformation/resource"
	"github.com/muster-hpc/muster/internal/lib/fault"
)

// standIn returns what takes the place of a Node.js function that CDK adds to a
// stack of its own accord, or nil.
func (c custom) standIn(typeName string) func(ctx context.Context, requestType string, r resource.Request) (resource.Result, error) {
	switch typeName {
	case "Custom::VpcRestrictDefaultSG":
		return restrictDefaultGroup
	case "Custom::S3AutoDeleteObjects":
		return c.autoDeleteObjects
	}
	return nil
}

func restrictDefaultGroup(_ context.Context, _ string, r resource.Request) (resource.Result, error) {
	return resource.Result{
		Identifier: r.LogicalID, Attributes: map[string]json.RawMessage{},
		Notices: []string{"the default security group keeps its rules, since no security group's rules are enforced here"},
	}, nil
}

// autoDeleteObjects is identified by its bucket, so that a new bucket makes the
// stack delete the resource of the old one.
func (c custom) autoDeleteObjects(ctx context.Context, requestType string, r resource.Request) (resource.Result, error) {
	var model struct{ BucketName string }
	if err := json.Unmarshal(r.Properties, &model); err != nil || model.BucketName == "" {
		return resource.Result{}, fault.Invalid("BucketName", "must be the name of a bucket")
	}
	result := resource.Result{Identifier: model.BucketName, Attributes: map[string]json.RawMessage{}}
	if requestType != remove {
		return result, nil
	}
	bucket, err := c.buckets.Bucket(ctx, model.BucketName)
	switch {
	case fault.Is(err, fault.KindNotFound):
		return result, nil
	// The tag goes when an app turns autoDeleteObjects off. That too deletes the
	// custom resource, and must cost no object.
	case err != nil || bucket.Tags["aws-cdk:auto-delete-objects"] != "true":
		return result, err
	}
	return result, c.empty(ctx, bucket.Name)
}

func (c custom) empty(ctx context.Context, bucket string) error {
	for {
		page, err := c.buckets.ListVersions(ctx, bucket, s3.Query{Limit: s3.MaxPage})
		if err != nil || len(page.Items) == 0 {
			return err
		}
		deletions := make([]s3.Deletion, len(page.Items))
		for i, object := range page.Items {
			deletions[i] = s3.Deletion{Key: object.Key, VersionID: object.VersionID}
		}
		outcomes, err := c.buckets.Delete(ctx, bucket, deletions...)
		if err != nil {
			return err
		}
		for _, outcome := range outcomes {
			if outcome.Refused != nil {
				return outcome.Refused
			}
		}
	}
}
