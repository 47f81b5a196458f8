//go:build vm

// Package vm tests what only a host with cgroup v2 can show. `make test-vm`
// runs it in a virtual machine.
package vm

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/pcs"
	"github.com/aws/aws-sdk-go-v2/service/pcs/types"

	"github.com/muster-hpc/muster/internal/cli/doctor"
	"github.com/muster-hpc/muster/test/rig"
)

const (
	node = "compute-1"
	// nodeType is small, so that a job can pass the node's cap and not the guest's memory.
	nodeType = "t3.nano"
	nodeMiB  = 512
	// jobCgroup, with a job's id, is that job's cgroup within the node's.
	jobCgroup = "/system.slice/" + node + "_slurmstepd.scope/job_"
	slurmdLog = "/var/log/slurmd.log"

	schedulesMemory = "SelectTypeParameters=CR_CPU_Memory"
)

func TestMain(m *testing.M) {
	rig.Prepare()
	os.Exit(m.Run())
}

// The steps share a cluster, which is slow to make under emulation. Each sets
// the settings that it needs, so any can run alone.
func TestCgroupV2(t *testing.T) {
	if _, err := os.Stat("/sys/fs/cgroup/cgroup.controllers"); err != nil {
		t.Fatal("this host has no cgroup v2; run: make test-vm")
	}
	current := &currentTest{t}
	c := rig.Start(current, "").CreateCluster("confined")
	c.CreateQueue("batch", rig.Settings("Default=YES"), c.CreateGroup("compute", 0, 1, func(in *pcs.CreateComputeNodeGroupInput) {
		in.InstanceConfigs = []types.InstanceConfig{{InstanceType: new(nodeType)}}
	}))
	defer showSlurmdLogIfFailed(t, c)
	equal(t, "the host of a job from zero nodes", c.Sh("srun hostname"), node)

	for _, step := range []struct {
		name string
		run  func(*testing.T, *rig.Cluster)
	}{
		{"NoWarningOfCgroups", noWarningOfCgroups},
		{"JobRunsInItsCgroup", jobRunsInItsCgroup},
		{"StrayChildEndsWithItsJob", strayChildEndsWithItsJob},
		{"NodeCannotLiftItsCaps", nodeCannotLiftItsCaps},
		{"NodeOutlivesAJobPastItsCap", nodeOutlivesAJobPastItsCap},
		{"JobSurvivesReconfiguring", jobSurvivesReconfiguring},
		{"JobPastItsMemIsKilled", jobPastItsMemIsKilled},
		{"MemHoldsAfterAReboot", memHoldsAfterAReboot},
		{"PurgeLeavesNoCgroup", purgeLeavesNoCgroup},
	} {
		t.Run(step.name, func(t *testing.T) {
			current.T = t
			defer showSlurmdLogIfFailed(t, c)
			step.run(t, c)
		})
		current.T = t
	}
}

// currentTest lets the rig fail the step that is running, and not its parent.
type currentTest struct{ *testing.T }

func showSlurmdLogIfFailed(t *testing.T, c *rig.Cluster) {
	if !t.Failed() {
		return
	}
	for _, pid := range c.Agents()[node] {
		log, _ := os.ReadFile(fmt.Sprintf("/proc/%d/root%s", pid, slurmdLog)) // slurmd may never have run
		t.Logf("the end of slurmd's log:\n%s", log[max(0, len(log)-4000):])
	}
}

func noWarningOfCgroups(t *testing.T, c *rig.Cluster) {
	if status := c.Run("status"); !strings.Contains(status, c.Name) || strings.Contains(status, "cgroup") {
		t.Errorf("want the cluster, and no notice about cgroups, in:\n%s", status)
	}
	var checks []doctor.Check
	c.JSON(&checks, "doctor")
	if want := (doctor.Check{Name: "cgroups", Status: doctor.OK, Detail: "version 2"}); !slices.Contains(checks, want) {
		t.Errorf("want %+v in %+v", want, checks)
	}
}

func jobRunsInItsCgroup(t *testing.T, c *rig.Cluster) {
	id, outcome, output := batch(c, "", "srun cat /proc/self/cgroup")
	equal(t, "the job", outcome, "COMPLETED")
	equal(t, "its step's cgroup", filepath.Dir(output), "0::"+jobCgroup+id+"/step_0/user")
}

func strayChildEndsWithItsJob(t *testing.T, c *rig.Cluster) {
	// The child leaves the job's session, and its parent exits.
	id := c.Sh(`sbatch --parsable --wrap 'setsid --fork sleep 86400; until [ -e release-$SLURM_JOB_ID ]; do sleep 1; done'`)
	parents := func() string { return c.RootSh(node, `ps -C sleep -o ppid=,args= | awk '$3 == 86400 {print $1}'`) }
	rig.UntilEqual(t, "the stray child's parent", "1", parents)
	c.Release(id)
	equal(t, "the parents of stray children", parents(), "")
}

func nodeCannotLiftItsCaps(t *testing.T, c *rig.Cluster) {
	for file, want := range map[string]string{
		"memory.max": fmt.Sprint(nodeMiB << 20), "memory.swap.max": "0", "pids.max": "16384",
	} {
		result := c.Try("", "exec", c.Name, "--node", node, "--user", "root", "--", "sh", "-c", "echo max >/sys/fs/cgroup/"+file)
		if result.Code == 0 || !strings.Contains(result.Stderr, "Permission denied") {
			t.Errorf("writing %s: got %+v, want a refusal", file, result)
		}
		got, err := os.ReadFile(filepath.Join(nodeCgroup(t, c), file))
		c.Check(err)
		equal(t, file+" as the host sees it", strings.TrimSpace(string(got)), want)
	}
}

