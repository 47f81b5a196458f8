// Package resource is the registry of resource types, through which both
// stacks and Cloud Control make things. A type is a Schema and a Handler.
//
// Errors that are the user's to fix are faults (package fault), and name
// properties as templates do.
package resource

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/muster-hpc/muster/internal/cloudformation/schema"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// Type is one resource type.
type Type struct {
	Schema schema.Schema
	// Handler is nil for a type that only the stack engine can carry out.
	Handler Handler
}

// Call says on whose behalf a resource is changed.
type Call struct {
	Region string
	// Token is any text that is unique to this one change. A call may be
	// repeated with its token after a crash at any moment: it then has the same
	// result and leaves no orphan.
	Token string
	// Identified, if set, may be told a new resource's identifier, once, before it is stable.
	Identified func(identifier string)
	// The rest are empty outside a stack.
	StackID, StackName, LogicalID string
	// StackTags are added to the tags of a type that has some. Its own win.
	StackTags map[string]string
	// Secrets are the stack's NoEcho values, for a handler that must mask its output.
	Secrets []string
	// RollingBack says that the change undoes one of the same operation.
	RollingBack bool
}

// Request is what the Registry hands to a Handler.
type Request struct {
	Call
	// Type is the name that the user wrote, such as Custom::Lookup.
	Type   string
	Schema *schema.Schema
	// Identifier is empty for Create and List.
	Identifier string
	// Properties are, for Create and Update, the wanted ones: checked, coerced,
	// and with the generated name and the stack's tags put in. For Delete they
	// are the last that the caller wrote, if it knows them. For List they are a
	// filter, which may be empty.
	Properties json.RawMessage
	// Previous are, for Update, the properties that the caller wrote before.
	Previous json.RawMessage

	db *store.DB
}

// Result describes a resource.
type Result struct {
	// Properties is the resource as a read gives it: what was written, and the
	// read-only properties. The Registry takes out the write-only ones.
	Properties json.RawMessage
	// The Registry derives each of Identifier, Ref and Attributes from
	// Properties and the schema, if the handler leaves it empty.
	Identifier string
	Ref        string
	// Attributes are keyed as Fn::GetAtt names them, dots and all. One that has
	// no value at present is absent.
	Attributes map[string]json.RawMessage
	// Hidden says that the attributes are to be masked like NoEcho parameters.
	Hidden bool
	// Notices say what has no effect here, or would fail on AWS.
	Notices []string
}

// Handler carries out the operations of a type. Create, Update and Delete block
// until the resource is stable or the context ends, and honour Call.Token.
// Stored is the Handler for a type whose work is one transaction.
type Handler interface {
	// Create gives, along with an error, the Identifier of any resource that it
	// left to be deleted.
	Create(context.Context, Request) (Result, error)
	// Read fails with a NotFound fault if the resource is gone.
	Read(context.Context, Request) (Result, error)
	// Update is never asked to change a create-only property. If its result has
	// another Identifier, the caller deletes the old resource in due course.
	Update(context.Context, Request) (Result, error)
	// Delete succeeds if the resource is gone.
	Delete(context.Context, Request) error
	// List returns identifiers.
	List(context.Context, Request) ([]string, error)
}

// TypeNotStable is the Resource.Type of the faults that NotStable makes.
const TypeNotStable = "not-stable"

// NotStable is the fault for an operation that was accepted and then failed, or never ended.
func NotStable(format string, args ...any) error {
	return &fault.Error{Kind: fault.KindConflict, Resource: fault.Resource{Type: TypeNotStable}, Message: fmt.Sprintf(format, args...)}
}
