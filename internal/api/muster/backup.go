package muster

import (
	"bufio"
	"context"
	"io"
	"net"
	"time"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

// backup streams an archive of the installation, and gives up if the caller hangs up.
func (a api) backup(ctx context.Context, _ *wire.Request, _ client.Empty) (func(net.Conn), error) {
	return func(conn net.Conn) {
		if conn == nil {
			return
		}
		defer func() { _ = conn.Close() }()
		ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
		defer cancel()
		go func() {
			_, _ = io.Copy(io.Discard, conn) // the caller sends nothing, and then hangs up
			cancel()
		}()
		stream, began := link.NewStream(conn), time.Now()
		output := bufio.NewWriterSize(stream.Writer(link.FrameStdout), 64<<10)
		var result link.Result
		err := a.Backup(ctx, output)
		if err == nil {
			err = output.Flush()
		}
		if err != nil {
			result.Error = err.Error()
			a.Log.Warn("cannot make a backup", "error", err)
		} else {
			a.Log.Info("made a backup", "took", time.Since(began))
		}
		_ = stream.SendJSON(link.FrameResult, result) // a caller that has gone needs none
	}, nil
}
