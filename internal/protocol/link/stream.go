package link

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
)

// FrameType says what a frame's payload is.
type FrameType byte

// The frame types. A reader passes over any that it does not know.
const (
	FrameRequest    FrameType = 'q' // a Request
	FrameStdin      FrameType = 'i'
	FrameStdinTaken FrameType = 't' // the command has been given one FrameStdin
	FrameStdinEnd   FrameType = 'z'
	FrameResize     FrameType = 'w' // a Terminal
	FrameSignal     FrameType = 's' // a signal's number, as one byte
	FrameStdout     FrameType = 'o'
	FrameStderr     FrameType = 'e'
	FrameResult     FrameType = 'r' // a Result; always the agent's last
)

const (
	headerBytes   = 5 // the type, then the payload's length
	maxFrameBytes = 16 << 20
)

// Result is how a request ended.
type Result struct {
	ExitCode int `json:"exitCode"`
	// Error is set if the agent could not do what was asked.
	Error string `json:"error,omitempty"`
}

// Stream carries frames. Any goroutine may send; one at a time may receive.
type Stream struct {
	conn    io.ReadWriteCloser
	sending sync.Mutex
	// untaken has a value for each FrameStdin on its way to the command.
	untaken chan struct{}
}

// NewStream takes over conn.
func NewStream(conn io.ReadWriteCloser) *Stream {
	return &Stream{conn: conn, untaken: make(chan struct{}, StdinWindow)}
}

// Close closes the stream, which ends a command still running on it.
func (s *Stream) Close() error { return s.conn.Close() }

// Send sends one frame.
func (s *Stream) Send(t FrameType, payload []byte) error {
	frame := make([]byte, 0, headerBytes+len(payload))
	frame = binary.BigEndian.AppendUint32(append(frame, byte(t)), uint32(len(payload)))
	s.sending.Lock()
	defer s.sending.Unlock()
	_, err := s.conn.Write(append(frame, payload...))
	return err
}

// SendJSON sends one frame whose payload is v.
func (s *Stream) SendJSON(t FrameType, v any) error {
	payload, err := json.Marshal(v)
	if err != nil {
		return err
	}
	return s.Send(t, payload)
}

// Receive returns the next frame.
func (s *Stream) Receive() (FrameType, []byte, error) {
	var header [headerBytes]byte
	if _, err := io.ReadFull(s.conn, header[:]); err != nil {
		return 0, nil, err
	}
	size := binary.BigEndian.Uint32(header[1:])
	if size > maxFrameBytes {
		return 0, nil, fmt.Errorf("a frame of %d bytes passes the limit of %d", size, maxFrameBytes)
	}
	payload := make([]byte, size)
	_, err := io.ReadFull(s.conn, payload)
	return FrameType(header[0]), payload, err
}

// Writer returns a writer that sends frames of one type.
func (s *Stream) Writer(t FrameType) io.Writer { return frameWriter{s, t} }

type frameWriter struct {
	stream    *Stream
	frameType FrameType
}

func (w frameWriter) Write(p []byte) (int, error) {
	if err := w.stream.Send(w.frameType, p); err != nil {
		return 0, err
	}
	return len(p), nil
}

// StdinWindow is how many FrameStdin may be untaken. The agent has room for
// them, so it still hears signals and hang-ups when a command reads nothing.
const StdinWindow = 16

// Feed sends a command its input, as fast as it is taken, while Wait runs.
func (s *Stream) Feed(ctx context.Context, stdin io.Reader) {
	buffer := make([]byte, 32<<10)
	for {
		n, err := stdin.Read(buffer)
		if n > 0 {
			select {
			case s.untaken <- struct{}{}:
			case <-ctx.Done():
				return
			}
			err = cmp.Or(s.Send(FrameStdin, buffer[:n]), err)
		}
		if err != nil {
			_ = s.Send(FrameStdinEnd, nil) // Wait reports a broken stream
			return
		}
	}
}

// ErrCut means that a stream ended before its result.
var ErrCut = errors.New("the connection to the instance was lost")

// Wait copies a request's output until it ends, and returns its exit code.
func (s *Stream) Wait(stdout, stderr io.Writer) (int, error) {
	for {
		t, payload, err := s.Receive()
		if err != nil {
			return 0, fmt.Errorf("%w: %w", ErrCut, err)
		}
		switch t {
		case FrameStdout:
			_, err = stdout.Write(payload)
		case FrameStderr:
			_, err = stderr.Write(payload)
		case FrameStdinTaken:
			select {
			case <-s.untaken:
			default:
			}
		case FrameResult:
			var result Result
			if err = json.Unmarshal(payload, &result); err == nil && result.Error != "" {
				err = errors.New(result.Error)
			}
			return result.ExitCode, err
		}
		if err != nil {
			return 0, err
		}
	}
}
