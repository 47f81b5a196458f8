package cloudformation

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/api/wire/query"
	"github.com/muster-hpc/muster/internal/aws/partition"
	"github.com/muster-hpc/muster/internal/cloudformation/schema"
	"github.com/muster-hpc/muster/internal/lib/fault"
)

// Every type is one of AWS's own: a public, live resource type with no versions.
const (
	kindResource = "RESOURCE"
	public       = "PUBLIC"
	live         = "LIVE"
	typePath     = ":type/resource/"
)

func typeARN(region, name string) string {
	return "arn:" + partition.Of(region) + ":cloudformation:" + region + ":" + typePath + strings.ReplaceAll(name, "::", "-")
}

func provisioningOf(typ *schema.Schema) string {
	if typ.StackOnly {
		return "NON_PROVISIONABLE"
	}
	return "FULLY_MUTABLE"
}

type describeTypeInput struct{ Type, TypeName, ARN, VersionID string }

type describeTypeOutput struct {
	ARN, Type, TypeName, Description, Schema       string
	ProvisioningType, DeprecatedStatus, Visibility string
	IsDefaultVersion                               bool
}

func (s service) describeType(_ context.Context, r *wire.Request, in describeTypeInput) (out describeTypeOutput, err error) {
	_, inARN, _ := strings.Cut(in.ARN, typePath)
	name := cmp.Or(in.TypeName, strings.ReplaceAll(inARN, "-", "::"))
	if name == "" {
		return out, query.Errorf("CFNRegistryException", "give TypeName, or the Arn of a resource type")
	}
	typ, err := s.engine.Registry.Schema(name)
	notFound := &query.Error{Status: http.StatusNotFound, Code: "TypeNotFoundException"}
	switch {
	case err != nil:
		notFound.Message = err.Error()
	case cmp.Or(in.Type, kindResource) != kindResource || typ.Name != name:
		notFound.Message = "Muster has no modules, hooks or private types; `aws cloudformation list-types` shows the types that it has"
	case in.VersionID != "":
		notFound.Message = name + " has no versions; leave out VersionId"
	default:
		return describeTypeOutput{typeARN(r.Region, name), kindResource, name, typ.Description, typ.JSON(), provisioningOf(typ), live, public, true}, nil
	}
	return out, notFound
}

type listTypesInput struct {
	Type, Visibility, ProvisioningType, DeprecatedStatus, NextToken string
	Filters                                                         struct{ Category, PublisherID, TypeNamePrefix string }
	MaxResults                                                      int
}

type typeSummary struct{ Type, TypeName, TypeARN, Description string }

type listTypesOutput struct {
	TypeSummaries []typeSummary
	NextToken     string
}

// listTypes takes no Visibility to mean PUBLIC, where AWS takes it to mean PRIVATE, of which there are none here.
func (s service) listTypes(_ context.Context, r *wire.Request, in listTypesInput) (out listTypesOutput, err error) {
	if in.MaxResults < 0 || in.MaxResults > pageSize {
		return out, fault.Invalid("MaxResults", "must be from 1 to %d", pageSize)
	}
	allows := func(filter, value string) bool { return filter == "" || filter == value }
	var all []typeSummary
	for _, name := range s.engine.Registry.Names() {
		typ, err := s.engine.Registry.Schema(name)
		if err != nil {
			return out, err
		}
		if !slices.Contains([]bool{
			allows(in.Type, kindResource), allows(in.Visibility, public), allows(in.DeprecatedStatus, live), allows(in.ProvisioningType, provisioningOf(typ)),
			allows(in.Filters.Category, "AWS_TYPES"), in.Filters.PublisherID == "", strings.HasPrefix(name, in.Filters.TypeNamePrefix),
		}, false) {
			all = append(all, typeSummary{kindResource, name, typeARN(r.Region, name), typ.Description})
		}
	}
	var ok bool
	out.TypeSummaries, out.NextToken, ok = query.Page(all, func(t typeSummary) string { return t.TypeName }, in.NextToken, cmp.Or(in.MaxResults, pageSize))
	if !ok {
		return out, errBadToken
	}
	return out, nil
}
