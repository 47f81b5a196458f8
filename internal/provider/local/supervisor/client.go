package supervisor

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/lib/retry"
	"github.com/muster-hpc/muster/internal/provider"
)

// ErrUnreachable means that a call got no answer. The holder may have died.
var ErrUnreachable = errors.New("the holder does not answer")

const callTimeout = 5 * time.Minute

// Session is a server's connection to one holder.
type Session struct {
	Info Info
	// API accepts the connections that instances make to the gateway. No other
	// process has the socket, so they are refused once it is closed.
	API net.Listener
	// Started is true if the holder was started for this session.
	Started bool

	dir    Dir
	events *net.UnixConn
}

// Connect attaches to dir's holder. If none runs, it clears away what the last
// one left and starts one by running dir's binary with args.
func Connect(ctx context.Context, dir Dir, args []string, attach Attach) (*Session, error) {
	s := &Session{dir: dir}
	err := retry.While(ctx, ErrUnreachable, 10*time.Second, func() error {
		err := s.attach(ctx, attach)
		if errors.Is(err, ErrUnreachable) {
			// Only the lock proves a death. Silence must not cost running jobs.
			if pid, err := PID(dir); pid == 0 {
				s.Started = err == nil
				return err
			}
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	if !s.Started {
		return s, nil
	}

	if err := Stop(ctx, dir); err != nil {
		return nil, err
	}
	if err := spawn(dir, args); err != nil {
		return nil, fmt.Errorf("start the holder: %w", err)
	}
	if err := s.attach(ctx, attach); err != nil {
		if log, _ := os.ReadFile(dir.logFile()); len(log) > 0 {
			err = fmt.Errorf("%w; it wrote: %s", err, bytes.TrimSpace(log))
		}
		return nil, errors.Join(fmt.Errorf("start the holder: %w", err), Stop(context.WithoutCancel(ctx), dir))
	}
	return s, nil
}

func (s *Session) attach(ctx context.Context, attach Attach) error {
	conn, reply, err := s.exchange(ctx, request{Attach: &attach})
	if err != nil {
		return err
	}
	if s.API, err = receiveListener(conn); err != nil {
		discard(conn)
		return fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	s.Info, s.events = reply.Info, conn
	return conn.SetDeadline(time.Time{})
}

// receiveListener asks with one byte, which keeps the descriptor out of reach
// of the JSON decoder's read-ahead.
func receiveListener(conn *net.UnixConn) (net.Listener, error) {
	if _, err := conn.Write([]byte{0}); err != nil {
		return nil, err
	}
	control := make([]byte, unix.CmsgSpace(4))
	_, n, _, _, err := conn.ReadMsgUnix(make([]byte, 1), control)
	if err != nil {
		return nil, err
	}
	messages, err := unix.ParseSocketControlMessage(control[:n])
	if err != nil || len(messages) != 1 {
		return nil, errors.Join(errors.New("no socket came"), err)
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fds[0]), "api")
	defer discard(file)
	return net.FileListener(file)
}

// Watch calls exited after instances end by themselves. It returns when the
// holder ends or the session is closed.
func (s *Session) Watch(exited func()) {
	buffer := make([]byte, 64)
	for {
		if _, err := s.events.Read(buffer); err != nil {
			return
		}
		exited()
	}
}

// Close ends the session and leaves the holder running. Repeats are harmless.
func (s *Session) Close() {
	discard(s.API)
	discard(s.events)
}

// Configure brings the hub to topology. It fails, changing nothing, if that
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

// List returns every instance, those still being launched included.
func (s *Session) List(ctx context.Context) ([]Instance, error) {
	return s.call(ctx, request{List: true})
}

// Find looks for an instance, once any launch or termination of it is over.
func (s *Session) Find(ctx context.Context, id string) (Instance, bool, error) {
	instances, err := s.call(ctx, request{Find: id})
	if len(instances) == 0 {
		return Instance{}, false, err
	}
	return instances[0], true, nil
}

// Terminate removes an instance, if it exists.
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

// exchange leaves the connection open if it succeeds.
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
	defer context.AfterFunc(ctx, func() { discard(conn) })()

	req.Version = version
	if err = errors.Join(conn.SetDeadline(time.Now().Add(callTimeout)), send(conn, req)); err == nil {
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