func nodeOutlivesAJobPastItsCap(t *testing.T, c *rig.Cluster) {
	configure(t, c)
	before := fmt.Sprint(c.Agents()[node])
	_, outcome, output := batch(c, "", allocate(nodeMiB+100))
	if outcome != "OUT_OF_MEMORY" || !strings.Contains(output, "Killed") {
		t.Errorf("the job is %s, want it killed; its output:\n%s", outcome, output)
	}
	equal(t, "the next job's host", c.Sh("srun hostname"), node)
	equal(t, "the node's first process", fmt.Sprint(c.Agents()[node]), before)
}

func jobSurvivesReconfiguring(t *testing.T, c *rig.Cluster) {
	id := c.Hold("")
	// To reconfigure, slurmd executes itself anew and sets up its cgroups again.
	starts := func() string { return c.RootSh(node, "grep -c 'slurmd started on' "+slurmdLog) }
	before := starts()
	configure(t, c, schedulesMemory, "KillWait=7")
	rig.Until(t, "slurmd to start again", func() string {
		if starts() == before {
			return before + " starts"
		}
		return ""
	})
	// The host's systemd rewrites the cgroups that it knows of when it reloads.
	if out, err := exec.CommandContext(t.Context(), "systemctl", "daemon-reload").CombinedOutput(); err != nil {
		t.Fatalf("systemctl daemon-reload: %v\n%s", err, out)
	}
	equal(t, "the node's controllers", c.RootSh(node, "grep -owE 'cpuset|cpu|memory|pids' /sys/fs/cgroup/cgroup.controllers | xargs"), "cpuset cpu memory pids")
	equal(t, "the job", c.Sh(rig.JobOutcome(id)), "RUNNING 0")
	equal(t, "the host of a new step", c.Sh("srun --overlap --jobid "+id+" hostname"), node)
	c.Release(id)
}

func jobPastItsMemIsKilled(t *testing.T, c *rig.Cluster) {
	configure(t, c, schedulesMemory)
	c.UntilSh("srun --mem=100 sh -c 'cat /sys/fs/cgroup"+jobCgroup+"$SLURM_JOB_ID/memory.max'", fmt.Sprint(100<<20))

	_, outcome, output := batch(c, "--mem=300", allocate(200))
	equal(t, "a job within its --mem", outcome+": "+output, "COMPLETED: allocated")
	wantOutOfMemory(t, c, "")
}

func memHoldsAfterAReboot(t *testing.T, c *rig.Cluster) {
	configure(t, c, schedulesMemory)
	c.RootSh(node, "touch /run/before-reboot")
	c.RootSh("controller", "scontrol reboot "+node)
	c.UntilSh("srun sh -c 'test -e /run/before-reboot || echo rebooted' 2>/dev/null", "rebooted")
	wantOutOfMemory(t, c, "")
}

// wantOutOfMemory checks that a job that passes its --mem is killed for that.
func wantOutOfMemory(t *testing.T, c *rig.Cluster, flags string) {
	t.Helper()
	_, outcome, output := batch(c, flags+" --mem=100", allocate(200))
	if outcome != "OUT_OF_MEMORY" || !strings.Contains(output, "oom_kill") || strings.HasPrefix(output, "allocated") {
		t.Errorf("a job past its --mem is %s, want OUT_OF_MEMORY; its output:\n%s", outcome, output)
	}
}

func purgeLeavesNoCgroup(t *testing.T, c *rig.Cluster) {
	id := c.Hold("")
	instance := nodeCgroup(t, c)
	_, err := os.Stat(filepath.Join(instance, jobCgroup+id))
	c.Check(err)
	c.Run("down", "--purge")
	if _, err := os.Stat(filepath.Dir(instance)); !os.IsNotExist(err) {
		t.Errorf("%s is left: %v", filepath.Dir(instance), err)
	}
}

// configure replaces the cluster's custom settings.
func configure(t *testing.T, c *rig.Cluster, settings ...string) {
	t.Helper()
	_, err := c.PCS().UpdateCluster(t.Context(), &pcs.UpdateClusterInput{
		ClusterIdentifier:  &c.Name,
		SlurmConfiguration: &types.UpdateClusterSlurmConfigurationRequest{SlurmCustomSettings: rig.Settings(settings...)},
	})
	c.Check(err)
	c.Await(c.Name, "ACTIVE")
}

// batch runs a batch job to its end.
func batch(c *rig.Cluster, flags, script string) (id, outcome, output string) {
	id = c.Sh("sbatch --parsable " + flags + " --wrap '" + script + "'")
	c.UntilSh("squeue -h -o %i | grep -cx "+id, "0")
	return id, c.Sh("squeue -h -t all -o %T -j " + id), c.Sh("cat slurm-" + id + ".out")
}

// allocate is a script that fills a buffer of the given size, and then says so.
func allocate(mib int) string {
	return fmt.Sprintf("dd if=/dev/zero of=/dev/null bs=%dM count=1 iflag=fullblock status=none && echo allocated", mib)
}

// nodeCgroup returns the host's path of the cgroup that caps the node.
func nodeCgroup(t *testing.T, c *rig.Cluster) string {
	t.Helper()
	agents := c.Agents()[node]
	equal(t, "the number of instances", len(agents), 1)
	line, err := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", agents[0]))
	c.Check(err)
	return filepath.Join("/sys/fs/cgroup", filepath.Dir(strings.TrimPrefix(string(line), "0::")))
}

func equal[V comparable](t *testing.T, what string, got, want V) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}
