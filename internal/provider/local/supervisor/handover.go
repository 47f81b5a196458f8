package supervisor

import (
	"errors"
	"net"
	"os"

	"golang.org/x/sys/unix"
)

// Containers reach the server at a socket in a network namespace that only the supervisor
// can enter. The supervisor opens that socket, and passes its descriptor to the server.

// handOver sends a reply, and then listener once the server asks for it. It closes the supervisor's copy.
func handOver(conn *net.UnixConn, reply response, listener *net.TCPListener) error {
	defer discard(listener)
	if err := send(conn, reply); err != nil {
		return err
	}
	if _, err := conn.Read(make([]byte, 1)); err != nil {
		return err
	}
	raw, err := listener.SyscallConn()
	if err != nil {
		return err
	}
	var sendErr error
	err = raw.Control(func(fd uintptr) {
		_, _, sendErr = conn.WriteMsgUnix([]byte{0}, unix.UnixRights(int(fd)), nil)
	})
	return errors.Join(err, sendErr)
}

// receiveListener is the server's side of handOver. It asks for the descriptor with one byte,
// because the JSON decoder reads ahead and would lose one that came straight after the reply.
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
