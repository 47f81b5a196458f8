package s3

import (
	"encoding/xml"
	"errors"
	"fmt"
	"net/http"

	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/aws/s3"
	"github.com/muster-hpc/muster/internal/lib/fault"
)

// errorReply is one of S3's errors.
type errorReply struct {
	XMLName       xml.Name `xml:"Error"`
	status        int
	Code, Message string
	RequestID     string `xml:"RequestId"`
}

func (e *errorReply) Error() string { return e.Message }

func errorf(status int, code, format string, args ...any) *errorReply {
	return &errorReply{status: status, Code: code, Message: fmt.Sprintf(format, args...)}
}

func invalidArgument(format string, args ...any) error {
	return errorf(http.StatusBadRequest, "InvalidArgument", format, args...)
}

func unsupported(format string, args ...any) error {
	return errorf(http.StatusNotImplemented, "NotImplemented", "Muster does not support "+format, args...)
}

// Refuse implements wire.Service.
func (*service) Refuse(w http.ResponseWriter, requestID string, refusal wire.Refusal) {
	w.Header().Set("X-Amz-Request-Id", requestID)
	reply := refusalError(refusal)
	reply.RequestID = requestID
	wire.Reply(w, reply.status, xmlType, append([]byte(xml.Header), marshal("", "Error", reply)...))
}

func (c *call) fail(err error) {
	if f, ok := errors.AsType[*fault.Error](err); ok && f.Resource.Type == s3.TypeDeleteMarker {
		c.w.Header().Set(deleteMarkerHeader, "true")
	}
	reply := c.toReply(err)
	reply.RequestID = c.ID
	document := marshal("", "Error", reply)
	if c.isControl() {
		document = marshal("", "ErrorResponse", struct{ Error *errorReply }{reply})
	}
	c.send(reply.status, document)
}

func (c *call) toReply(err error) *errorReply {
	if reply, ok := errors.AsType[*errorReply](err); ok {
		return reply
	} else if f, ok := errors.AsType[*fault.Error](err); ok {
		status, code := faultCode(f)
		return &errorReply{status: status, Code: code, Message: f.Message}
	} else if refusal, ok := errors.AsType[*wire.Refusal](err); ok {
		return refusalError(*refusal)
	} else if c.ctx().Err() != nil { // nobody is listening, and nothing is wrong with the server
		return errorf(http.StatusBadRequest, "RequestTimeout", "the connection was closed")
	}
	return refusalError(wire.InternalError(c.log, c.ID, err))
}

var invalidCodes = map[string]string{
	s3.FieldBucket: "InvalidBucketName", s3.FieldKey: "KeyTooLongError", s3.FieldMetadata: "MetadataTooLarge",
	s3.FieldTags: "InvalidTag", s3.FieldSize: "EntityTooLarge", s3.FieldBody: "IncompleteBody", s3.FieldChecksum: "BadDigest",
	s3.FieldPart: "InvalidPart", s3.FieldPartOrder: "InvalidPartOrder", s3.FieldPartSize: "EntityTooSmall",
}

var notFoundCodes = map[string]string{
	s3.TypeBucket: "NoSuchBucket", s3.TypeObject: "NoSuchKey", s3.TypeDeleteMarker: "NoSuchKey",
	s3.TypeVersion: "NoSuchVersion", s3.TypeUpload: "NoSuchUpload",
}

func faultCode(f *fault.Error) (status int, code string) {
	switch typ := f.Resource.Type; {
	case f.Kind == fault.KindNotFound:
		return http.StatusNotFound, notFoundCodes[typ]
	case f.Kind == fault.KindDenied:
		return http.StatusForbidden, "AccessDenied"
	case f.Kind == fault.KindExists:
		return http.StatusConflict, "BucketAlreadyOwnedByYou"
	case f.Kind == fault.KindInvalid && invalidCodes[f.Fields[0].Name] != "":
		return http.StatusBadRequest, invalidCodes[f.Fields[0].Name]
	case f.Kind == fault.KindInvalid:
		return http.StatusBadRequest, "InvalidArgument"
	case typ == s3.TypeDisk: // S3 has no such error
		return http.StatusInsufficientStorage, "InsufficientStorage"
	case f.Kind == fault.KindQuota:
		return http.StatusBadRequest, "TooManyBuckets"
	case typ == s3.TypeCondition:
		return http.StatusPreconditionFailed, "PreconditionFailed"
	case typ == s3.TypeDeleteMarker:
		return http.StatusMethodNotAllowed, "MethodNotAllowed"
	default:
		return http.StatusConflict, "BucketNotEmpty"
	}
}

func refusalError(refusal wire.Refusal) *errorReply {
	status, code := http.StatusInternalServerError, "InternalError"
	switch refusal.Cause {
	case wire.Unsigned, wire.Forbidden:
		status, code = http.StatusForbidden, "AccessDenied"
	case wire.MalformedSignature:
		status, code = http.StatusBadRequest, "AuthorizationHeaderMalformed"
	case wire.UnknownKey:
		status, code = http.StatusForbidden, "InvalidAccessKeyId"
	case wire.WrongSignature:
		status, code = http.StatusForbidden, "SignatureDoesNotMatch"
	case wire.WrongPayloadHash:
		status, code = http.StatusBadRequest, "XAmzContentSHA256Mismatch"
	case wire.ClockSkew:
		status, code = http.StatusForbidden, "RequestTimeTooSkewed"
	case wire.Unreadable:
		status, code = http.StatusBadRequest, "IncompleteBody"
	case wire.Throttled:
		status, code = http.StatusServiceUnavailable, "SlowDown"
	}
	return &errorReply{status: status, Code: code, Message: refusal.Message}
}
