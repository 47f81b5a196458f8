// Package catalog lists every resource type, for the server and for checking a
// template without one.
package catalog

import (
	"slices"

	"github.com/muster-hpc/muster/internal/aws/filesystem"
	"github.com/muster-hpc/muster/internal/aws/s3"
	"github.com/muster-hpc/muster/internal/cloudformation/resource"
	"github.com/muster-hpc/muster/internal/cloudformation/resource/awstypes"
	"github.com/muster-hpc/muster/internal/cloudformation/resource/lambda"
	"github.com/muster-hpc/muster/internal/cloudformation/resource/pcs"
	"github.com/muster-hpc/muster/internal/cloudformation/schema"
	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
)

// Env is what handlers work on. Listing the types must not use it, since it is
// the zero value when only schemas are wanted.
type Env struct {
	DB       *store.DB
	Clusters *cluster.Service
	Objects  *s3.Store
	Storage  filesystem.Storage
	Runner   lambda.Runner
}

// New returns the registry of every type.
func New(env Env) *resource.Registry {
	types := slices.Concat(
		pcs.Types(env.Clusters), awstypes.Types(env.Storage, env.Objects),
		lambda.CustomResources(env.Runner, env.Objects), []resource.Type{lambda.Function(), nestedStack()},
	)
	return resource.NewRegistry(env.DB, types, awstypes.Refusals())
}

// Schemas returns a registry of which only Names and Schema may be used.
func Schemas() *resource.Registry { return New(Env{}) }

// nestedStack has no handler: the stack engine carries it out.
func nestedStack() resource.Type {
	return resource.Type{Schema: schema.Schema{
		Name:        "AWS::CloudFormation::Stack",
		Description: "A stack within a stack.",
		Identifier:  []string{"StackId"},
		StackOnly:   true, OpenAttributes: true, AttributePrefix: "Outputs.",
		Properties: schema.Properties{
			"StackId":          schema.String().ReadOnly(),
			"TemplateURL":      schema.String().Length(1, 5120).Required(),
			"Parameters":       schema.Map(schema.String()),
			"Tags":             schema.TagList(),
			"TimeoutInMinutes": schema.Integer().Range(1, 1<<31-1),
			"NotificationARNs": schema.Strings().NoEffect("Muster sends no notifications"),
		},
	}}
}
