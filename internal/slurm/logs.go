package slurm

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/protocol/link"
)

// SpoolSegmentBytes is the size at which a spool's writer begins another file.
const SpoolSegmentBytes = 4 << 20

// SpoolDir is on the state's volume, so that a new controller has what the last one logged.
func SpoolDir(name link.Spool) string { return StateDir + "/muster-logs/" + string(name) }

// syslogForm is the C library's: "<PRIORITY>Dec 25 16:40:00 NAME[PID]: TEXT".
var syslogForm = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?s)^<(\d{1,3})>.{15} (slurmctld|slurmdbd|slurmrestd)(?:\[\d+\])?: (.*)$`)
})

// ParseSyslog reads a datagram to /dev/log. It returns false for one that is not from a daemon of Slurm's.
func ParseSyslog(datagram string, now time.Time) (link.Message, bool) {
	parts := syslogForm().FindStringSubmatch(datagram)
	if parts == nil {
		return link.Message{}, false
	}
	priority, _ := strconv.Atoi(parts[1]) // the form has only digits here
	levels := [...]string{"fatal", "fatal", "fatal", "error", "warning", "info", "info", "debug"}
	return link.Message{Time: now.UTC(), Daemon: parts[2], Level: levels[priority%len(levels)], Text: strings.TrimRight(parts[3], "\n")}, true
}

// NodeHeardFrom returns the node of which a message says that it is up.
// slurmctld writes it with its nodes locked, so nothing sees the older state after it.
func NodeHeardFrom(message link.Message) (node string, ok bool) {
	rest, begins := strings.CutPrefix(message.Text, "Node ")
	node, ends := strings.CutSuffix(rest, " now responding")
	return node, begins && ends && message.Daemon == ControllerDaemonName
}

// ReadRelease returns the version of a controller's Slurm, such as "24.11" and "5".
func ReadRelease(ctx context.Context, runner Runner) (major, patch string, err error) {
	out, err := output(ctx, runner, "slurmctld", "-V")
	if err != nil {
		return "", "", err
	}
	_, release, _ := strings.Cut(strings.TrimSpace(string(out)), " ")
	version := ParseVersion(release)
	if version == 0 {
		return "", "", fmt.Errorf("slurmctld -V printed %.100q, which names no version", out)
	}
	return version.String(), strings.TrimPrefix(release, version.String()+"."), nil
}
