package e2e

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/pcs"
	"github.com/aws/aws-sdk-go-v2/service/pcs/types"

	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/test/rig"
)

// inOrder checks that text has each of the parts, one after another.
func inOrder(t *testing.T, text string, parts ...string) {
	t.Helper()
	rest := text
	for _, part := range parts {
		var found bool
		if _, rest, found = strings.Cut(rest, part); !found {
			t.Fatalf("want %q, after the parts before it, in:\n%s", part, text)
		}
	}
}

func lacks(t *testing.T, text, part string) {
	t.Helper()
	if strings.Contains(text, part) {
		t.Fatalf("want no %q in:\n%s", part, text)
	}
}

// firstInstance waits for a group's first launch, and returns its id.
func firstInstance(t *testing.T, c *rig.Cluster, group string) (id string) {
	t.Helper()
	rig.Until(t, "a launch of "+group, func() string {
		for _, node := range c.Nodes("--all") {
			if node.Group == group {
				id = node.InstanceID
				return ""
			}
		}
		return "none"
	})
	return id
}

func TestScriptsRunInOrderAsTyped(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "").CreateCluster("order")
	first := c.Script("first one", `printf '[%s]' "$@"; echo; id -un; env | grep ^PCS_ | sort; echo to stderr >/dev/stderr; pgrep slurmd || echo no slurmd`, "")
	first.Arguments = []string{"a b", `"it's"`, "$(touch /pwned)", "", "*"}
	daemon := c.Script("daemon", `(until [ -e /go ]; do sleep 0.1; done; echo late; touch /alive) &`, "")
	ready := c.Script("ready", `sinfo -h -o %R; until [ -e /home/ec2-user/ran ]; do sleep 0.1; done`, "")
	id := c.CreateGroup("compute", 0, 1, rig.Stages([]rig.Action{first, daemon}, []rig.Action{ready}), c.UserData("#!/bin/sh\necho from user data\n"))
	c.CreateQueue("batch", rig.Settings("Default=YES"), id)

	c.Sh("srun touch ran") // which nodeReady waits for, so it cannot be holding jobs back
	inOrder(t, c.UntilLogged("compute-1", "boot finished"),
		"LAUNCHED SCHEDULER_REQUESTED", "REGISTERED", "| from user data", "nodeBootstrapped/first one: started s3://scripts/first one",
		`| [a b]["it's"][$(touch /pwned)][][*]`, "| root",
		"PCS_CLUSTER_ID="+c.Resource("order").ID, "PCS_CLUSTER_NAME=order", "PCS_COMPUTE_NODE_GROUP_ID="+id,
		"PCS_COMPUTE_NODE_GROUP_NAME=compute", "PCS_IS_FIRST_BOOT=1", "PCS_NODE_ID=compute-1", "| to stderr", "| no slurmd",
		"first one: exit code 0 after", "daemon: exit code 0", "starting slurmd", "nodeReady/ready: started", "| batch", "ready: exit code 0")

	const logs = "/var/log/amazon/pcs/lifecycle/actions/"
	inOrder(t, c.RootSh("compute-1", "cat '"+logs+"nodeBootstrapped/first one.log' "+logs+"executor.log /var/log/amazon/pcs/bootstrap.log; test ! -e /pwned"),
		"[a b]", "to stderr", "nodeReady/ready: exit code 0", "boot finished")
	fails(t, c.Try("", "exec", "order", "--", "srun", "ls", logs), "Permission denied")
	c.RootSh("compute-1", "touch /go")
	c.UntilSh("srun ls /alive", "/alive")
}

