package agent

import (
	"context"
	"time"

	"github.com/muster-hpc/muster/internal/lib/retry"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

// askDirectory asks the server for the cluster's names, and whether this instance is to end.
func (a *agent) askDirectory(ctx context.Context, request link.DirectoryRequest) (reply link.Directory, err error) {
	err = a.client(link.SigningName, link.Target).Call(ctx, link.DirectoryOperation, request, &reply)
	return reply, err
}

// awaitDismissal lets jobs and the shutdown script run on until the server says that the node may end.
// If the server never does, SIGKILL ends the wait.
func (a *agent) awaitDismissal(ctx context.Context) {
	var request link.DirectoryRequest
	pauses := retry.Backoff{First: 20 * time.Millisecond, Longest: time.Second, Factor: gently}
	pauses.Until(ctx, func() bool {
		asking, cancel := context.WithTimeout(ctx, dialTimeout)
		defer cancel()
		reply, err := a.askDirectory(asking, request)
		request.Version = reply.Version // With it, the next reply leaves out the names.
		return err == nil && reply.Dismissed
	})
}
