package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

// ConversationProtocol is what a Conversation switches its connection to. The server sends Turns
// as JSON. The caller answers each question, and closes the connection after the last turn.
const ConversationProtocol = "muster-conversation/1"

// Conversation is an operation in which the server asks for the caller's files, which may be many and large.
type Conversation[Request, Question, Reply any] struct{ Name string }

// Turn is a question, or else the end: a reply or an error.
type Turn[Question, Reply any] struct {
	Question *Question `json:"question,omitempty"`
	Reply    *Reply    `json:"reply,omitempty"`
	Error    string    `json:"error,omitempty"`
}

// Run holds the conversation. It calls answer for each question, with where to write the answer.
// An error of the server's may quote the caller's files, so it is not safe to print as it is.
func (c Conversation[Request, Question, Reply]) Run(
	ctx context.Context, caller Caller, request Request, answer func(Question, io.Writer) error,
) (Reply, error) {
	var none Reply
	server, err := caller.Upgrade(ctx, c.Name, request, ConversationProtocol)
	if err != nil {
		return none, err
	}
	defer func() { _ = server.Close() }()
	stop := context.AfterFunc(ctx, func() { _ = server.Close() })
	defer stop()

	reply, err := takeTurns[Question, Reply](server, answer)
	if err != nil && ctx.Err() != nil {
		return none, ctx.Err()
	}
	return reply, err
}

func takeTurns[Question, Reply any](server io.ReadWriter, answer func(Question, io.Writer) error) (Reply, error) {
	var none Reply
	turns := json.NewDecoder(server)
	for {
		var turn Turn[Question, Reply]
		if err := turns.Decode(&turn); err != nil {
			return none, fmt.Errorf("the server stopped answering: %w", err)
		}
		switch {
		case turn.Reply != nil:
			return *turn.Reply, nil
		case turn.Question == nil:
			return none, errors.New(turn.Error)
		}
		if err := answer(*turn.Question, server); err != nil {
			return none, err
		}
	}
}
