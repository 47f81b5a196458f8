package e2e

import (
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/pcs"
	"github.com/aws/aws-sdk-go-v2/service/pcs/types"

	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/test/rig"
)

func TestMixedGroupReturnsToItsMinimum(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "").Elastic("mixed", 1, 3, rig.IdleFor(1))
	c.UntilRunning("compute-1")
	static := c.Nodes()[0]
	equal(t, "reason", static.Reason, cluster.MaintainMinCapacity)

	// The second round reuses nodes that Slurm has powered down.
	for range 2 {
		equal(t, "hosts", c.Sh("srun -N3 hostname | sort | xargs"), "compute-1 compute-2 compute-3")
		c.UntilRunning("compute-1")
	}
	equal(t, "the static instance", c.Nodes()[0].InstanceID, static.InstanceID)
	equal(t, "launches", len(c.Nodes("--all")), 5)

	c.UpdateGroup("compute", pcs.UpdateComputeNodeGroupInput{ScalingConfiguration: rig.Scaling(2, 3)})
	c.UntilRunning("compute-1", "compute-2")
	c.UpdateGroup("compute", pcs.UpdateComputeNodeGroupInput{ScalingConfiguration: rig.Scaling(0, 3)})
	c.UntilRunning()
}

func TestGroupHasItsOwnIdleTime(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "").CreateCluster("idle")
	brief := c.CreateGroup("brief", 0, 1, func(in *pcs.CreateComputeNodeGroupInput) {
		in.SlurmConfiguration = &types.ComputeNodeGroupSlurmConfigurationRequest{ScaleDownIdleTimeInSeconds: new(int32(1))}
	})
	c.CreateQueue("both", rig.Settings("Default=YES"), brief, c.CreateGroup("patient", 0, 1))
	equal(t, "partitions", c.Sh("sinfo -h -o %R"), "both")
	equal(t, "hosts", c.Sh("srun -N2 hostname | sort | xargs"), "brief-1 patient-1")
	c.UntilRunning("patient-1")
}

func TestLoweringTheMaximumDrainsBusyNodes(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "").Elastic("shrink", 0, 4)
	job := c.Hold("-w compute-3 --exclusive")
	c.Sh("srun -w compute-4 true")

	c.UpdateGroup("compute", pcs.UpdateComputeNodeGroupInput{ScalingConfiguration: rig.Scaling(0, 2)})
	c.UntilRunning("compute-3")
	// The busy node counts against the maximum, so only one other may start.
	c.UntilSh("sinfo -h -N -o '%N %T' | xargs", "compute-1 idle~ compute-2 down~ compute-3 draining")
	waiting := c.Sh("sbatch --parsable -N2 --wrap true")
	equal(t, "host", c.Sh("scontrol hold "+waiting+"; srun hostname; scontrol release "+waiting), "compute-1")

	c.Release(job)
	c.UntilSh(rig.JobOutcome(waiting), "COMPLETED 0")
	c.UntilSh("sinfo -h -N -o '%N %T' | xargs", "compute-1 idle compute-2 idle")
	c.UntilRunning("compute-1", "compute-2")
}

func TestAdministratorsDrainOutlastsScaleDown(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "").Elastic("admin", 0, 2, rig.IdleFor(1))
	job := c.Hold("-w compute-1")
	c.Sh("sudo scontrol update node=compute-1 state=drain reason=repair")
	c.Release(job)
	c.UntilRunning()
	c.UntilSh("sinfo -h -n compute-1 -o '%T %E'", "drained~ repair")
	equal(t, "host", c.Sh("srun hostname"), "compute-2")

	// Slurm alone would lose the use of a node that is resumed while off, at its next reconfiguration.
	c.Sh("sudo scontrol update node=compute-1 state=resume")
	updateCluster(t, c, "ACTIVE", "KillWait=7")
	equal(t, "host", c.Sh("srun -w compute-1 hostname"), "compute-1")
}

func TestFullHostGivesItsReasonAndTheJobMovesOn(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "overcommit: false\ninstanceTypes:\n- {name: huge.node, vcpus: 4096, memoryMiB: 1024}\n- {name: tiny.node, vcpus: 1, memoryMiB: 512}\n").CreateCluster("full")
	ofType := func(name string) func(*pcs.CreateComputeNodeGroupInput) {
		return func(in *pcs.CreateComputeNodeGroupInput) { in.InstanceConfigs[0].InstanceType = &name }
	}
	// By name, Slurm would try them the other way round.
	c.CreateQueue("batch", rig.Settings("Default=YES"), c.CreateGroup("vast", 0, 1, ofType("huge.node")), c.CreateGroup("tiny", 0, 1, ofType("tiny.node")))

	first := c.Sh("sbatch --parsable --no-requeue -o first --wrap hostname")
	second := c.Sh("sbatch --parsable -d afterok:" + first + " -o second --wrap hostname")
	c.UntilSh("sinfo -h -n vast-1 -o %E | cut -d: -f1,2", "muster: InsufficientInstanceCapacity")
	c.UntilSh("cat first second", "tiny-1\ntiny-1")
	equal(t, "whether each may be requeued", c.Sh("squeue -h -t all -S i -j "+first+","+second+" -O requeue | xargs"), "0 1")
	equal(t, "the first node tried", c.Nodes("--all")[0].Name, "vast-1")
	equal(t, "reason", c.Nodes("--all")[0].Reason, cluster.InsufficientCapacity)
}

