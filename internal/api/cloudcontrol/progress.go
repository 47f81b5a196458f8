package cloudcontrol

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/api/wire/awsjson"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// Most requests end within a second or two, but the SDKs' waiters pause for
// five seconds and more between looks. So a look is held for up to statusHold,
// and a client that heeds RetryAfter is asked back at once.
const (
	statusHold = 3 * time.Second
	retryAfter = 100 * time.Millisecond
)

type progressEvent struct {
	TypeName        string
	Identifier      string `json:",omitempty"`
	RequestToken    string
	Operation       operation
	OperationStatus status
	EventTime       float64
	ResourceModel   string  `json:",omitempty"`
	StatusMessage   string  `json:",omitempty"`
	ErrorCode       string  `json:",omitempty"`
	RetryAfter      float64 `json:",omitempty"`
}

func progressOf(r *request) progressEvent {
	event := progressEvent{
		TypeName: r.Type, Identifier: r.Identifier, RequestToken: r.Token, Operation: r.Operation, OperationStatus: r.Status,
		EventTime: awsjson.Epoch(r.ChangedAt), ResourceModel: string(r.Model), StatusMessage: r.Message, ErrorCode: r.Code,
	}
	if r.Status == succeeded {
		event.StatusMessage = strings.Join(r.Notices, "\n")
	}
	if event.StatusMessage = shortened(event.StatusMessage); r.Status.open() {
		event.RetryAfter = awsjson.Epoch(time.Now().Add(retryAfter))
	}
	return event
}

type progressReply struct{ ProgressEvent progressEvent }

func replyWithProgress(r *request, err error) (progressReply, error) {
	if err != nil {
		return progressReply{}, err
	}
	return progressReply{progressOf(r)}, nil
}

type ofRequest struct {
	RequestToken string `wire:"required"`
}

func (s *Service) getRequestStatus(ctx context.Context, r *wire.Request, in ofRequest) (progressReply, error) {
	return replyWithProgress(s.requests.watch(ctx, r.Region, in.RequestToken, false))
}

func (s *Service) cancelRequest(ctx context.Context, r *wire.Request, in ofRequest) (progressReply, error) {
	return replyWithProgress(s.requests.cancel(ctx, r.Region, in.RequestToken))
}

type requestFilter struct {
	Operations        []operation
	OperationStatuses []status
}

func (f requestFilter) check() error {
	var bad fault.List
	checkChoices(&bad, "Operations", f.Operations, opCreate, opUpdate, opDelete)
	checkChoices(&bad, "OperationStatuses", f.OperationStatuses, pending, inProgress, succeeded, failed, cancelling, cancelled)
	return bad.Err()
}

func checkChoices[S ~string](bad *fault.List, field string, given []S, choices ...S) {
	for _, value := range given {
		if !slices.Contains(choices, value) {
			bad.Add("ResourceRequestStatusFilter."+field, "%q must be one of %v", value, choices)
		}
	}
}

func (f requestFilter) admits(r *request) bool {
	return (len(f.Operations) == 0 || slices.Contains(f.Operations, r.Operation)) &&
		(len(f.OperationStatuses) == 0 || slices.Contains(f.OperationStatuses, r.Status))
}

type requestList struct {
	ResourceRequestStatusSummaries []progressEvent
	NextToken                      string `json:",omitempty"`
}

func (s *Service) listRequests(ctx context.Context, r *wire.Request, in struct {
	paging
	Filter requestFilter `json:"ResourceRequestStatusFilter"`
},
) (requestList, error) {
	size, err := in.size()
	if err == nil {
		err = in.Filter.check()
	}
	if err != nil {
		return requestList{}, err
	}
	return store.Read(ctx, s.requests.db, func(tx *store.Tx) (requestList, error) {
		events, token := []progressEvent{}, in.NextToken
		for {
			page, err := requests.Page(tx, r.Region, token, size-len(events))
			for _, found := range page.Items {
				if in.Filter.admits(found) {
					events = append(events, progressOf(found))
				}
			}
			if token = page.Next; err != nil || token == "" || len(events) == size {
				return requestList{events, token}, err
			}
		}
	})
}
