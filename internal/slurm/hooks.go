package slurm

import (
	"bufio"
	"fmt"
	"io"
	"strings"

	"github.com/muster-hpc/muster/internal/protocol/link"
)

// Hook is a program that slurmctld runs. Each hands a hostlist to the controller's agent.
type Hook string

// The hooks.
const (
	// HookProlog runs when a job is given nodes, and waits for them to be up.
	// Slurm looks at a job whose nodes are booting only every 30 seconds, or
	// when this ends.
	HookProlog  Hook = "prolog"
	HookResume  Hook = "resume"
	HookSuspend Hook = "suspend"
)

func (h Hook) path() string { return configDir + "/hooks/" + string(h) }

// HookAddress is where the controller's agent hears hooks. No user's program runs there.
const HookAddress = "127.0.0.1:6816"

// prologsJob is the second line of the prolog's call. Only the first component of a heterogeneous job has a script to launch.
const prologsJob = `
${SLURM_HET_JOB_ID:-${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}}${SLURM_ARRAY_TASK_ID:+_$SLURM_ARRAY_TASK_ID} $SLURM_JOB_ID ${SLURM_JOB_RESTART_COUNT:-0} ${SLURM_HET_JOB_OFFSET:-0}`

// HookFiles are written by the agent that will answer them.
func HookFiles() []link.File {
	file := func(h Hook, call string) link.File {
		return link.File{Path: h.path(), Mode: 0o755, Content: []byte(hookScript(h, call, HookAddress))}
	}
	return []link.File{file(HookProlog, "$SLURM_JOB_NODELIST"+prologsJob), file(HookResume, "$1"), file(HookSuspend, "$1")}
}

// HookAnswer lets a hook end.
const HookAnswer = "\n"

// hookScript sends a call and waits for the HookAnswer. It uses only the shell, as the prolog runs for every job and
// Muster's binary takes several times as long to start. It always exits 0: Slurm requeues or kills a job whose prolog fails.
//
// No answer means that the agent has died, and the instance with it. slurmctld outlives it by a moment,
// in which it would launch a job that no log has, and that would then run twice. So the script stays.
func hookScript(h Hook, call, address string) string {
	const script = `#!/bin/bash
{ echo %s "%s" >&0 && read -r; } <>/dev/tcp/%s || sleep 60
exit 0
`
	return fmt.Sprintf(script, h, call, strings.Replace(address, ":", "/", 1))
}

// HookCall is a run of a hook.
type HookCall struct {
	Hook  Hook
	Nodes []string
	// Run is the prolog's, with no time yet. HasScript is false for all but the first component of a heterogeneous job.
	Run       Launch
	HasScript bool
}

// ReadHookCall reads what a hook has sent.
func ReadHookCall(from io.Reader) (call HookCall, err error) {
	lines := bufio.NewReader(io.LimitReader(from, 1<<20))
	line, err := lines.ReadString('\n')
	if err != nil {
		return call, err
	}
	hook, hostlist, _ := strings.Cut(strings.TrimSpace(line), " ")
	call.Hook = Hook(hook)
	if call.Nodes, err = ExpandHostlist(hostlist); err != nil || call.Hook != HookProlog || len(call.Nodes) == 0 {
		return call, err
	}
	var component int
	_, err = fmt.Fscanln(lines, &call.Run.Ref, &call.Run.JobID, &call.Run.Restarts, &component)
	call.Run.Node, call.HasScript = call.Nodes[0], err == nil && component == 0
	return call, err
}