func TestLoginGroupIsWhereCommandsRun(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "").Elastic("front", 0, 1)
	equal(t, "host", c.Sh("echo kept > note; hostname"), "login")
	c.CreateGroup("head", 1, 1)
	c.UntilSh("hostname", "head-1")
	equal(t, "a job from there", c.Sh("srun sh -c 'hostname; cat note' | xargs"), "compute-1 kept")
	if strings.Contains(c.Sh("sinfo -N"), "head-1") {
		t.Fatal("the login node is in a partition")
	}
}

// The slurmd here starts before Slurm asks for its node and registers after, as a quick one does by chance.
func TestSlurmdThatWasTooQuickStillJoins(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "").CreateCluster("quick")
	early := c.Script("early", `cat > /usr/local/sbin/slurmd <<'END'
#!/bin/sh
export SLURMD_BOOT_TIME=$(date +%s)
touch /home/ec2-user/booting
until [ -e /home/ec2-user/asked ]; do sleep 0.1; done
exec /usr/sbin/slurmd "$@"
END
chmod +x /usr/local/sbin/slurmd`, "")
	c.CreateQueue("batch", rig.Settings("Default=YES"), c.CreateGroup("compute", 1, 1, rig.Stages([]rig.Action{early}, nil)))
	c.UntilSh("[ $(( $(date +%s) - $(stat -c %Y booting) )) -gt 1 ] && echo later", "later")
	job := c.Sh("sbatch --parsable --wrap true")
	c.UntilSh("scontrol show node | grep -o POWERING_UP", "POWERING_UP")
	c.Sh("touch asked")
	c.UntilSh(rig.JobOutcome(job), "COMPLETED 0")
	equal(t, "launches", len(c.Nodes("--all")), 1)
}

func TestAdministratorsDownsOutlastAnUpdate(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "").Elastic("closed", 1, 1)
	c.UntilRunning("compute-1")
	c.Sh("sudo scontrol update node=compute-1 state=down reason=repair; sudo scontrol update partition=batch state=down")
	updateCluster(t, c, "ACTIVE", "KillWait=7")
	c.UntilSh("sinfo -h -o '%a %E'; scontrol show node | grep -o DRAIN", "down repair\nDRAIN")
}

func TestAdministratorsDownOutlastsWordFromTheNode(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "").Elastic("shut", 1, 1)
	c.UntilRunning("compute-1")
	const state = "sinfo -h -o '%t %E'"
	// Told to reconfigure, slurmd registers anew, well before the server next looks.
	// The drain is slowed, so that a waiting job is given the node first.
	c.RootSh("controller", `printf '#!/bin/sh\ncase "$*" in *state=drain*) until [ -e /tmp/drain ]; do sleep 0.1; done; esac\nexec /usr/bin/scontrol "$@"\n' >/usr/local/bin/scontrol; chmod +x /usr/local/bin/scontrol`)
	c.Sh("sudo scontrol update node=compute-1 state=down reason='bad disk'; sbatch --wrap 'touch strayed'; sudo scontrol reconfigure")
	c.UntilSh(rig.JobOutcome("1"), "PENDING 1")
	c.RootSh("controller", "touch /tmp/drain")
	c.UntilSh(state+"; ls strayed 2>/dev/null; scancel 1", "drain bad disk")
	c.Sh("sudo scontrol update node=compute-1 state=resume")
	equal(t, "the node of a job after the resume", c.Sh("srun printenv SLURMD_NODENAME"), "compute-1")

	c.Sh("sudo scontrol update node=compute-1 state=down reason=cooling resumeafter=3600")
	updateCluster(t, c, "ACTIVE", "KillWait=7")
	c.UntilSh(state, "drain cooling")
	equal(t, "whether it is to be resumed within the hour", c.Sh(`
at=$(scontrol show node | grep -oP 'ResumeAfterTime=\K\S+')
left=$(( $(date -d "$at" +%s) - $(date +%s) ))
[ $left -gt 3000 -a $left -le 3600 ] && echo yes`), "yes")
}

func TestRebootMayLeaveANodeDown(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "").Elastic("parked", 1, 1)
	c.UntilRunning("compute-1")
	c.Sh("sudo scontrol reboot nextstate=down reason=firmware compute-1")
	c.UntilSh("scontrol show node | grep -o 'DRAIN\\|reboot complete'", "DRAIN\nreboot complete")
	equal(t, "launches", len(c.Nodes("--all")), 1)
}

func TestARebootInTheSecondOfTheLastBootEnds(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "").CreateCluster("quick")
	// slurmd starts as a second begins, so that most reboots are issued within that second.
	align := c.Script("align", `sleep 0.$(printf %09d $((999999999 - 10#$(date +%N))))`, "")
	align.ExecutionPolicy = types.ExecutionPolicyEveryBoot
	c.CreateQueue("batch", rig.Settings("Default=YES"), c.CreateGroup("compute", 1, 1, rig.Stages([]rig.Action{align}, nil)))
	c.UntilLogged(firstInstance(t, c, "compute"), "ACTIVE")

	equal(t, "what Slurm refused", c.RootSh("controller", `
for how in '' '' ASAP '' nextstate=resume nextstate=down; do
  until scontrol show node | grep -q 'State=IDLE+CLOUD '; do sleep 0.05; done
  scontrol reboot $how compute-1 2>&1
done`), "")
	c.UntilSh("scontrol show node | grep -o 'DRAIN\\|reboot complete'", "DRAIN\nreboot complete")
	c.Sh("sudo scontrol update nodename=compute-1 state=resume")
	equal(t, "a job afterwards", c.Sh("srun hostname"), "compute-1")
	equal(t, "launches", len(c.Nodes("--all")), 1)
}
