package agent

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"time"

	"github.com/hashicorp/yamux"

	"github.com/muster-hpc/muster/internal/agent/mounts"
	"github.com/muster-hpc/muster/internal/lib/retry"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

const (
	dialTimeout = 10 * time.Second
	// gently is the factor of the pauses that a boot or a job may be waiting on. Doubling would overshoot by more.
	gently = 1.5
)

// reachServer starts very quickly, since the network comes up just after the agent does.
var reachServer = retry.Backoff{First: 5 * time.Millisecond, Longest: time.Second, Factor: gently}

// stayLinked keeps a session with the server, through any number of its restarts.
func (a *agent) stayLinked(ctx context.Context) {
	client := a.client(link.SigningName, link.Target)
	for failures := 1; ; failures++ {
		dialing, cancel := context.WithTimeout(ctx, dialTimeout)
		conn, err := client.Upgrade(dialing, link.Operation, struct{}{}, link.Protocol)
		cancel()
		if err == nil {
			err = a.serveSession(ctx, conn)
			a.log.Info("lost the server", "error", err)
			failures = 1
		}
		if !reachServer.Wait(ctx, failures) {
			return
		}
	}
}

func (a *agent) serveSession(ctx context.Context, conn net.Conn) error {
	session, err := yamux.Client(conn, link.SessionConfig())
	if err != nil {
		return errors.Join(err, conn.Close())
	}
	defer func() { _ = session.Close() }()
	go a.sendPokes(session)
	for {
		conn, err := session.Accept()
		if err != nil {
			return err
		}
		go a.serveStream(ctx, link.NewStream(conn))
	}
}

// sendPokes may lose one when the session ends. The server looks at the cluster
// whenever a controller's agent connects, so nothing is missed.
func (a *agent) sendPokes(session *yamux.Session) {
	for {
		select {
		case <-session.CloseChan():
			return
		case <-a.pokes:
			if stream, err := session.Open(); err == nil {
				_ = stream.Close()
			}
		}
	}
}

func (a *agent) serveStream(ctx context.Context, stream *link.Stream) {
	defer func() { _ = stream.Close() }()
	code, err := a.serveRequest(ctx, stream)
	result := link.Result{ExitCode: code}
	if err != nil {
		result.Error = err.Error()
	}
	_ = stream.SendJSON(link.FrameResult, result) // if the server has gone, nobody waits for it
}

func (a *agent) serveRequest(ctx context.Context, stream *link.Stream) (exitCode int, err error) {
	_, payload, err := stream.Receive()
	if err != nil {
		return 0, err
	}
	var request link.Request
	if err := json.Unmarshal(payload, &request); err != nil {
		return 0, err
	}
	switch {
	case request.Exec != nil:
		return a.exec(ctx, *request.Exec, stream)
	case request.Keep != nil:
		return 0, a.keep(ctx, *request.Keep, nil)
	case request.Restart != nil:
		a.restart(*request.Restart)
		return 0, nil
	case request.Stop != "":
		a.stop(request.Stop)
		return 0, nil
	case request.Reread != "":
		return 0, a.reread(request.Reread)
	case request.Accounts != nil:
		return 0, a.setAccounts(ctx, *request.Accounts)
	case request.Mirror != nil:
		err := mounts.Mirror(*request.Mirror)
		return 0, errors.Join(err, a.makeHomes()) // A mount may have covered /home.
	case request.Follow != nil && a.node != nil:
		return 0, a.node.bootLog.Follow(whileOpen(ctx, stream), *request.Follow, stream.Writer(link.FrameStdout))
	case request.Shutdown != nil && a.node != nil:
		a.node.shutDown(ctx, *request.Shutdown)
		return 0, nil
	case request.Interrupt != nil && a.metadata != nil:
		a.metadata.Interrupt(*request.Interrupt)
		return 0, nil
	case request.Tags != nil && a.metadata != nil:
		return 0, a.setTags(*request.Tags, tagsPath)
	case request.Recovery != nil:
		return 0, a.recovery.serve(*request.Recovery, stream)
	case request.ReadSpool != nil:
		return 0, readSpool(*request.ReadSpool, stream)
	case request.AwaitSpools != nil:
		return 0, awaitSpools(whileOpen(ctx, stream), *request.AwaitSpools)
	case request.Health:
		return 0, a.sendHealth(stream.Writer(link.FrameStdout))
	case request.Read != "":
		return 0, sendFile(request.Read, stream.Writer(link.FrameStdout))
	case request.Write != nil:
		for _, file := range request.Write {
			if err := writeFile(file); err != nil {
				return 0, err
			}
		}
		return 0, nil
	}
	return 0, errors.New(link.TooOld)
}

// whileOpen returns a context that ends with a stream on which the server sends nothing more.
func whileOpen(ctx context.Context, stream *link.Stream) context.Context {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		defer cancel()
		_, _, _ = stream.Receive()
	}()
	return ctx
}