func TestEachStageWithEachOnError(t *testing.T) {
	t.Parallel()
	shared := rig.Start(t, "").CreateCluster("errors")
	for _, stage := range []string{"nodeBootstrapped", "nodeReady"} {
		for _, policy := range []types.OnError{"", types.OnErrorTerminate, types.OnErrorStopSequence, types.OnErrorContinue} {
			group := strings.ToLower(fmt.Sprintf("%s-%.4sx", stage, policy))
			t.Run(group, func(t *testing.T) {
				t.Parallel()
				c := shared.In(t)
				failing := []rig.Action{c.Script("bad", "exit 3", policy), c.Script("next", "echo NEXT", "")}
				other := []rig.Action{c.Script("other", "echo OTHER", "")}
				stages := rig.Stages(failing, other)
				if stage == "nodeReady" {
					stages = rig.Stages(other, failing)
				}
				groupID := c.CreateGroup(group, 1, 1, stages)
				instance := firstInstance(t, c, group)

				if policy == "" || policy == types.OnErrorTerminate {
					logs := c.UntilLogged(instance, "TERMINATED BOOTSTRAP_FAILED: the "+stage+` script "bad" exited with code 3`)
					lacks(t, logs, "NEXT")
					equal(t, "slurmd and the other stage ran", strings.Contains(logs, "OTHER") && strings.Contains(logs, "starting slurmd"), stage == "nodeReady")
					return
				}
				logs := c.UntilLogged(instance, "boot finished")
				contains(t, logs, stage+"/bad: exit code 3", "| OTHER")
				equal(t, "the next script ran", strings.Contains(logs, "| NEXT"), policy == types.OnErrorContinue)
				c.CreateQueue("q"+group, nil, groupID)
				equal(t, "host", c.Sh("srun -p q"+group+" hostname"), group+"-1")
				equal(t, "the instance", c.Run("exec", c.Name, "--node", instance, "--", "hostname"), group+"-1")
				contains(t, strings.Join(c.Resource(group).Notices, "\n"), "onError is "+string(policy), `"bad" exited with code 3`)
			})
		}
	}
}

func TestPoliciesAcrossAReboot(t *testing.T) {
	t.Parallel()
	shared := rig.Start(t, "").CreateCluster("reboot")
	for group, caching := range map[string]types.ScriptCachingPolicy{"cached": types.ScriptCachingPolicyCacheOnce, "fresh": types.ScriptCachingPolicyRefreshOnReboot} {
		t.Run(group, func(t *testing.T) {
			t.Parallel()
			c, node := shared.In(t), group+"-1"
			note := func(name, version string, policy types.ExecutionPolicy) rig.Action {
				action := c.Script(group+name, "echo "+name+version+":$PCS_IS_FIRST_BOOT >> /trace", "")
				action.ExecutionPolicy = policy
				return action
			}
			stages := func(version string) func(*pcs.CreateComputeNodeGroupInput) {
				return rig.Stages(
					[]rig.Action{note("once", version, ""), note("every", version, types.ExecutionPolicyEveryBoot)},
					[]rig.Action{note("readyOnce", version, types.ExecutionPolicyFirstBootOnly), note("readyEvery", version, types.ExecutionPolicyEveryBoot)})
			}
			id := c.CreateGroup(group, 1, 1, stages("1"), func(in *pcs.CreateComputeNodeGroupInput) { in.NodeLifecycleActions.ScriptCachingPolicy = caching })
			c.CreateQueue(group, nil, id)
			instance := firstInstance(t, c, group)
			c.UntilLogged(instance, "boot finished")
			c.UntilLogged(instance, "ACTIVE")
			c.RootSh(node, "touch /run/old /dev/shm/old; mount -t tmpfs none /mnt; setsid sleep 1234 &")

			stages("2")
			c.Sh("sudo scontrol reboot " + node)
			version := map[string]string{"cached": "1", "fresh": "2"}[group]
			c.UntilSh("srun -I1 -Q -p "+group+" cat /trace 2>&1 | xargs", "once1:1 every1:1 readyOnce1:1 readyEvery1:1 every"+version+":0 readyEvery"+version+":0")
			equal(t, "what is left of the first boot", c.RootSh(node, "ls /run/old /dev/shm/old 2>/dev/null || findmnt /mnt || pgrep -x -f 'sleep 1234' || echo nothing"), "nothing")
			inOrder(t, c.Run("logs", c.Name, node), instance, "first boot", "reboot")

			// A refresh has no cache to fall back on, and the node that fails is replaced.
			c.Upload(group+"every", "<html>")
			c.UntilSh("scontrol show node "+node+" | grep -c REBOOT_", "0") // or Slurm would refuse another
			c.Sh("sudo scontrol reboot " + node)
			if group == "cached" {
				c.UntilSh("srun -I1 -Q -p cached grep -c :0 /trace", "4")
				return
			}
			c.UntilLogged(instance, "TERMINATED BOOTSTRAP_FAILED")
			stages("3")
			c.Run("resume", c.Name, group)
			c.UntilSh("srun -I1 -Q -p fresh cat /trace 2>&1 | xargs", "once3:1 every3:1 readyOnce3:1 readyEvery3:1")
		})
	}
}

