// Package restjson is AWS's REST-JSON protocol.
package restjson

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/api/wire/awsjson"
	"github.com/muster-hpc/muster/internal/lib/fault"
)

// Service is a wire.Service that dispatches on method and path.
type Service struct {
	// Name is the service's, for messages.
	Name       string
	Operations []Operation
	// Fault turns a fault into the service's own error.
	Fault func(*fault.Error) Error
	Log   *slog.Logger
}

// Error is an error reply.
type Error struct {
	Status int
	Code   string
	// Members are those beyond the code and the message.
	Members map[string]string
}

// Operation is one entry of Service.Operations.
type Operation struct {
	name, route string
	status      int
	run         func(r *wire.Request, label string) (any, error)
	audience    wire.Audience
}

// Op makes an operation of a typed function. The route is a method and a path,
// in which one segment may be *. A field of In tagged `rest:"*"` takes that
// segment, one tagged `rest:"NAME"` a query parameter, and the others the body.
// Whatever In lacks is refused.
func Op[In, Out any](name, route string, status int, run func(context.Context, *wire.Request, In) (Out, error)) Operation {
	return OpOn(name, route, status, nil, run)
}

// OpOn is Op for an operation of which a role needs more than its own action on any resource.
func OpOn[In, Out any](name, route string, status int, needs wire.Needs[In], run func(context.Context, *wire.Request, In) (Out, error)) Operation {
	return Operation{name: name, route: route, status: status, run: func(r *wire.Request, label string) (any, error) {
		var in In
		if err := awsjson.Decode(r.Body, &in); fault.Is(err, fault.KindInvalid) {
			return nil, err
		} else if err != nil {
			return nil, fault.Invalid("body", "%v", err)
		}
		if err := decodeURL(reflect.ValueOf(&in).Elem(), label, r.HTTP.URL.Query()); err != nil {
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

func decodeURL(in reflect.Value, label string, query url.Values) error {
	var bad fault.List
	for _, field := range reflect.VisibleFields(in.Type()) {
		name := field.Tag.Get("rest")
		switch into, values := in.FieldByIndex(field.Index), query[name]; {
		case name == "*":
			into.SetString(label)
		case name == "" || len(values) == 0:
			continue
		case into.Kind() == reflect.Slice:
			into.Set(reflect.ValueOf(values))
		case into.Kind() == reflect.String:
			into.SetString(values[0])
		default:
			n, err := strconv.ParseInt(values[0], 10, 32)
			if err != nil || n < 1 {
				bad.Add(name, "must be a whole number of 1 or more, not %q", values[0])
			}
			into.SetInt(n)
		}
		delete(query, name)
	}
	for _, name := range slices.Sorted(maps.Keys(query)) {
		bad.Add(name, "is not a parameter that Muster knows here; remove it")
	}
	return bad.Err()
}

func (o Operation) match(r *http.Request) (label string, ok bool) {
	want, got := strings.Split(o.route, "/"), strings.Split(r.Method+" "+r.URL.EscapedPath(), "/")
	ok = slices.EqualFunc(want, got, func(pattern, segment string) bool {
		if pattern == "*" {
			label, _ = url.PathUnescape(segment) // EscapedPath is well formed
			return true
		}
		return pattern == segment
	})
	return label, ok
}

// Serve implements wire.Service.
func (s *Service) Serve(w http.ResponseWriter, r *wire.Request) {
	var names []string
	for _, operation := range s.Operations {
		if label, ok := operation.match(r.HTTP); ok {
			s.serve(w, r, operation, label)
			return
		}
		names = append(names, operation.name)
	}
	s.Refuse(w, r.ID, wire.Refusal{Cause: wire.Unsupported, Message: fmt.Sprintf("Muster does not support the %s operation at %.10s %.200s; it has %s",
		s.Name, r.HTTP.Method, r.HTTP.URL.EscapedPath(), strings.Join(names, ", "))})
}

func (s *Service) serve(w http.ResponseWriter, r *wire.Request, operation Operation, label string) {
	if refusal := operation.audience.Admit(r.Caller, operation.name); refusal != nil {
		s.Refuse(w, r.ID, *refusal)
		return
	}
	r.Operation = operation.name
	out, err := operation.run(r, label)
	var body []byte
	if err == nil && operation.status != http.StatusNoContent {
		body, err = json.Marshal(out)
	}
	if f, ok := errors.AsType[*fault.Error](err); ok {
		replyError(w, s.Fault(f), f.Message)
	} else if refusal, ok := errors.AsType[*wire.Refusal](err); ok {
		s.Refuse(w, r.ID, *refusal)
	} else if err != nil {
		s.Refuse(w, r.ID, wire.InternalError(s.Log, r.ID, err))
	} else {
		wire.Reply(w, operation.status, "application/json", body)
	}
}

// Refuse implements wire.Service.
func (s *Service) Refuse(w http.ResponseWriter, _ string, refusal wire.Refusal) {
	status, code := refusal.Cause.JSONCode()
	replyError(w, Error{Status: status, Code: code}, refusal.Message)
}

func replyError(w http.ResponseWriter, e Error, message string) {
	members := map[string]string{"ErrorCode": e.Code, "Message": message}
	maps.Copy(members, e.Members)
	body, _ := json.Marshal(members) // strings always marshal
	w.Header().Set("X-Amzn-Errortype", e.Code)
	wire.Reply(w, e.Status, "application/json", body)
}
