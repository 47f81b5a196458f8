package wire

import (
	"encoding/json"
	"encoding/xml"
	"net/http"
	"strings"
)

// JSONCode returns the status and error type that AWS's JSON services share for a cause.
func (c Cause) JSONCode() (status int, code string) {
	switch c {
	case Unsigned:
		return http.StatusForbidden, "MissingAuthenticationTokenException"
	case MalformedSignature:
		return http.StatusForbidden, "IncompleteSignatureException"
	case UnknownKey:
		return http.StatusForbidden, "UnrecognizedClientException"
	case WrongSignature, ClockSkew:
		return http.StatusForbidden, "InvalidSignatureException"
	case Forbidden:
		return http.StatusForbidden, "AccessDeniedException"
	case TooLarge, Unreadable:
		return http.StatusBadRequest, "ValidationException"
	case Throttled:
		return http.StatusTooManyRequests, "ThrottlingException"
	case Unsupported:
		return http.StatusBadRequest, "UnknownOperationException"
	default:
		return http.StatusInternalServerError, "InternalServerException"
	}
}

// unserved refuses a request for which there is no service, in the protocol
// that its client most likely reads.
type unserved int

const (
	unservedJSON unserved = iota
	unservedQuery
	unservedEC2
)

func guessProtocol(r *http.Request, signingName string) Service {
	switch {
	case !strings.HasPrefix(r.Header.Get("Content-Type"), "application/x-www-form-urlencoded"):
		return unservedJSON
	case signingName == "" && r.Header.Get("X-Amz-Target") != "":
		return unservedJSON
	case signingName == "" && strings.Contains(r.UserAgent(), "ec2"):
		return unservedEC2 // an unsigned request shows its service nowhere else
	default:
		return unservedQuery
	}
}

func (u unserved) Serve(w http.ResponseWriter, r *Request) {
	u.Refuse(w, r.ID, Refusal{Unsupported, "Muster does not support this service"})
}

func (u unserved) Refuse(w http.ResponseWriter, _ string, refusal Refusal) {
	status, code := refusal.Cause.JSONCode()
	if u == unservedJSON {
		body, _ := json.Marshal(map[string]string{"__type": code, "message": refusal.Message}) // strings always marshal
		w.Header().Set("X-Amzn-Errortype", code)
		Reply(w, status, "application/x-amz-json-1.0", body)
		return
	}
	var message strings.Builder
	_ = xml.EscapeText(&message, []byte(refusal.Message)) // a Builder never fails
	body := "<Error><Code>" + strings.TrimSuffix(code, "Exception") + "</Code><Message>" + message.String() + "</Message></Error>"
	if u == unservedEC2 {
		body = "<Response><Errors>" + body + "</Errors></Response>"
	} else {
		body = "<ErrorResponse>" + body + "</ErrorResponse>"
	}
	Reply(w, status, "text/xml", []byte(body))
}
