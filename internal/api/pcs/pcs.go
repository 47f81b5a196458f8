// Package pcs translates between the PCS API and package cluster.
package pcs

import (
	"log/slog"
	"net/http"

	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/api/wire/awsjson"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
)

// The names by which clients address the service.
const (
	SigningName = "pcs"
	Target      = "AWSParallelComputingService"
)

type api struct{ clusters *cluster.Service }

// New returns the PCS service.
func New(clusters *cluster.Service, log *slog.Logger) wire.Service {
	a := api{clusters}
	return &awsjson.Service{
		Target: Target, Version: "1.0", Fault: faultError, Refusal: refusalError, Log: log,
		Operations: map[string]awsjson.Operation{
			"CreateCluster": awsjson.Op(a.createCluster),
			"GetCluster":    readOp(a, a.getCluster),
			"UpdateCluster": awsjson.Op(a.updateCluster),
			"DeleteCluster": awsjson.Op(a.deleteCluster),
			"ListClusters":  awsjson.Op(a.listVisibleClusters).ForRoles(),

			"CreateComputeNodeGroup": awsjson.Op(a.createGroup),
			"GetComputeNodeGroup":    readOp(a, a.getGroup),
			"UpdateComputeNodeGroup": awsjson.Op(a.updateGroup),
			"DeleteComputeNodeGroup": awsjson.Op(a.deleteGroup),
			"ListComputeNodeGroups":  readOp(a, a.listGroups),

			"CreateQueue": awsjson.Op(a.createQueue),
			"GetQueue":    readOp(a, a.getQueue),
			"UpdateQueue": awsjson.Op(a.updateQueue),
			"DeleteQueue": awsjson.Op(a.deleteQueue),
			"ListQueues":  readOp(a, a.listQueues),

			"TagResource":         awsjson.Op(a.tag),
			"UntagResource":       awsjson.Op(a.untag),
			"ListTagsForResource": awsjson.OpOn(a.onTagged, a.listTags).ForRoles(),

			"RegisterComputeNodeGroupInstance": awsjson.Op(a.register).ForInstances(),
		},
	}
}

// errorBody has the members of all seven of PCS's error types.
type errorBody struct {
	awsjson.ErrorBody
	Reason            string       `json:"reason,omitempty"`
	FieldList         []errorField `json:"fieldList,omitempty"`
	ResourceID        string       `json:"resourceId,omitempty"`
	ResourceType      string       `json:"resourceType,omitempty"`
	ServiceCode       string       `json:"serviceCode,omitempty"`
	RetryAfterSeconds int          `json:"retryAfterSeconds,omitempty"`
}

type errorField struct {
	Name    string `json:"name"`
	Message string `json:"message"`
}

func faultError(f *fault.Error) awsjson.Error {
	body := errorBody{ErrorBody: awsjson.ErrorBody{Message: f.Message}, ResourceID: f.Resource.ID, ResourceType: f.Resource.Type}
	var status int
	switch f.Kind {
	case fault.KindInvalid:
		status, body.Type, body.Reason = http.StatusBadRequest, "ValidationException", "fieldValidationFailed"
		for _, field := range f.Fields {
			body.FieldList = append(body.FieldList, errorField(field))
		}
	case fault.KindQuota:
		status, body.Type, body.ServiceCode = http.StatusPaymentRequired, "ServiceQuotaExceededException", SigningName
	case fault.KindDenied:
		status, body.Type = http.StatusForbidden, "AccessDeniedException"
	case fault.KindNotFound:
		status, body.Type = http.StatusNotFound, "ResourceNotFoundException"
	case fault.KindExists, fault.KindConflict:
		status, body.Type = http.StatusConflict, "ConflictException"
	}
	return awsjson.Error{Status: status, Body: body}
}

func refusalError(refusal wire.Refusal) awsjson.Error {
	status, code := refusal.Cause.JSONCode()
	body := errorBody{ErrorBody: awsjson.ErrorBody{Type: code, Message: refusal.Message}}
	switch refusal.Cause {
	case wire.Unsupported:
		body.Type, body.Reason = "ValidationException", "unknownOperation"
	case wire.Unreadable:
		body.Reason = "cannotParse"
	case wire.TooLarge:
		body.Reason = "other"
	case wire.Throttled:
		body.RetryAfterSeconds = 1
	}
	return awsjson.Error{Status: status, Body: body}
}
