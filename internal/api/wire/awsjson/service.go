// Package awsjson is AWS's JSON protocol, versions 1.0 and 1.1.
package awsjson

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"

	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/lib/fault"
)

// Service is a wire.Service that dispatches on the X-Amz-Target header.
type Service struct {
	// Target is what precedes the operation's name, such as "secretsmanager".
	Target string
	// Version is "1.0" or "1.1".
	Version    string
	Operations map[string]Operation
	// Fault turns a fault into the service's own error.
	Fault func(*fault.Error) Error
	// Refusal, if set, replaces CommonError for the service.
	Refusal func(wire.Refusal) Error
	Log     *slog.Logger
}

// Error is an error reply. Body has an embedded ErrorBody and may add members.
type Error struct {
	Status int
	Body   interface{ errorType() string }
}

// ErrorBody is the members that every error has.
type ErrorBody struct {
	Type    string `json:"__type"`
	Message string `json:"message"`
}

func (b ErrorBody) errorType() string { return b.Type }

// CommonError is the reply to a refusal that all JSON services share.
func CommonError(refusal wire.Refusal) Error {
	status, code := refusal.Cause.JSONCode()
	return Error{status, ErrorBody{code, refusal.Message}}
}

// Operation is one entry of Service.Operations.
type Operation struct {
	run      func(*wire.Request) (any, error)
	audience wire.Audience
}

// Op makes an operation of a typed function. The input is decoded strictly (see Decode).
func Op[In, Out any](run func(context.Context, *wire.Request, In) (Out, error)) Operation {
	return OpOn(nil, run)
}

// OpOn is Op for an operation of which a role needs more than its own action on any resource.
func OpOn[In, Out any](needs wire.Needs[In], run func(context.Context, *wire.Request, In) (Out, error)) Operation {
	return Operation{run: func(r *wire.Request) (any, error) {
		var in In
		if err := Decode(r.Body, &in); err != nil {
			return nil, err
		}
		if err := needs.Check(r, in); err != nil {
			return nil, err
		}
		return run(r.HTTP.Context(), r, in)
	}}
}

// Upgrade makes an operation that switches its connection to another protocol.
// Unless prepare refuses, what it returns is given the connection to close, or
// nil if the switch failed.
func Upgrade[In any](protocol string, prepare func(context.Context, *wire.Request, In) (func(net.Conn), error)) Operation {
	return Op(func(ctx context.Context, r *wire.Request, in In) (upgraded, error) {
		if asked := r.HTTP.Header.Get("Upgrade"); asked != protocol {
			return upgraded{}, fault.Invalid("Upgrade", "this server speaks %s, not %.40q; use the same release of Muster as the server", protocol, asked)
		}
		serve, err := prepare(ctx, r, in)
		return upgraded{protocol, serve}, err
	})
}

type upgraded struct {
	protocol string
	serve    func(net.Conn)
}

// ForInstances lets an instance's own key call the operation.
func (o Operation) ForInstances() Operation {
	o.audience.Instances = true
	return o
}

// ForRoles lets the jobs of any instance call the operation, if its role allows that.
func (o Operation) ForRoles() Operation {
	o.audience.Roles = true
	return o
}

// Serve implements wire.Service.
func (s *Service) Serve(w http.ResponseWriter, r *wire.Request) {
	target := r.HTTP.Header.Get("X-Amz-Target")
	name, ours := strings.CutPrefix(target, s.Target+".")
	operation, known := s.Operations[name]
	if !ours || !known || r.HTTP.Method != http.MethodPost {
		s.Refuse(w, r.ID, wire.Refusal{Cause: wire.Unsupported, Message: fmt.Sprintf("Muster does not support the operation %.100q", target)})
		return
	}
	if refusal := operation.audience.Admit(r.Caller, name); refusal != nil {
		s.Refuse(w, r.ID, *refusal)
		return
	}
	r.Operation = name
	out, err := operation.run(r)
	if err != nil {
		s.fail(w, r.ID, err)
	} else if u, ok := out.(upgraded); ok {
		conn, _ := wire.Upgrade(w, u.protocol) // it fails only if the caller has gone
		defer wire.CloseOnRevoke(r.Caller, conn)()
		u.serve(conn)
	} else {
		s.reply(w, r.ID, http.StatusOK, out)
	}
}

func (s *Service) fail(w http.ResponseWriter, requestID string, err error) {
	if f, ok := errors.AsType[*fault.Error](err); ok {
		s.replyError(w, requestID, s.Fault(f))
	} else if refusal, ok := errors.AsType[*wire.Refusal](err); ok {
		s.Refuse(w, requestID, *refusal)
	} else if bad, ok := errors.AsType[*syntaxError](err); ok {
		s.Refuse(w, requestID, wire.Refusal{Cause: wire.Unreadable, Message: bad.Error()})
	} else {
		s.Refuse(w, requestID, wire.InternalError(s.Log, requestID, err))
	}
}

// Refuse implements wire.Service.
func (s *Service) Refuse(w http.ResponseWriter, requestID string, refusal wire.Refusal) {
	toError := s.Refusal
	if toError == nil {
		toError = CommonError
	}
	s.replyError(w, requestID, toError(refusal))
}

func (s *Service) replyError(w http.ResponseWriter, requestID string, e Error) {
	w.Header().Set("X-Amzn-Errortype", e.Body.errorType())
	s.reply(w, requestID, e.Status, e.Body)
}

func (s *Service) reply(w http.ResponseWriter, requestID string, status int, value any) {
	body, err := json.Marshal(value)
	if err != nil {
		s.Refuse(w, requestID, wire.InternalError(s.Log, requestID, err))
		return
	}
	wire.Reply(w, status, "application/x-amz-json-"+s.Version, body)
}