func TestBadScriptsAreNamedWithTheirFix(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "").CreateCluster("bad")
	stored := func(name, text string) rig.Action {
		c.Upload(name, text)
		action := rig.ActionAt(name, "s3://scripts/"+name, types.OnErrorContinue)
		action.ScriptSource.Checksum = new(fmt.Sprintf("%X", sha256.Sum256([]byte(text))))
		return action
	}
	tampered := stored("tampered", "#!/bin/sh\n")
	c.Upload("tampered", "#!/bin/sh\necho TAMPERED\n")
	pinned := stored("pinned", "#!/bin/sh\necho old version\n")
	pinned.ScriptSource.S3VersionId = new(c.Upload("pinned", "#!/bin/sh\necho old version\n"))
	c.Upload("pinned", "#!/bin/sh\necho new version\n")
	c.Upload("a dir/web+.sh", "#!/bin/sh\necho from the bucket\n")
	at := func(name, location string) rig.Action { return rig.ActionAt(name, location, types.OnErrorContinue) }

	cases := []struct {
		action rig.Action
		want   []string
	}{
		{tampered, []string{"did not run", "its checksum is", "update the checksum"}},
		{at("missing", "s3://scripts/nonesuch.sh"), []string{"did not run", "NoSuchKey", "nonesuch.sh", "aws s3"}},
		{at("no bucket", "s3://nonesuch/a.sh"), []string{"did not run", "NoSuchBucket", "aws s3 mb"}},
		{at("not stock", "s3://aws-pcs-repo-us-east-1/aws-pcs-node-lifecycle-scripts/configure-ldaps-v1.0.0.sh"), []string{"did not run", "configure-ldaps", "mount-efs"}},
		{at("offline", "https://scripts.example.test/a.sh"), []string{"did not run", "--egress none", "aws s3 cp"}},
		{stored("page", "\n<!DOCTYPE html>\n<title>Sign in</title>"), []string{"did not run", "HTML", "raw file"}},
		{stored("huge", "#!/bin/sh\n"+strings.Repeat("#", 2<<20)), []string{"did not run", "limit of 2 MiB", "download the rest"}},
		{stored("endless", "#!/bin/sh\necho head; exec yes\n"), []string{"exit code 143", "more than 64 MiB of output", "endless loop"}},
		{stored("interpreter", "#!/usr/bin/nonesuch\n"), []string{"did not run", "interpreter", "install it"}},
		{stored("signal", "#!/bin/sh\nkill -KILL $$\n"), []string{"exit code 137"}},
		{stored("windows", "\xef\xbb\xbf#!/bin/bash\r\nif true; then\r\necho windows ran\r\nfi\r\n"), []string{"exit code 0"}},
		{stored("bare", "[[ -n $BASH ]] && echo bare ran\n"), []string{"exit code 0"}},
		{stored("escapes", "#!/bin/sh\nprintf '\\033[31mred\\033]0;title\\007 \\377'\n"), []string{"exit code 0"}},
		{pinned, []string{"exit code 0"}},
		{at("by URL", "https://scripts.s3.us-east-2.amazonaws.com/a+dir/web%2B.sh"), []string{"exit code 0"}},
	}
	var actions []rig.Action
	for _, each := range cases {
		actions = append(actions, each.action)
	}
	c.CreateGroup("compute", 1, 1, rig.Stages(actions, nil))
	logs := c.UntilLogged("compute-1", "boot finished")
	for _, each := range cases {
		_, ending, _ := strings.Cut(logs, "nodeBootstrapped/"+*each.action.Name+": "+each.want[0])
		line, _, _ := strings.Cut(ending, "\n")
		if ending == "" {
			t.Fatalf("%s did not end with %q:\n%s", *each.action.Name, each.want[0], strings.ReplaceAll(logs, "             | y\n", ""))
		}
		contains(t, line, each.want[1:]...)
	}
	contains(t, logs, "| head", "bytes of output are left out", "| windows ran", "| bare ran", "| old version", "| from the bucket", "| red ]0;title")
	lacks(t, logs, "TAMPERED")
	lacks(t, logs, "\x1b")
	equal(t, "the output kept is bounded", strings.Count(logs, "| y\n") < 300_000, true)
	contains(t, strings.Join(c.Resource("compute").Notices, "\n"),
		`"windows" starts with a byte-order mark and has Windows (CRLF) line ends`, `"bare" has no #! on its first line`, "AWS may not run it")
}

