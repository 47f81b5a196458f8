package link

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"
)

type bufferConn struct{ *bytes.Buffer }

func (bufferConn) Close() error { return nil }

// Running agents outlive an upgrade, so these bytes must not change.
func TestFramesOnTheWire(t *testing.T) {
	conn := bufferConn{new(bytes.Buffer)}
	stream := NewStream(conn)
	_, err := io.WriteString(stream.Writer(FrameStdout), "hi")
	err = errors.Join(err, stream.Send(FrameStdinEnd, nil), stream.SendJSON(FrameResult, Result{ExitCode: 3}))
	if want := "o\x00\x00\x00\x02hi" + "z\x00\x00\x00\x00" + "r\x00\x00\x00\x0e" + `{"exitCode":3}`; conn.String() != want || err != nil {
		t.Errorf("got %q, %v; want %q", conn, err, want)
	}
}

func TestWait(t *testing.T) {
	frame := func(t FrameType, payload string) string {
		return string([]byte{byte(t), 0, 0, 0, byte(len(payload))}) + payload
	}
	output := frame(FrameStdout, "a") + frame(FrameStderr, "b") + frame('?', "from a later agent") + frame(FrameStdout, "c")
	for _, c := range []struct {
		end     string
		code    int
		problem string
	}{
		{frame(FrameResult, `{"exitCode":3,"later":1}`), 3, ""},
		{frame(FrameResult, `{"error":"no such user"}`), 0, "no such user"},
		{"", 0, ErrCut.Error()},
		{frame(FrameResult, `{"exitCode":0}`)[:9], 0, ErrCut.Error()},
		{"o\xff\xff\xff\xff", 0, "passes the limit"},
	} {
		var stdout, stderr strings.Builder
		code, err := NewStream(bufferConn{bytes.NewBufferString(output + c.end)}).Wait(&stdout, &stderr)
		if (err == nil) != (c.problem == "") || err != nil && !strings.Contains(err.Error(), c.problem) ||
			code != c.code || stdout.String() != "ac" || stderr.String() != "b" {
			t.Errorf("%q: got %d, %v, with %q and %q", c.end, code, err, &stdout, &stderr)
		}
	}
}
