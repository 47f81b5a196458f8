package cloudcontrol

import (
	"encoding/json"
	"errors"
	"time"

	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// How long AWS honours a client token, and keeps a request.
const (
	clientTokenLifetime = 36 * time.Hour
	requestLifetime     = 7 * 24 * time.Hour
)

type operation string

const (
	opCreate operation = "CREATE"
	opUpdate operation = "UPDATE"
	opDelete operation = "DELETE"
)

type status string

const (
	pending    status = "PENDING" // only in a filter: a request starts at once
	inProgress status = "IN_PROGRESS"
	succeeded  status = "SUCCESS"
	failed     status = "FAILED"
	cancelling status = "CANCEL_IN_PROGRESS"
	cancelled  status = "CANCEL_COMPLETE"
)

func (s status) open() bool { return s == inProgress || s == cancelling }

// request is one accepted change. Its JSON names are a stored format.
type request struct {
	Token       string `json:"token"`
	Region      string `json:"region"`
	ClientToken string `json:"clientToken,omitempty"`
	// Digest tells a repeat of the call from another call with its client token.
	Digest     string    `json:"digest"`
	Operation  operation `json:"operation"`
	Type       string    `json:"type"`
	Identifier string    `json:"identifier,omitempty"`
	// Previous and Properties may hold secrets, and are dropped when the request ends.
	Previous   json.RawMessage `json:"previous,omitempty"`
	Properties json.RawMessage `json:"properties,omitempty"`

	Status    status          `json:"status"`
	CreatedAt time.Time       `json:"createdAt"`
	ChangedAt time.Time       `json:"changedAt"`
	Model     json.RawMessage `json:"model,omitempty"`
	Notices   []string        `json:"notices,omitempty"`
	Code      string          `json:"code,omitempty"`
	Message   string          `json:"message,omitempty"`
}

var requests = store.Table[request]{Name: "resource_requests", Key: func(r *request) store.Key {
	return store.Key{ID: r.Token, Scope: r.Region, Name: r.ClientToken}
}}

func (r *request) end(outcome status) {
	r.Status, r.ChangedAt, r.Previous, r.Properties = outcome, time.Now().UTC(), nil, nil
}

func (r *request) fail(cause error) {
	r.end(failed)
	r.Code, r.Message = codeInternal, "Muster could not complete the request; the server's log has the cause under request "+r.Token
	if f, ok := errors.AsType[*fault.Error](cause); ok {
		r.Code, _, _ = classify(f)
		r.Message = f.Message
	}
}

func findRequest(tx *store.Tx, region, token string) (*request, error) {
	found, err := requests.Get(tx, token)
	if err == nil && (found == nil || found.Region != region) {
		return nil, requestTokenNotFound.with("there is no request %q in %s; requests are kept for 7 days", token, region)
	}
	return found, err
}

// firstCall returns the request that a call repeats, or nil. It frees a client token that has expired.
func firstCall(tx *store.Tx, call request) (*request, error) {
	first, err := requests.Named(tx, call.Region, call.ClientToken)
	switch {
	case first == nil:
		return nil, err
	case time.Since(first.CreatedAt) > clientTokenLifetime:
		first.ClientToken = ""
		return nil, requests.Put(tx, first)
	case first.Digest != call.Digest:
		return nil, clientTokenConflict.with("the ClientToken %q was used before with other parameters; send a new token, or the same parameters", call.ClientToken)
	}
	return first, nil
}

func deleteExpired(tx *store.Tx) error {
	var expired []string
	err := requests.Each(tx, func(r *request) {
		if !r.Status.open() && time.Since(r.ChangedAt) > requestLifetime {
			expired = append(expired, r.Token)
		}
	})
	for i := 0; i < len(expired) && err == nil; i++ {
		err = requests.Delete(tx, expired[i])
	}
	return err
}
