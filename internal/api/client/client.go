// Package client declares Muster's own API: each operation, with its request and its reply.
// The command line and the console call the operations, and package api/muster serves them,
// so the compiler keeps all three in step.
//
// The command line prints these types under --json, so programs depend on them. Members may
// be added, but never changed or removed.
package client

import (
	"context"
	"net"

	"github.com/muster-hpc/muster/internal/protocol/apiclient"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

// New returns a client of the server's own API, which signs with the given key.
func New(access apiclient.Access) apiclient.Client {
	return apiclient.Client{Access: access, SigningName: link.SigningName, Target: link.Target}
}

// Caller carries requests to a server. What New returns is one.
type Caller interface {
	Call(ctx context.Context, operation string, request, reply any) error
	Upgrade(ctx context.Context, operation string, request any, protocol string) (net.Conn, error)
}

// Empty is the request or the reply of an operation that has none.
type Empty struct{}

// Operation is an operation that answers one request with one reply.
type Operation[Request, Reply any] struct{ Name string }

// Call runs the operation. If the server refuses, the error is an *awsjson.ReplyError.
func (o Operation[Request, Reply]) Call(ctx context.Context, caller Caller, request Request) (Reply, error) {
	var reply Reply
	err := caller.Call(ctx, o.Name, request, &reply)
	return reply, err
}

// Stream is an operation that switches its connection from HTTP to another protocol.
type Stream[Request any] struct{ Name, Protocol string }

// Open starts the operation and returns its connection. The context bounds only the handshake.
func (s Stream[Request]) Open(ctx context.Context, caller Caller, request Request) (net.Conn, error) {
	return caller.Upgrade(ctx, s.Name, request, s.Protocol)
}
