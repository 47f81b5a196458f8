package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/agent/spool"
	"github.com/muster-hpc/muster/internal/lib/retry"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/slurm"
)

const (
	syslogSocket = "/dev/log"
	// maxSpoolBytes is how much of each log a controller keeps, whether or not the server has read it.
	maxSpoolBytes = 64 << 20
	trimEvery     = 30 * time.Second
	// spoolLookEvery paces a wait for more. slurmctld writes one spool itself, and inotify's instances are few.
	spoolLookEvery = time.Second
)

var spools = []link.Spool{link.SchedulerSpool, link.JobSpool}

// keepSpools takes the daemons' messages and bounds the spools, in the background.
// The cluster matters more than its logs, so a failure is only reported.
func (a *agent) keepSpools(ctx context.Context, overhear func(link.Message)) {
	var err error
	dirs := []string{slurm.SpoolDir(link.SchedulerSpool), slurm.SpoolDir(link.JobSpool), slurm.LaunchesDir}
	for _, dir := range dirs {
		err = errors.Join(err, os.MkdirAll(dir, 0o700))
	}
	if err = errors.Join(err, a.serveSyslog(overhear)); err != nil {
		a.log.Warn("cannot keep the cluster's logs", "error", err)
	}
	go func() {
		for ctx.Err() == nil {
			for _, dir := range dirs {
				if err := spool.Dir(dir).Trim(maxSpoolBytes); err != nil {
					a.log.Warn("cannot trim a spool", "error", err)
				}
			}
			retry.Sleep(ctx, trimEvery)
		}
	}()
}

// serveSyslog is used in place of the daemons' output because a datagram is one
// message. In the output, a line end in a user's text would begin another.
func (a *agent) serveSyslog(overhear func(link.Message)) error {
	_ = os.Remove(syslogSocket) // there is one only after a reboot
	socket, err := net.ListenPacket("unixgram", syslogSocket)
	if err != nil {
		return err
	}
	go func() {
		defer func() { _ = socket.Close() }() // or else a daemon would wait for ever to log
		writer := spool.Writer{Dir: spool.Dir(slurm.SpoolDir(link.SchedulerSpool)), SegmentBytes: slurm.SpoolSegmentBytes}
		datagram := make([]byte, 8<<10)
		for failing := false; ; {
			n, _, err := socket.ReadFrom(datagram)
			if err != nil {
				a.log.Warn("cannot read the daemons' messages", "error", err)
				return
			}
			if message, ok := slurm.ParseSyslog(string(datagram[:n]), time.Now()); ok {
				overhear(message)
				record, _ := json.Marshal(message) // it is plain data
				if err = writer.Append(record); err != nil && !failing {
					a.log.Warn("the scheduler's log is losing messages", "error", err)
				}
				failing = err != nil
			}
		}
	}()
	return os.Chmod(syslogSocket, 0o666) // slurmrestd is not root, and no user's program runs here
}

func readSpool(read link.SpoolRead, stream *link.Stream) error {
	if !slices.Contains(spools, read.Spool) {
		return fmt.Errorf("this instance's agent keeps no spool %q", read.Spool)
	}
	page, err := spool.Dir(slurm.SpoolDir(read.Spool)).Read(read.From)
	if err != nil {
		return err
	}
	return json.NewEncoder(stream.Writer(link.FrameStdout)).Encode(page)
}

// awaitSpools returns when a spool has something past its position.
func awaitSpools(ctx context.Context, read map[link.Spool]link.SpoolPosition) error {
	for {
		for _, name := range spools {
			if page, err := spool.Dir(slurm.SpoolDir(name)).Read(read[name]); err != nil || page.Next != read[name] {
				return err
			}
		}
		if !retry.Sleep(ctx, spoolLookEvery) {
			return ctx.Err()
		}
	}
}