func TestFailingScriptLeavesEvidenceAndPausesTheGroup(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "").CreateCluster("broken")
	c.CreateQueue("batch", rig.Settings("Default=YES"), c.CreateGroup("compute", 0, 2, rig.Stages([]rig.Action{c.Script("setup", "echo MARKER; exit 7", "")}, nil)))
	job := c.Sh("sbatch --parsable -N2 -o out --wrap 'cat /fixed'")
	const note = "squeue -h -O state,admin_comment:200 | xargs -0 | tr -s ' '"
	c.UntilSh(note, `PENDING muster: group compute: launches are paused after 3 failed boots in a row: the nodeBootstrapped script 'setup' exited with code 7`)
	c.UntilRunning()
	launches := len(c.Nodes("--all"))
	equal(t, "there were three rounds of two nodes at most", launches >= 3 && launches <= 6, true)

	c.Kill()
	c.Up()
	inOrder(t, c.Run("logs", "broken", "compute-1"), "setup: started s3://scripts/setup", "| MARKER", "setup: exit code 7 after", "TERMINATED BOOTSTRAP_FAILED")
	for _, subject := range []string{job, "compute"} {
		inOrder(t, c.Run("why", "broken", subject), "paused after 3 failed boots", `"setup" exited with code 7`, "| MARKER", "muster resume broken compute")
	}
	contains(t, c.Run("status"), "ACTIVE, paused")
	got, err := c.PCS().GetComputeNodeGroup(t.Context(), &pcs.GetComputeNodeGroupInput{ClusterIdentifier: &c.Name, ComputeNodeGroupIdentifier: new("compute")})
	c.Check(err)
	equal(t, "errorInfo", *got.ComputeNodeGroup.ErrorInfo[0].Code, "LaunchesPaused")

	// A rehearsal takes a draft in place of the failing script, and changes nothing.
	draft := t.TempDir() + "/attempt.sh"
	shell(t, "echo 'echo DRAFT on $PCS_NODE_ID' > "+draft)
	contains(t, c.Run("rehearse", "broken", "compute", "--script", draft), "setup: started "+draft, "| DRAFT on rehearsal-", "boot finished")
	fails(t, c.Try("echo SHELL $(id -un)", "rehearse", "broken", "compute", "--shell"), "| MARKER", "SHELL root", "the boot failed")
	rig.UntilEqual(t, "the instances", "2", func() string { return fmt.Sprint(len(c.Agents())) })
	equal(t, "launches while paused", len(c.Nodes("--all")), launches)

	c.Sh("scontrol hold " + job) // or it would run before its note could be seen to go
	c.UpdateGroup("compute", pcs.UpdateComputeNodeGroupInput{NodeLifecycleActions: &types.UpdateNodeLifecycleActionsRequest{
		Stages: &types.NodeLifecycleStages{NodeBootstrapped: []rig.Action{c.Script("mended", "echo fixed > /fixed", "")}},
	}})
	c.UntilSh(note, "PENDING")
	c.Sh("scontrol release " + job)
	c.UntilSh("cat out", "fixed")
	equal(t, "errors", len(c.Resource("compute").Errors), 0)
	fails(t, c.Try("", "why", "broken", "999"), "no job 999")
	fails(t, c.Try("", "logs", "broken", "compute-9"), "muster nodes broken --all")
}

