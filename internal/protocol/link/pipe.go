package link

import (
	"context"
	"io"
	"time"
)

// Pipe runs a program with input, and returns its exit code. The program sees
// a failed read as the end of its input, so the caller must look for one.
func (m Machine) Pipe(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) (int, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// Only a user's session is given input.
	conn, err := m.agents.Open(ctx, m.instanceID, Request{Exec: &Command{Args: args, User: "root"}})
	if err != nil {
		return 0, err
	}
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Unix(1, 0)) })()
	stream := NewStream(conn)
	go stream.Feed(ctx, stdin)
	return stream.Wait(stdout, stderr)
}
