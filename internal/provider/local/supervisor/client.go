package supervisor

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/lib/retry"
	"github.com/muster-hpc/muster/internal/provider"
)

// ErrUnreachable means that a call got no answer. The supervisor may have died.
var ErrUnreachable = errors.New("the supervisor does not answer")

// callTimeout is far longer than any request should take.
const callTimeout = 5 * time.Minute

// Session is a server's connection to one supervisor.
type Session struct {
	Info Info
	// API accepts the connections that instances make to the gateway. No other
	// process has the socket, so they are refused once it is closed.
	API net.Listener
	// Started is true if the supervisor was started for this session.
	Started bool

	dir Dir
	// hints is the connection that the session attached with.
	hints *net.UnixConn
}

// Connect attaches to dir's supervisor. If none runs, it clears away what the last
// one left, and starts one by running dir's binary with args.
func Connect(ctx context.Context, dir Dir, args []string, attach Attach) (*Session, error) {
	s := &Session{dir: dir}
	err := s.attachIfRunning(ctx, attach)
	if errors.Is(err, errNotRunning) {
		s.Started = true
		err = s.startAndAttach(ctx, args, attach)
	}
	if err != nil {
		return nil, err
	}
	return s, nil
}

var errNotRunning = errors.New("no supervisor runs")

// attachIfRunning takes only a free lock as proof that no supervisor runs.
// To take silence for a death would cost the running jobs.
func (s *Session) attachIfRunning(ctx context.Context, attach Attach) error {
	return retry.While(ctx, ErrUnreachable, 10*time.Second, func() error {
		attachErr := s.attach(ctx, attach)
		if !errors.Is(attachErr, ErrUnreachable) {
			return attachErr
		}
		pid, err := PID(s.dir)
		if err != nil {
			return err
		}
		if pid == 0 {
			return errNotRunning
		}
		return attachErr
	})
}

func (s *Session) startAndAttach(ctx context.Context, args []string, attach Attach) error {
	if err := Stop(ctx, s.dir); err != nil {
		return err
	}
	if err := spawn(s.dir, args); err != nil {
		return fmt.Errorf("start the supervisor: %w", err)
	}
	err := s.attach(ctx, attach)
	if err == nil {
		return nil
	}
	log, _ := os.ReadFile(s.dir.logFile())
	if len(log) > 0 {
		err = fmt.Errorf("%w; it wrote: %s", err, bytes.TrimSpace(log))
	}
	return errors.Join(fmt.Errorf("start the supervisor: %w", err), Stop(context.WithoutCancel(ctx), s.dir))
}

func (s *Session) attach(ctx context.Context, attach Attach) error {
	conn, reply, err := s.exchange(ctx, request{Attach: &attach})
	if err != nil {
		return err
	}
	s.API, err = receiveListener(conn)
	if err != nil {
		discard(conn)
		return fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	s.Info, s.hints = reply.Info, conn
	return conn.SetDeadline(time.Time{})
}

// Watch calls changed with the network of each instance that ends by itself, or with
// provider.AllClusters. It returns when the supervisor ends or the session is closed.
func (s *Session) Watch(changed func(network string)) {
	hints := bufio.NewReader(s.hints)
	for {
		hint, err := hints.ReadBytes(endOfHint)
		if err != nil {
			return
		}
		changed(string(hint[:len(hint)-1]))
	}
}

// Close ends the session and leaves the supervisor running. Repeats are harmless.
func (s *Session) Close() {
	discard(s.API)
	discard(s.hints)
}

// Configure brings the router to topology. It fails, changing nothing, if that
// would remove a network that has instances.
func (s *Session) Configure(ctx context.Context, topology Topology) error {
	_, err := s.call(ctx, request{Configure: &topology})
	return err
}

// Forward sends a port's new connections to a target.
func (s *Session) Forward(ctx context.Context, forward Forward) error {
	_, err := s.call(ctx, request{Forward: &forward})
	return err
}

// Launch starts an instance, or returns the one that has its id.
func (s *Session) Launch(ctx context.Context, launch Launch) (Instance, error) {
	instances, err := s.call(ctx, request{Launch: &launch})
	if err != nil {
		return Instance{}, err
	}
	return instances[0], nil
}

// List returns the instances that match, in order of id. It waits for no launch and no termination.
func (s *Session) List(ctx context.Context, filter Filter) ([]Instance, error) {
	instances, err := s.call(ctx, request{List: true, Filter: filter})
	// The supervisor of commit 06faee1 ignores the filter.
	return slices.DeleteFunc(instances, func(instance Instance) bool { return !filter.matches(instance) }), err
}

// Find looks for an instance, once its launch is over.
// The supervisor of commit 06faee1 also waits for an attempt at its termination.
func (s *Session) Find(ctx context.Context, id string) (Instance, bool, error) {
	instances, err := s.call(ctx, request{Find: id})
	if len(instances) == 0 {
		return Instance{}, false, err
	}
	return instances[0], true, nil
}

// Terminate makes one attempt to remove an instance, and returns when that is over.
// It succeeds if the instance is gone, and may take over a minute to fail.
func (s *Session) Terminate(ctx context.Context, id string) error {
	_, err := s.call(ctx, request{Terminate: id})
	return err
}

// DeleteVolume removes a volume, if it exists, unless an instance has it.
func (s *Session) DeleteVolume(ctx context.Context, name string) error {
	_, err := s.call(ctx, request{DeleteVolume: name})
	return err
}

func (s *Session) call(ctx context.Context, req request) ([]Instance, error) {
	conn, reply, err := s.exchange(ctx, req)
	if err != nil {
		return nil, err
	}
	discard(conn)
	return reply.Instances, nil
}

// exchange sends a request on a new connection and reads the reply. It leaves the connection open if it succeeds.
func (s *Session) exchange(ctx context.Context, req request) (*net.UnixConn, response, error) {
	var reply response
	if err := ctx.Err(); err != nil {
		return nil, reply, err
	}
	var conn *net.UnixConn
	err := s.dir.withSocket(func(address *net.UnixAddr) (err error) {
		conn, err = net.DialUnix("unix", nil, address)
		return err
	})
	if err != nil {
		return nil, reply, fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	stopWatching := context.AfterFunc(ctx, func() { discard(conn) })
	defer stopWatching()

	req.Version = version
	_ = conn.SetDeadline(time.Now().Add(callTimeout)) // If conn is closed, send says so.
	err = send(conn, req)
	if err == nil {
		err = json.NewDecoder(conn).Decode(&reply)
	}
	switch {
	case ctx.Err() != nil:
		err = ctx.Err()
	case err != nil:
		err = fmt.Errorf("%w: %w", ErrUnreachable, err)
	case reply.NoCapacity:
		err = fmt.Errorf("%w: %s", provider.ErrNoCapacity, reply.Error)
	case reply.Error != "":
		err = errors.New(reply.Error)
	default:
		return conn, reply, nil
	}
	discard(conn)
	return nil, reply, err
}

// send writes no newline, so the decoder at the other end leaves nothing unread.
func send(conn net.Conn, message any) error {
	data, err := json.Marshal(message)
	if err == nil {
		_, err = conn.Write(data)
	}
	return err
}
