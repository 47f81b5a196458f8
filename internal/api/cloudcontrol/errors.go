package cloudcontrol

import (
	"fmt"
	"net/http"

	"github.com/muster-hpc/muster/internal/api/wire/awsjson"
	"github.com/muster-hpc/muster/internal/cloudformation/resource"
	"github.com/muster-hpc/muster/internal/lib/fault"
)

// exception is an error of the API's own, which no handler gives.
type exception string

const (
	typeNotFound           exception = "TypeNotFoundException"
	unsupportedAction      exception = "UnsupportedActionException"
	clientTokenConflict    exception = "ClientTokenConflictException"
	concurrentOperation    exception = "ConcurrentOperationException"
	concurrentModification exception = "ConcurrentModificationException"
	requestTokenNotFound   exception = "RequestTokenNotFoundException"
)

func (e exception) with(format string, args ...any) error {
	return fault.Conflict(fault.Resource{Type: string(e)}, format, args...)
}

func (e exception) status() (status int, known bool) {
	switch e {
	case typeNotFound, requestTokenNotFound:
		return http.StatusNotFound, true
	case unsupportedAction:
		return http.StatusMethodNotAllowed, true
	case clientTokenConflict, concurrentOperation:
		return http.StatusConflict, true
	case concurrentModification:
		return http.StatusInternalServerError, true
	}
	return 0, false
}

// codeInternal is the handler error code of a failure that is Muster's own.
const codeInternal = "InternalFailure"

// classify returns the code that a fault has in a request's status, and the error that it is in a reply.
func classify(f *fault.Error) (code, errorType string, status int) {
	switch {
	case f.Resource.Type == resource.TypeFixedProperty:
		return "NotUpdatable", "NotUpdatableException", http.StatusBadRequest
	case f.Resource.Type == resource.TypeNotStable:
		return "NotStabilized", "NotStabilizedException", http.StatusBadRequest
	case f.Kind == fault.KindNotFound:
		return "NotFound", "ResourceNotFoundException", http.StatusNotFound
	case f.Kind == fault.KindExists:
		return "AlreadyExists", "AlreadyExistsException", http.StatusBadRequest
	case f.Kind == fault.KindConflict:
		return "ResourceConflict", "ResourceConflictException", http.StatusConflict
	case f.Kind == fault.KindQuota:
		return "ServiceLimitExceeded", "ServiceLimitExceededException", http.StatusBadRequest
	case f.Kind == fault.KindDenied:
		return "AccessDenied", "AccessDeniedException", http.StatusForbidden
	}
	return "InvalidRequest", "ValidationException", http.StatusBadRequest
}

// errorBody has the message in the service's own spelling as well as the common one.
type errorBody struct {
	awsjson.ErrorBody
	ModelledMessage string `json:"Message"`
}

func faultError(f *fault.Error) awsjson.Error {
	_, errorType, status := classify(f)
	if own, known := exception(f.Resource.Type).status(); known {
		errorType, status = f.Resource.Type, own
	}
	message := shortened(f.Message)
	return awsjson.Error{Status: status, Body: errorBody{awsjson.ErrorBody{Type: errorType, Message: message}, message}}
}

// shortened keeps a message within the API's limit.
func shortened(message string) string {
	const longest = 2048
	if len(message) <= longest {
		return message
	}
	return fmt.Sprintf("%.*s…", longest-1, message)
}
