package slurm

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/protocol/link"
)

// The names under which a controller's agent keeps its other daemons.
const (
	DatabaseDaemonName   = "mariadbd"
	AccountingDaemonName = "slurmdbd"
	RESTDaemonName       = "slurmrestd"
)

// ControllerDaemons are the daemons of a controller, each before those that need it.
var ControllerDaemons = []string{DatabaseDaemonName, AccountingDaemonName, ControllerDaemonName, RESTDaemonName}

// probes has the command that succeeds if a daemon serves. slurmrestd has none, as it needs a user's token.
var probes = map[string][]string{
	DatabaseDaemonName:   append(strings.Fields(databaseClient("mariadb")), "-e", "DO 0"),
	AccountingDaemonName: {"sacctmgr", "ping"},
	// `scontrol ping` takes no lock, so a deadlocked slurmctld answers it. This reply is as short.
	ControllerDaemonName: {"squeue", "--noheader", "--user=nobody"},
}

// Probe asks one of ControllerDaemons for a sign of life, on the controller.
func Probe(ctx context.Context, runner Runner, daemon string) error {
	if probes[daemon] == nil {
		return nil
	}
	_, err := output(ctx, runner, probes[daemon]...)
	return err
}

// ProbeAccountingAlone is a weaker Probe of slurmdbd, for while slurmctld does not answer. Slurm's commands
// get their credentials from slurmctld, so then sacctmgr hangs too. This waits for slurmdbd to hang up on a mute caller.
func ProbeAccountingAlone(ctx context.Context) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", "127.0.0.1:"+strconv.Itoa(AccountingPort))
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }() // nothing was sent
	if err := errors.Join(conn.SetDeadline(time.Now().Add(5*time.Second)), conn.(*net.TCPConn).CloseWrite()); err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, conn)
	return err
}

// LastWords picks from the end of a daemon's output the line that best says why it died.
func LastWords(output string) string {
	lines := strings.Split(strings.TrimSpace(output), "\n")
	for _, mark := range []string{"fatal: ", "[ERROR] ", "error: "} {
		for _, line := range slices.Backward(lines) {
			if _, words, found := strings.Cut(line, mark); found {
				return fmt.Sprintf("%.300s", strings.TrimSpace(words))
			}
		}
	}
	return fmt.Sprintf("%.300s", lines[len(lines)-1])
}

// Remedy says what an administrator can do for a daemon that keeps dying.
func Remedy(daemon link.DaemonHealth) string {
	switch {
	case strings.Contains(daemon.LastWords, "has an invalid qos"): // _build_single_partitionline_info, in 24.11.5
		return "A queue names a QOS that has been deleted. Add the QOS again with sacctmgr, or take it out of the queue's settings with `aws pcs update-queue`."
	case daemon.Diagnosis == string(noCureFound):
		return daemon.Diagnosis + " If the queue is what is damaged, restore a backup, or move " + StateDir + "/job_state and job_state.old away to start with an empty one."
	case daemon.Name == DatabaseDaemonName:
		return "Muster never changes the database's files; if they are damaged, restore a backup."
	}
	return daemon.Diagnosis
}

// ErrUnwatched means that slurmctld does not answer, under an agent from before agents watched and mended it.
var ErrUnwatched = errors.New("slurmctld is away")

const maxHealthBytes = 256 << 10

// Health asks the controller's agent what is wrong.
func (c *Controller) Health(ctx context.Context) (health link.Health, err error) {
	reply := link.Output{Limit: maxHealthBytes}
	err = c.machine.Do(ctx, link.Request{Health: true}, &reply)
	if err != nil && err.Error() == link.TooOld {
		if _, err := c.run(ctx, "scontrol", "ping"); err != nil {
			return health, fmt.Errorf("%w: %w", ErrUnwatched, err)
		}
		return health, nil
	} else if err != nil {
		return health, err
	}
	return health, json.Unmarshal(reply.Bytes(), &health)
}