func TestHungScriptIsEndedAndCounts(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "").CreateCluster("hung")
	hang := c.Script("hang", "printf 'so far'; [ -e /home/ec2-user/mended ] || { trap '' TERM; sleep infinity; }", "")
	c.CreateGroup("compute", 1, 1, rig.Stages([]rig.Action{hang}, nil), rig.Tagged("muster:script-timeout", "1s"))

	first := firstInstance(t, c, "compute")
	inOrder(t, c.Run("logs", "-f", "hung", first), "| so far", "ended at its deadline of 1s", "muster:script-timeout", "TERMINATED BOOTSTRAP_FAILED")
	rig.UntilEqual(t, "the group's errors", "1", func() string { return fmt.Sprint(len(c.Resource("compute").Errors)) })
	contains(t, c.Resource("compute").Errors[0], "paused after 3 failed boots", "deadline")
	equal(t, "launches", len(c.Nodes("--all")), cluster.PauseAfter)

	c.Sh("touch mended")
	equal(t, "resume", c.Run("resume", "hung", "compute"), "Resumed compute.")
	c.UntilRunning("compute-1")
}

func TestBootOutlastsTheServer(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "").CreateCluster("away")
	wait := c.Script("wait", "echo BEFORE; until [ -e /home/ec2-user/go ]; do sleep 0.1; done; echo AFTER; touch /home/ec2-user/done; exit 9", "")
	c.CreateQueue("batch", rig.Settings("Default=YES"), c.CreateGroup("compute", 0, 1, rig.Stages([]rig.Action{wait}, nil)))
	job := c.Sh("sbatch --parsable --wrap true")
	instance := firstInstance(t, c, "compute")
	c.UntilLogged(instance, "| BEFORE")
	inOrder(t, c.Run("why", "away", job), "waiting for compute-1 to boot", `step "wait" has run for`, "| BEFORE")

	c.Kill()
	shell(t, "touch "+insideLogin(c, "go")+"; until [ -e "+insideLogin(c, "done")+" ]; do sleep 0.1; done")
	c.Up()
	logs := c.UntilLogged(instance, "TERMINATED")
	inOrder(t, logs, "| BEFORE", "| AFTER", "exit code 9")
	equal(t, "copies of the first line", strings.Count(logs, "BEFORE"), 1)
}

func TestSlurmdThatCannotStartFailsTheBoot(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "").CreateCluster("nostart")
	breakIt := c.Script("break", `printf '#!/bin/sh\necho no such library; exit 127\n' > /usr/local/sbin/slurmd; chmod +x /usr/local/sbin/slurmd`, "")
	c.CreateGroup("compute", 1, 1, rig.Stages([]rig.Action{breakIt}, nil))
	inOrder(t, c.UntilLogged(firstInstance(t, c, "compute"), "TERMINATED"), "no such library", "slurmd exits with code 127")
	rig.UntilEqual(t, "the group's errors", "1", func() string { return fmt.Sprint(len(c.Resource("compute").Errors)) })
}

