package slurm

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/protocol/nodepath"
)

// The node hook is one script that slurmd runs before each task and after each job, and that tells the node's agent.
//
// It is named as an Epilog by a relative path, which makes the controller hand it out with slurm.conf. So every
// node has it, even one whose agent is older than the hook and does not answer. The script then does nothing.
const (
	nodeHookName = "muster-hook"
	// NodeHookPath is where slurmd keeps it.
	NodeHookPath = nodepath.SlurmdSpool + "/conf-cache/" + nodeHookName
)

// NodeHookAddress is where a node's agent hears hooks. It tells who calls by the owner of the socket.
const NodeHookAddress = "127.0.0.1:170"

// The first words of the node hook's calls, which are Slurm's SLURM_SCRIPT_CONTEXT.
const (
	TaskBegins = "prolog_task"
	ScriptEnds = "epilog_task"
	JobEnds    = "epilog_slurmd"
)

// What the agent may answer, besides nothing.
const (
	// AnswerUnbound says that the node has other CPUs than it advertises, so MPI must not bind ranks to them.
	AnswerUnbound = "unbound"
	// AnswerCrowded says that they are fewer, so a rank that waits must also give up its CPU.
	AnswerCrowded = "crowded"
	// AnswerOutOfMemory says that the kernel has killed a process of the job.
	AnswerOutOfMemory = "oom"
)

// outOfMemoryStatus is SIG_OOM, which makes a job OUT_OF_MEMORY (_job_complete, in 24.11).
const outOfMemoryStatus = 253

// With -p, bash reads nothing that the job's environment names, such as Lmod's BASH_ENV.
// The script always exits 0, as Slurm would otherwise fail the task or drain the node.
const nodeHookScript = `#!/bin/bash -p
tell() {
	{
		echo "$SLURM_SCRIPT_CONTEXT $SLURM_JOB_ID ${SLURM_JOB_UID:-0} $PPID" \
			"${SLURM_CPUS_ON_NODE:-1} ${SLURM_MEM_PER_NODE:-0} ${SLURM_MEM_PER_CPU:-0}" >&0 && read -r -t 20 answer
	} <>/dev/tcp/%[1]s
} 2>/dev/null
default() { [ -n "${!1}" ] || echo "export $1=$2"; }
answer=
case $SLURM_SCRIPT_CONTEXT in
%[2]s)
	tell
	if [ -n "$answer" ]; then
		default PRTE_MCA_hwloc_default_binding_policy none
		default OMPI_MCA_hwloc_base_binding_policy none
	fi
	[ "$answer" != %[3]s ] || default OMPI_MCA_mpi_yield_when_idle 1
	%[4]s
	;;
%[5]s)
	[ -n "$SLURM_STEP_ID" ] || tell
	[ "$answer" != %[6]s ] || /usr/bin/python3 -IS -c %[7]s "$SLURM_JOB_ID=%[8]d"
	%[9]s
	;;
*) tell ;;
esac
exit 0
`

// nodeHookFile returns the script, which goes on to the cluster's own TaskProlog and TaskEpilog, as Slurm has room for only one of each.
func (c Config) nodeHookFile(dir string) link.File {
	thenRun := func(setting string) string {
		if path := c.Settings.Get(setting); path != "" {
			return "exec " + shellWord(path)
		}
		return ""
	}
	script := fmt.Sprintf(nodeHookScript, strings.Replace(NodeHookAddress, ":", "/", 1),
		TaskBegins, AnswerCrowded, thenRun("TaskProlog"),
		ScriptEnds, AnswerOutOfMemory, shellWord(completeJob), outOfMemoryStatus, thenRun("TaskEpilog"))
	return link.File{Path: dir + "/" + nodeHookName, Mode: 0o755, Content: []byte(script)}
}

// withNodeHook adds the hook to a cluster's settings.
func (c Config) withNodeHook(s Settings) Settings {
	s = s.with("TaskProlog", NodeHookPath)
	// Slurm looks for the kernel's kills only where it schedules memory.
	if c.Host.Cgroups && !c.Settings.SchedulesMemory() {
		s = s.with("TaskEpilog", NodeHookPath)
	}
	// Epilog may be given twice. A slurmd too old for that takes the last, so the cluster's own comes last.
	own := s.Get("Epilog")
	s = s.with("Epilog", nodeHookName)
	if own != "" {
		s = append(s, Setting{"Epilog", own})
	}
	return s
}

// NodeHookCall is a run of the node hook. A job can make one up, so only the caller's user id is certain.
type NodeHookCall struct {
	Context       string
	JobID, JobUID int
	// Parent is the task, if the Context is TaskBegins.
	Parent int
	// CPUs and MemoryMiB are what the job has asked for on this node. MemoryMiB is 0 if it has not said.
	CPUs, MemoryMiB int
}

// ParseNodeHookCall reads the line that the hook sends.
func ParseNodeHookCall(line string) (call NodeHookCall, err error) {
	var perCPU int
	_, err = fmt.Sscan(line, &call.Context, &call.JobID, &call.JobUID, &call.Parent, &call.CPUs, &call.MemoryMiB, &perCPU)
	if call.MemoryMiB == 0 {
		call.MemoryMiB = perCPU * call.CPUs
	}
	return call, err
}

// HasJobOn asks whether a user has a job that holds a node.
func HasJobOn(ctx context.Context, runner Runner, uid int, node string) (bool, error) {
	jobs, err := output(ctx, runner, "squeue", "--all", "--noheader", "--format=%A",
		"--states=RUNNING,SUSPENDED,STOPPED", "--user="+strconv.Itoa(uid), "--nodelist="+node)
	return len(jobs) > 0, err
}

// IsQueue reports whether a partition is a user's, and not one of Muster's own.
func IsQueue(partition string) bool { return !strings.HasPrefix(partition, "_") }

// ListPartitionsOf is the command that prints those that have a node.
func ListPartitionsOf(node string) []string {
	return []string{"sinfo", "--all", "--noheader", "--Node", "--nodes=" + node, "--format=%R"}
}

// IsInAQueue reports whether a node can be given jobs, by the text of slurm.conf. A login node group's cannot.
func IsInAQueue(conf, node string) bool {
	for line := range strings.Lines(conf) {
		if partition, ok := strings.CutPrefix(line, "PartitionName="); !ok || !IsQueue(partition) {
			continue
		}
		for setting := range strings.FieldsSeq(line) {
			nodes, isNodes := strings.CutPrefix(setting, "Nodes=")
			if isNodes && (nodes == "ALL" || slices.Contains(namesIn(nodes), node)) {
				return true
			}
		}
	}
	return false
}

// shellWord quotes any text as one word of a script.
func shellWord(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
