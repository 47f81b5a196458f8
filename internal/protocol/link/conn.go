package link

import (
	"bufio"
	"net"
)

// BufferedConn is an upgraded connection, from which Reader may have read ahead.
type BufferedConn struct {
	net.Conn
	Reader *bufio.Reader
}

func (c BufferedConn) Read(p []byte) (int, error) { return c.Reader.Read(p) }
