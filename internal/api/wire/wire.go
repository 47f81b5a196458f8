// Package wire is the front door of every API: it bounds a request, verifies
// its signature, and hands it to the service that the signature names.
package wire

import (
	"errors"
	"log/slog"
	"net/http"
	"strconv"
	"syscall"
)

// MaxBodyBytes is the largest request body of any service but a Streamer.
const MaxBodyBytes = 1 << 20

// drainBytes is how much of a refused body is read and dropped.
const drainBytes = 16 << 20

// Request is a request whose signature was verified.
type Request struct {
	// HTTP's body must not be read: it is in Body or, for a Streamer, in Payload.
	HTTP    *http.Request
	Body    []byte
	Payload *Payload
	Caller  Caller
	// Region is the signature's, and scopes names and ARNs.
	Region string
	// ID is the request id that the reply carries.
	ID string
	// Operation is set by the service, once it has found which one is meant.
	Operation string

	router *Router
}

// Service is one API in one protocol.
type Service interface {
	// Serve answers a verified request. It must have an Audience admit the
	// caller, and then authorise what a role asks for.
	Serve(w http.ResponseWriter, r *Request)
	// Refuse answers, in the service's own protocol, a request that is not served.
	Refuse(w http.ResponseWriter, requestID string, refusal Refusal)
}

// Streamer is a Service whose requests are signed as S3's are, so that their
// bodies can be of any size and are read by the service itself.
type Streamer interface {
	Service
	StreamsBodies()
}

// Refusal is a reason, common to all services, not to serve a request.
type Refusal struct {
	Cause   Cause
	Message string
}

func (r *Refusal) Error() string { return r.Message }

// Cause is the kind of a Refusal. Each protocol has its own code for each.
type Cause int

// The causes of a refusal.
const (
	Unsigned           Cause = iota + 1
	MalformedSignature       // the Authorization or date header cannot be read
	UnknownKey
	WrongSignature // the signature or the payload hash does not match
	ClockSkew
	Forbidden // the operation is not for this kind of key
	TooLarge
	Unreadable // the body cannot be parsed
	Throttled
	Unsupported // no such service or operation here
	Internal
	WrongPayloadHash // only a Payload gives it
)

// InternalError logs an error that is Muster's own, and returns the refusal for it.
func InternalError(log *slog.Logger, requestID string, err error) Refusal {
	log.Error("request failed", "request", requestID, "error", err)
	if errors.Is(err, syscall.ENOSPC) { // the log may be on that disk
		return Refusal{Internal, "the disk of MUSTER_HOME is full, so Muster changed nothing; free some room there and try again"}
	}
	return Refusal{Internal, "Muster could not complete the request and changed nothing; the server's log has the cause under request " + requestID}
}

// Reply sends a whole reply in one write. The Go SDK now and then discards a
// reply whose headers arrive before its body, and sends the request again.
// The body is JSON or XML, in which sensitive values are masked here.
func Reply(w http.ResponseWriter, status int, contentType string, body []byte) {
	if masking, masks := w.(maskingWriter); masks {
		body = masking.mask(contentType, body)
	}
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.WriteHeader(status)
	_, _ = w.Write(body) // a caller that has gone needs no reply
}
