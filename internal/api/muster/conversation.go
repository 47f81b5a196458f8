package muster

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net"
	"time"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/api/wire/awsjson"
	"github.com/muster-hpc/muster/internal/cloudformation/template"
	"github.com/muster-hpc/muster/internal/lib/fault"
)

// asker puts a question to the caller, and returns where to read the answer.
type asker[Question any] func(Question) (io.Reader, error)

// errCallerGone is for a conversation that the caller broke off, which is no failure of the server's.
var errCallerGone = fault.Conflict(fault.Resource{}, "the command line stopped answering; run it again")

// answerPatience frees what a conversation holds if its caller hangs.
const answerPatience = time.Hour

// handleConversation is handle for a method that asks the caller for files. The method is given the request's region.
func handleConversation[Request, Question, Reply any](
	all operations, conversation client.Conversation[Request, Question, Reply],
	method func(context.Context, string, Request, asker[Question]) (Reply, error), log *slog.Logger,
) {
	prepare := func(ctx context.Context, r *wire.Request, in Request) (func(net.Conn), error) {
		run := func(ask asker[Question]) (Reply, error) { return method(ctx, r.Region, in, ask) }
		return func(caller net.Conn) { converse(caller, r, log, run) }, nil
	}
	all[conversation.Name] = awsjson.Upgrade(client.ConversationProtocol, prepare)
}

// converse sends each of run's questions as a turn, and then its reply or its error as the last.
func converse[Question, Reply any](caller net.Conn, r *wire.Request, log *slog.Logger, run func(asker[Question]) (Reply, error)) {
	if caller == nil {
		return
	}
	defer func() { _ = caller.Close() }()
	_ = caller.SetDeadline(time.Now().Add(answerPatience)) // it fails only on a closed connection
	turns := json.NewEncoder(caller)
	reply, err := run(func(q Question) (io.Reader, error) {
		if err := turns.Encode(client.Turn[Question, Reply]{Question: &q}); err != nil {
			return nil, errCallerGone
		}
		return caller, nil
	})
	last := client.Turn[Question, Reply]{Reply: &reply}
	if err != nil {
		last = client.Turn[Question, Reply]{Error: messageOf(log, r.ID, err)}
	}
	text, _ := json.Marshal(last) // it is plain data
	if err := turns.Encode(json.RawMessage(r.MaskView(text))); err == nil {
		// To close with an answer unread would reset the connection, and lose the last turn.
		_, _ = io.Copy(io.Discard, caller)
	}
}

func messageOf(log *slog.Logger, requestID string, err error) string {
	if f, ok := errors.AsType[*fault.Error](err); ok {
		return f.Message
	}
	if problems, ok := errors.AsType[template.Problems](err); ok {
		return problems.Error()
	}
	return wire.InternalError(log, requestID, err).Message
}
