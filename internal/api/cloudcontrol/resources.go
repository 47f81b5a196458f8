package cloudcontrol

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/cloudformation/schema"
	"github.com/muster-hpc/muster/internal/lib/fault"
)

type mutation struct {
	ofType
	ClientToken string `wire:"nonempty"`
}

// submit accepts a change. prepare checks it and fills in its properties,
// unless it repeats an earlier call.
func (s *Service) submit(ctx context.Context, in mutation, body string, change request, prepare func(*request) error) (progressReply, error) {
	if err := checkLength("ClientToken", in.ClientToken, 0, maxTokenChars); err != nil {
		return progressReply{}, err
	}
	digest := sha256.Sum256(fmt.Appendf(nil, "%q", []string{string(change.Operation), in.TypeName, in.RoleARN, change.Identifier, body}))
	change.Type, change.ClientToken, change.Digest = in.TypeName, in.ClientToken, hex.EncodeToString(digest[:16])
	if in.RoleARN != "" {
		change.Notices = []string{"RoleArn has no effect: Muster enforces no roles."}
	}
	accepted, err := s.requests.submit(ctx, change, prepare)
	if err == nil && accepted.Identifier == "" {
		// Terraform's aws provider loses track of a failed resource unless this reply names it.
		accepted, err = s.requests.watch(ctx, accepted.Region, accepted.Token, true)
	}
	return replyWithProgress(accepted, err)
}

func (s *Service) createResource(ctx context.Context, r *wire.Request, in struct {
	mutation
	DesiredState string `wire:"required"`
},
) (progressReply, error) {
	typ, err := s.schema(in.ofType)
	if err != nil {
		return progressReply{}, err
	}
	desired, err := object("DesiredState", in.DesiredState)
	if err != nil {
		return progressReply{}, err
	}
	return s.submit(ctx, in.mutation, in.DesiredState, request{Region: r.Region, Operation: opCreate, Properties: desired}, func(*request) error {
		properties, err := schema.Decode(desired)
		if err != nil {
			return err
		}
		return typ.Check(properties).Err()
	})
}

// target returns the identifier of the resource that a call names.
func (s *Service) target(in ofType, given string) (string, error) {
	typ, err := s.schema(in)
	if err != nil {
		return "", err
	}
	return identifier(typ, given)
}

func (s *Service) updateResource(ctx context.Context, r *wire.Request, in struct {
	mutation
	Identifier    string `wire:"required"`
	PatchDocument string `wire:"required"`
},
) (progressReply, error) {
	id, err := s.target(in.ofType, in.Identifier)
	if err != nil {
		return progressReply{}, err
	}
	patch, err := document("PatchDocument", in.PatchDocument)
	if err != nil {
		return progressReply{}, err
	}
	// The patch is applied once, here: after a crash it might not apply again.
	return s.submit(ctx, in.mutation, in.PatchDocument, request{Region: r.Region, Operation: opUpdate, Identifier: id}, func(change *request) (err error) {
		change.Previous, change.Properties, err = s.registry.Patch(ctx, r.Region, in.TypeName, id, patch)
		return err
	})
}

func (s *Service) deleteResource(ctx context.Context, r *wire.Request, in struct {
	mutation
	Identifier string `wire:"required"`
},
) (progressReply, error) {
	id, err := s.target(in.ofType, in.Identifier)
	if err != nil {
		return progressReply{}, err
	}
	return s.submit(ctx, in.mutation, "", request{Region: r.Region, Operation: opDelete, Identifier: id}, func(change *request) error {
		current, err := s.registry.Read(ctx, r.Region, in.TypeName, id)
		if fault.Is(err, fault.KindNotFound) { // clients expect this in the request's status, and not in the reply
			change.fail(err)
			return nil
		}
		change.Properties = current.Properties
		return err
	})
}

type description struct {
	Identifier string
	Properties string
}

type resourceReply struct {
	TypeName            string
	ResourceDescription description
}

func (s *Service) getResource(ctx context.Context, r *wire.Request, in struct {
	ofType
	Identifier string `wire:"required"`
},
) (resourceReply, error) {
	id, err := s.target(in.ofType, in.Identifier)
	if err != nil {
		return resourceReply{}, err
	}
	found, err := s.registry.Read(ctx, r.Region, in.TypeName, id)
	return resourceReply{in.TypeName, description{found.Identifier, string(found.Properties)}}, err
}

type resourceList struct {
	TypeName             string
	ResourceDescriptions []description
	NextToken            string `json:",omitempty"`
}

// listResources goes in the order of identifiers, so a token stays good while resources come and go.
func (s *Service) listResources(ctx context.Context, r *wire.Request, in struct {
	ofType
	paging
	ResourceModel string
},
) (resourceList, error) {
	list := resourceList{TypeName: in.TypeName, ResourceDescriptions: []description{}}
	size, err := in.size()
	if err != nil {
		return list, err
	}
	identifiers, err := s.identifiers(ctx, r.Region, in.ofType, in.ResourceModel)
	if err != nil {
		return list, err
	}
	token, err := base64.StdEncoding.DecodeString(in.NextToken)
	from, ours := strings.CutPrefix(string(token), in.TypeName+" ")
	if in.NextToken != "" && (err != nil || !ours) {
		return list, fault.Invalid("NextToken", "is not from a listing of %s; give the last reply's, or none", in.TypeName)
	}
	first, _ := slices.BinarySearch(identifiers, from)
	for _, id := range identifiers[first:] {
		if len(list.ResourceDescriptions) == size {
			list.NextToken = base64.StdEncoding.EncodeToString([]byte(in.TypeName + " " + id))
			break
		}
		found, err := s.registry.Read(ctx, r.Region, in.TypeName, id)
		if err == nil {
			list.ResourceDescriptions = append(list.ResourceDescriptions, description{id, string(found.Properties)})
		} else if !fault.Is(err, fault.KindNotFound) {
			return list, err
		}
	}
	return list, nil
}

func (s *Service) identifiers(ctx context.Context, region string, in ofType, model string) ([]string, error) {
	_, err := s.schema(in)
	var filter json.RawMessage
	if err == nil && model != "" {
		filter, err = object("ResourceModel", model)
	}
	if err != nil {
		return nil, err
	}
	identifiers, err := s.registry.List(ctx, region, in.TypeName, filter)
	slices.Sort(identifiers)
	return identifiers, err
}
