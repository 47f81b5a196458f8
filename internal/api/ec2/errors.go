package ec2

import (
	"cmp"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/api/wire/query"
	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/lib/fault"
)

// codes is EC2's error codes for one type of resource.
type codes struct {
	// An id that is not found is malformed if it lacks idPrefix.
	idPrefix, malformed               string
	notFound, exists, conflict, quota string
}

var codesByType = map[string]codes{
	account.TypeVPC:         {notFound: "InvalidVpcID.NotFound"},
	account.TypeSubnet:      {notFound: "InvalidSubnetID.NotFound"},
	account.TypeSubnetRange: {conflict: "InvalidSubnet.Conflict"},
	account.TypeSecurityGroup: {
		idPrefix: "sg-", malformed: "InvalidGroupId.Malformed", notFound: groupNotFound, exists: "InvalidGroup.Duplicate",
	},
	account.TypeSecurityGroupRule: {
		notFound: "InvalidSecurityGroupRuleId.NotFound", exists: "InvalidPermission.Duplicate", quota: "RulesPerSecurityGroupLimitExceeded",
	},
	account.TypeLaunchTemplate: {
		idPrefix: "lt-", malformed: "InvalidLaunchTemplateId.Malformed",
		notFound: "InvalidLaunchTemplateId.NotFound", exists: "InvalidLaunchTemplateName.AlreadyExistsException",
	},
	account.TypeLaunchTemplateVersion: {notFound: "InvalidLaunchTemplateId.VersionNotFound"},
	account.TypeKeyPair:               {notFound: "InvalidKeyPair.NotFound", exists: "InvalidKeyPair.Duplicate"},
	account.TypePlacementGroup:        {notFound: "InvalidPlacementGroup.Unknown", exists: "InvalidPlacementGroup.Duplicate"},
	account.TypeInternetGateway:       {notFound: "InvalidInternetGatewayID.NotFound"},
	account.TypeGatewayAttachment:     {notFound: "Gateway.NotAttached", exists: alreadyAssociated},
	account.TypeAddress:               {notFound: "InvalidAllocationID.NotFound", conflict: "InvalidIPAddress.InUse", quota: "AddressLimitExceeded"},
	account.TypeNATGateway:            {notFound: "NatGatewayNotFound"},
	account.TypeRouteTable:            {notFound: "InvalidRouteTableID.NotFound"},
	account.TypeRoute:                 {notFound: "InvalidRoute.NotFound", exists: "RouteAlreadyExists", quota: "RouteLimitExceeded"},
	account.TypeRouteTableAssociation: {notFound: "InvalidAssociationID.NotFound", exists: alreadyAssociated},
	account.TypeImage:                 {idPrefix: "ami-", malformed: "InvalidAMIID.Malformed", notFound: "InvalidAMIID.NotFound"},
	account.TypeInstance:              {idPrefix: "i-", malformed: "InvalidInstanceID.Malformed", notFound: instanceNotFound},
	account.TypeClientToken:           {conflict: "IdempotentParameterMismatch"},
	account.TypeTags:                  {quota: "TagLimitExceeded"},
}

// codesByField is for the fields whose code is not invalidValue.
var codesByField = map[string]string{
	"LaunchTemplateName":          "InvalidLaunchTemplateName.MalformedException",
	"LaunchTemplateData.UserData": "InvalidUserData.Malformed",
	"PublicKeyMaterial":           "InvalidKey.Format",
	"ResourceId":                  "InvalidID",
	"NextToken":                   "InvalidPaginationToken",
}

const (
	invalidValue        = "InvalidParameterValue"
	invalidCombination  = "InvalidParameterCombination"
	missingParameter    = "MissingParameter"
	dependencyViolation = "DependencyViolation"
	alreadyAssociated   = "Resource.AlreadyAssociated"
	groupNotFound       = "InvalidGroup.NotFound"
	instanceNotFound    = "InvalidInstanceID.NotFound"
)

func wireError(f *fault.Error) *query.Error {
	var code string
	switch byType := codesByType[f.Resource.Type]; f.Kind {
	case fault.KindInvalid:
		code = codesByField[f.Fields[0].Name]
	case fault.KindNotFound:
		code = byType.notFound
		if !strings.HasPrefix(f.Resource.ID, byType.idPrefix) {
			code = byType.malformed
		}
	case fault.KindExists:
		code = byType.exists
	case fault.KindConflict:
		code = cmp.Or(byType.conflict, dependencyViolation)
	case fault.KindQuota:
		code = byType.quota
	case fault.KindDenied:
		code = "OperationNotPermitted"
	}
	return query.Errorf(cmp.Or(code, invalidValue), "%s", f.Message)
}

// recode gives one kind of fault a code that depends on the operation.
func recode(err error, kind fault.Kind, code string) error {
	if fault.Is(err, kind) {
		return query.Errorf(code, "%v", err)
	}
	return err
}

// exactlyOne checks two parameters that are ways to name the same thing.
func exactlyOne(name, value, otherName, otherValue string) error {
	switch {
	case value == "" && otherValue == "":
		return query.Errorf(missingParameter, "%s or %s is required", name, otherName)
	case value != "" && otherValue != "":
		return query.Errorf(invalidCombination, "%s and %s are both given; give one", name, otherName)
	}
	return nil
}

// theOne returns the only value that is given, of the parameters that names describes.
func theOne(names string, values ...string) (string, error) {
	given := slices.DeleteFunc(values, func(v string) bool { return v == "" })
	if len(given) != 1 {
		return "", query.Errorf(invalidCombination, "%d of %s are given; give one", len(given), names)
	}
	return given[0], nil
}
