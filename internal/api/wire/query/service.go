// Package query is AWS's Query protocol and EC2's dialect of it: a form in, XML out.
//
// Requests and replies are structs. A member's name is its field's, with
// initialisms as AWS spells them (VPCID is VpcId) and, in EC2's replies, a
// lower-case first letter. Embedded structs are flattened. Two tags say otherwise:
//
//	query:"Name,required"     the name in a request, and whether it must be there
//	reply:"name>item,always"  the name in a reply, that of a list's items, and
//	                          whether to write an empty string
package query

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"

	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/lib/fault"
)

// Service is a wire.Service that dispatches on the Action parameter.
type Service struct {
	// Name is the service's, for messages.
	Name string
	// EC2 chooses EC2's dialect.
	EC2 bool
	// Namespace is the XML namespace of replies.
	Namespace  string
	Operations map[string]Operation
	// Fault turns a fault into the service's own error. A service whose
	// operations return none may leave it nil.
	Fault func(*fault.Error) *Error
	Log   *slog.Logger
}

// Error is an error reply. An operation may return one in place of a fault.
type Error struct {
	Status  int
	Code    string
	Message string
}

func (e *Error) Error() string { return e.Message }

// Errorf returns an Error with status 400.
func Errorf(code, format string, args ...any) *Error {
	return &Error{http.StatusBadRequest, code, fmt.Sprintf(format, args...)}
}

// Operation is one entry of Service.Operations.
type Operation struct {
	run      func(r *wire.Request, decode func(into any) error) (any, error)
	audience wire.Audience
}

// Op makes an operation of a typed function. A parameter that In lacks is
// refused, so that no setting is dropped unseen.
func Op[In, Out any](run func(context.Context, *wire.Request, In) (Out, error)) Operation {
	return OpOn(nil, run)
}

// OpOn is Op for an operation of which a role needs more than its own action on any resource.
func OpOn[In, Out any](needs wire.Needs[In], run func(context.Context, *wire.Request, In) (Out, error)) Operation {
	return Operation{run: func(r *wire.Request, decode func(any) error) (any, error) {
		var in In
		if err := decode(&in); err != nil {
			return nil, err
		}
		if err := needs.Check(r, in); err != nil {
			return nil, err
		}
		return run(r.HTTP.Context(), r, in)
	}}
}

// ForRoles lets the jobs of any instance call the operation, if its role allows that.
func (o Operation) ForRoles() Operation {
	o.audience.Roles = true
	return o
}

// Serve implements wire.Service.
func (s *Service) Serve(w http.ResponseWriter, r *wire.Request) {
	form, err := parseForm(r.HTTP.URL.RawQuery + "&" + string(r.Body))
	if err != nil {
		s.Refuse(w, r.ID, wire.Refusal{Cause: wire.Unreadable, Message: "the request's form cannot be read: " + err.Error()})
		return
	}
	action := form.take("Action")
	form.take("Version") // each service has had one version for a decade
	operation, known := s.Operations[action]
	if !known {
		s.Refuse(w, r.ID, wire.Refusal{Cause: wire.Unsupported, Message: fmt.Sprintf("Muster does not support the %s operation %.100q", s.Name, action)})
		return
	}
	if refusal := operation.audience.Admit(r.Caller, action); refusal != nil {
		s.Refuse(w, r.ID, *refusal)
		return
	}
	r.Operation = action
	out, err := operation.run(r, func(into any) error { return decode(form, into, s.EC2) })
	if err == nil {
		s.reply(w, r.ID, action, out)
	} else if e, ok := errors.AsType[*Error](err); ok {
		s.replyError(w, r.ID, e)
	} else if refusal, ok := errors.AsType[*wire.Refusal](err); ok {
		s.Refuse(w, r.ID, *refusal)
	} else if f, ok := errors.AsType[*fault.Error](err); ok && s.Fault != nil {
		s.replyError(w, r.ID, s.Fault(f))
	} else {
		s.Refuse(w, r.ID, wire.InternalError(s.Log, r.ID, err))
	}
}

// Refuse implements wire.Service.
func (s *Service) Refuse(w http.ResponseWriter, requestID string, refusal wire.Refusal) {
	e := s.refusalError(refusal.Cause)
	e.Message = refusal.Message
	s.replyError(w, requestID, &e)
}

func (s *Service) refusalError(cause wire.Cause) Error {
	either := func(status int, code string, ec2Status int, ec2Code string) Error {
		if s.EC2 {
			return Error{Status: ec2Status, Code: ec2Code}
		}
		return Error{Status: status, Code: code}
	}
	switch cause {
	case wire.Unsigned:
		return either(http.StatusForbidden, "MissingAuthenticationToken", http.StatusUnauthorized, "MissingAuthenticationToken")
	case wire.MalformedSignature:
		return Error{Status: http.StatusBadRequest, Code: "IncompleteSignature"}
	case wire.UnknownKey:
		return either(http.StatusForbidden, "InvalidClientTokenId", http.StatusUnauthorized, "AuthFailure")
	case wire.WrongSignature:
		return either(http.StatusForbidden, "SignatureDoesNotMatch", http.StatusUnauthorized, "AuthFailure")
	case wire.ClockSkew:
		return Error{Status: http.StatusBadRequest, Code: "RequestExpired"}
	case wire.Forbidden:
		return either(http.StatusForbidden, "AccessDenied", http.StatusForbidden, "UnauthorizedOperation")
	case wire.TooLarge:
		return Error{Status: http.StatusBadRequest, Code: "ValidationError"}
	case wire.Unreadable:
		return Error{Status: http.StatusBadRequest, Code: "MalformedQueryString"}
	case wire.Throttled:
		return either(http.StatusBadRequest, "Throttling", http.StatusServiceUnavailable, "RequestLimitExceeded")
	case wire.Unsupported:
		return Error{Status: http.StatusBadRequest, Code: "InvalidAction"}
	default:
		return either(http.StatusInternalServerError, "InternalFailure", http.StatusInternalServerError, "InternalError")
	}
}

func (s *Service) reply(w http.ResponseWriter, requestID, action string, out any) {
	e := &encoder{ec2: s.EC2}
	e.document(action+"Response", s.Namespace, func() {
		if s.EC2 {
			e.text("requestId", requestID)
			e.members(out)
			return
		}
		e.element(action+"Result", func() { e.members(out) })
		e.element("ResponseMetadata", func() { e.text("RequestId", requestID) })
	})
	wire.Reply(w, http.StatusOK, contentType, e.Bytes())
}

func (s *Service) replyError(w http.ResponseWriter, requestID string, failure *Error) {
	e := &encoder{}
	codeAndMessage := func() {
		e.text("Code", failure.Code)
		e.text("Message", failure.Message)
	}
	if s.EC2 {
		e.document("Response", "", func() {
			e.element("Errors", func() { e.element("Error", codeAndMessage) })
			e.text("RequestID", requestID)
		})
	} else {
		blame := "Sender"
		if failure.Status >= http.StatusInternalServerError {
			blame = "Receiver"
		}
		e.document("ErrorResponse", s.Namespace, func() {
			e.element("Error", func() { e.text("Type", blame); codeAndMessage() })
			e.text("RequestId", requestID)
		})
	}
	wire.Reply(w, failure.Status, contentType, e.Bytes())
}
