package wire

import (
	"errors"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/muster-hpc/muster/internal/protocol/link"
)

// Upgrade accepts a request to switch protocols, and hands over its connection.
func Upgrade(w http.ResponseWriter, protocol string) (net.Conn, error) {
	conn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return nil, err
	}
	_, err = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: "+protocol+"\r\n\r\n")
	if err = errors.Join(err, conn.SetDeadline(time.Time{})); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return link.BufferedConn{Conn: conn, Reader: buffered.Reader}, nil
}

// CloseOnRevoke closes conn, unless it is nil, if the caller's key is revoked before stop is called.
func CloseOnRevoke(caller Caller, conn net.Conn) (stop func()) {
	if caller.Revoked == nil || conn == nil {
		return func() {}
	}
	stopped := make(chan struct{})
	go func() {
		select {
		case <-caller.Revoked:
			_ = conn.Close() // its user may have closed it already
		case <-stopped:
		}
	}()
	return func() { close(stopped) }
}