func TestShutdownScriptRunsBeforePlannedEnds(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "").CreateCluster("farewell", rig.IdleFor(1))
	c.Script("bye", `echo $PCS_NODE_ID $MUSTER_SHUTDOWN_REASON | tee -a /home/ec2-user/byes; [ $PCS_NODE_ID != stuck-1 ] || sleep infinity`, "")
	onShutdown := rig.Tagged("muster:on-shutdown", "s3://scripts/bye")
	c.CreateQueue("batch", rig.Settings("Default=YES"), c.CreateGroup("compute", 0, 1, onShutdown))
	c.Sh("srun true")
	inOrder(t, c.UntilLogged("compute-1", "TERMINATED"), "| compute-1 SCHEDULER_REQUESTED", "on-shutdown: exit code 0", "TERMINATED SCHEDULER_REQUESTED")

	c.CreateGroup("stuck", 1, 1, onShutdown, rig.Tagged("muster:shutdown-timeout", "2s"))
	c.UntilRunning("stuck-1")
	deleteGroup(t, c, "stuck")
	c.Kill()
	c.Up()
	c.Await("stuck", "GONE")
	inOrder(t, c.Run("logs", "farewell", "stuck-1"), "deadline of 2s", "muster:shutdown-timeout", "TERMINATED NODE_GROUP_DELETION")
	equal(t, "what the script saved", c.Sh("cat byes"), "compute-1 SCHEDULER_REQUESTED\nstuck-1 NODE_GROUP_DELETION")

	c.CreateGroup("last", 1, 1, onShutdown)
	c.UntilRunning("last-1")
	c.Run("down")
	c.Up()
	equal(t, "what was saved at `muster down`", c.Sh("tail -n +3 byes"), "last-1 EXTERNALLY_TERMINATED")

	in := c.GroupInput("typo", 0, 1)
	rig.Tagged("muster:shutdown-timeout", "30")(in)
	_, err := c.PCS().CreateComputeNodeGroup(t.Context(), in)
	contains(t, fmt.Sprint(err), "ValidationException", "muster:shutdown-timeout", "with its unit")
}

func TestJobThatComesDuringAShutdownScriptIsToldWhyItWaits(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "").CreateCluster("lingering", rig.IdleFor(1))
	c.Script("bye", `until [ -e /home/ec2-user/go ]; do sleep 0.1; done`, "")
	c.CreateQueue("batch", rig.Settings("Default=YES"), c.CreateGroup("compute", 0, 1, rig.Tagged("muster:on-shutdown", "s3://scripts/bye")))
	c.Sh("srun true")
	// A node that was also NOT_RESPONDING would have to be powered down once more before it could have the job.
	c.UntilSh("scontrol show node compute-1 | grep -o 'State=[^ ]*'", "State=IDLE+CLOUD+DRAIN+POWERED_DOWN")

	job := c.Sh("sbatch --parsable -o ran --wrap hostname")
	contains(t, c.Run("why", "lingering", job), "compute-1 is running the shutdown script")
	c.Sh("touch go")
	c.UntilSh("cat ran", "compute-1")
}

// Each srun is the first on its node, and is waiting while that boots.
func TestFirstSrunSucceedsOnAHundredFreshNodes(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "").CreateCluster("fresh", func(in *pcs.CreateClusterInput) { in.Size = types.SizeMedium })
	stages := rig.Stages([]rig.Action{c.Script("mark", "echo $PCS_NODE_ID > /marked", "")}, nil)
	c.CreateQueue("batch", rig.Settings("Default=YES"), c.CreateGroup("compute", 0, 100, stages))
	equal(t, "the nodes that answered", c.Sh("set -o pipefail; seq 100 | xargs -P10 -I@ srun -w compute-@ cat /marked | sort -u | wc -l"), "100")
	equal(t, "launches", len(c.Nodes("--all")), 100)
}
