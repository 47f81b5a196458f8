package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/pcs"
	"github.com/aws/aws-sdk-go-v2/service/pcs/types"

	"github.com/muster-hpc/muster/test/rig"
)

const smallNodeForTwo = `instanceTypes: [{name: small, vcpus: 2, memoryMiB: 512}]
users: [{name: ada, uid: 2001}, {name: bob, uid: 2002}]
`

// besideBob runs a job of ada's while one of bob's holds 200 MiB on the same node, and returns hers, with its state and output.
// Bob's must end as if she had not been there, on the same instance. Meanwhile is called once hers has ended.
func besideBob(t *testing.T, c *rig.Cluster, bobsFlags, flags, script string, meanwhile func(id string)) (state, output string) {
	t.Helper()
	before := fmt.Sprint(c.Agents()["compute-1"])
	bob := submit(c, "bob", "-o /dev/null "+bobsFlags, `exec python3 -S -c '
import signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
held = b"x" * (200 << 20)
open("/dev/shm/bob", "w").close()
signal.sigwait([signal.SIGUSR1])'`)
	rig.UntilEqual(t, "bob's file", "/dev/shm/bob", func() string { return c.RootSh("compute-1", "ls /dev/shm/bob || true") })

	// Her output goes where neither a full disk nor her job's end can take it.
	c.RootSh("compute-1", "install -m 666 /dev/null /run/output")
	ada := submit(c, "ada", "-o /run/output "+flags, script)
	state, output = outcome(c, ada), c.RootSh("compute-1", "cat /run/output")
	meanwhile(ada)
	equal(t, "what is left of hers in memory, and of her processes",
		c.RootSh("compute-1", `ls /dev/shm; ipcs -m | grep ada || true; pgrep -u ada -r R,S,T || true`), "bob")
	equal(t, "a new job", outcome(c, submit(c, "bob", "-o /dev/null "+flags, "true")), "COMPLETED 0")

	c.RootSh("compute-1", "pkill -USR1 -u bob python3")
	equal(t, "bob's job", outcome(c, bob), "COMPLETED 0")
	equal(t, "the node's first process", fmt.Sprint(c.Agents()["compute-1"]), before)
	return state, output
}

func untilWhySays(t *testing.T, c *rig.Cluster, id string, parts ...string) {
	t.Helper()
	rig.Until(t, fmt.Sprintf("`why` to say %q", parts), func() string {
		why := strings.Join(strings.Fields(c.Run("why", c.Name, id)), " ")
		for _, part := range parts {
			if !strings.Contains(why, part) {
				return why
			}
		}
		return ""
	})
}

// The offender's process is smaller than its neighbour's when the node's memory runs out, for the kernel would go by size.
const useMemory = `for _ in 1 2 3 4 5; do
	python3 -S -c 'import time; held = b"x" * (120 << 20); time.sleep(600)' &
done
wait -n`

// These leave the node of 512 MiB, with bob's job, less than its margin. They take their time, as the agent must get a turn on a busy host.
const (
	fillSharedMemory = `for _ in $(seq 25); do head -c 10M /dev/zero >>/dev/shm/big; sleep 0.1; done`
	forkSleepers     = `for _ in $(seq 100); do for _ in $(seq 40); do sleep 600 & done; sleep 0.05; done; wait`
)

func TestMemoryIsTakenFromTheJobThatOverdraws(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, smallNodeForTwo).CreateCluster("memory")
	c.CreateQueue("batch", rig.Settings("Default=YES"), c.CreateGroup("compute", 1, 1, rig.OfType("small")))
	c.UntilRunning("compute-1")

	state, output := besideBob(t, c, "", "", "head -c 900M /dev/zero >/dev/shm/x", func(id string) {
		untilWhySays(t, c, id, "has ended as FAILED", "On compute-1, /dev/shm, of 256 MiB, was full")
	})
	equal(t, "the job that fills /dev/shm", state, "FAILED 0")
	contains(t, output, "No space left on device")

	overdraws := func() {
		t.Helper()
		state, _ := besideBob(t, c, "--mem=300M", "--mem=50M", useMemory, func(id string) {
			untilWhySays(t, c, id, "has ended as OUT_OF_MEMORY", "--mem")
		})
		equal(t, "the job past its --mem", state, "OUT_OF_MEMORY 0")
	}
	overdraws()

	// None of her processes is past her share alone, and bob's is near his.
	state, _ = besideBob(t, c, "--mem=220M", "--mem=150M", `for _ in $(seq 12); do
	python3 -S -c 'import time; held = b"x" * (25 << 20); time.sleep(600)' &
	sleep 0.5; [ $(jobs -r | wc -l) = $((++started)) ] || exit 1
done; wait -n`, func(string) {})
	equal(t, "the job of many small processes", state, "OUT_OF_MEMORY 0")

	// The kernel would not see these, and so kill bob's job.
	for _, script := range []string{fillSharedMemory + "; sleep 600", forkSleepers} {
		state, _ = besideBob(t, c, "--mem=300M", "--mem=50M", script, func(id string) {
			untilWhySays(t, c, id, "killed as memory ran short", "its share is 50 MiB")
		})
		equal(t, script, state, "OUT_OF_MEMORY 0")
	}

	configureSlurm(t, c, "ACTIVE", types.UpdateClusterSlurmConfigurationRequest{SlurmCustomSettings: rig.Settings("SelectTypeParameters=CR_CPU_Memory")})
	c.UntilSh("srun -Q --mem=10M scontrol show config | grep -c 'CR_CPU_MEMORY'", "1")
	overdraws()

	// Slurm's limits do not hold for a login by SSH.
	state, output = besideBob(t, c, "--mem=300M", "--mem=50M", "ssh compute-1 '"+fillSharedMemory+"; sleep 600'; ls /dev/shm", func(string) {})
	equal(t, "the job whose user's session was ended", state, "COMPLETED 0")
	lacks(t, output, "big")
}

func withRootVolume(t *testing.T, m *rig.Muster, gib int32) func(*pcs.CreateComputeNodeGroupInput) {
	out, err := ec2.NewFromConfig(m.Config()).CreateLaunchTemplate(t.Context(), &ec2.CreateLaunchTemplateInput{
		LaunchTemplateName: new("root-volume"),
		LaunchTemplateData: &ec2types.RequestLaunchTemplateData{
			BlockDeviceMappings: []ec2types.LaunchTemplateBlockDeviceMappingRequest{
				{DeviceName: new("/dev/xvda"), Ebs: &ec2types.LaunchTemplateEbsBlockDeviceRequest{VolumeSize: &gib}},
			},
		},
	})
	m.Check(err)
	return func(in *pcs.CreateComputeNodeGroupInput) {
		in.CustomLaunchTemplate.Id = out.LaunchTemplate.LaunchTemplateId
	}
}

func TestAJobCannotTakeTheDisksOrProcessesOfOthers(t *testing.T) {
	t.Parallel()
	m := rig.New(t, "")
	leave := smallDisk(t, m, m.Home)
	t.Cleanup(func() { m.Run("down", "--purge") })
	leave(3 << 30)
	m.Check(os.WriteFile(filepath.Join(m.Home, "muster.yaml"), []byte(strings.Replace(smallNodeForTwo, "512", "4096", 1)), 0o600))
	m.Up("--egress", "none", "--listen", "127.0.0.1:0")
	c := m.CreateCluster("disks", withAccounting)
	c.CreateQueue("batch", rig.Settings("Default=YES"), c.CreateGroup("compute", 1, 1, rig.OfType("small"), withRootVolume(t, m, 1)))
	c.UntilRunning("compute-1")

	_, output := besideBob(t, c, "", "", "fallocate -l 900M /tmp/most; dd if=/dev/zero of=/tmp/big bs=1M", func(id string) {
		untilWhySays(t, c, id, "On compute-1, /tmp, of", "was full", "The disk at / of compute-1 is full", "ada has 9")
		contains(t, m.Run("storage", "list"), "compute-1 of disks has 9")
		metrics := getRoute(t, m, "/metrics")
		contains(t, metrics, `muster_node_disk_used_bytes{cluster="disks"`, `code="NodeDiskFull"`)
	})
	contains(t, output, "No space left on device")
	c.RootSh("compute-1", "rm /tmp/most /tmp/big") // /tmp outlasts a job

	// What she leaves includes a process that has left her session, and both kinds of shared memory.
	_, output = besideBob(t, c, "", "", `setsid -f sleep 600; ipcmk -M 1M; mkdir -p /dev/shm/a/b; touch /dev/shm/a/b/c
python3 -S -c '
import _thread
_thread.stack_size(1 << 16)
never = _thread.allocate_lock()
never.acquire()
for started in range(20000):
    try: _thread.start_new_thread(never.acquire, ())
    except RuntimeError: raise SystemExit(f"{started // 100} hundred threads")'`, func(id string) {
		untilWhySays(t, c, id, "it reached its limit of 4096 processes and threads")
	})
	contains(t, output, "40 hundred threads")

	leave(150 << 20)
	_, output = besideBob(t, c, "", "", "dd if=/dev/zero of=big bs=1M", func(id string) {
		untilWhySays(t, c, id, "is full", "/home of the cluster disks", "ada has")
		contains(t, m.Run("storage", "list"), "ada has")
		metrics := getRoute(t, m, "/metrics")
		contains(t, metrics, `muster_disk_held_bytes{holder="ada"`)
		// The node's disk has room by its size, which the host could not give.
		fails(t, m.Try("", "exec", c.Name, "--", "srun", "sh", "-c", "while head -c 1M /dev/zero >/tmp/x; do sleep 0.1; done; false"), "No space left on device")
		// The store and accounting take writes.
		for i := range 50 {
			_, err := c.PCS().TagResource(t.Context(), &pcs.TagResourceInput{ResourceArn: describedCluster(t, c).Arn, Tags: map[string]string{"n": fmt.Sprint(i)}})
			m.Check(err)
		}
		c.UntilSh("sacct -nXa -o state -j "+id+" | xargs", "FAILED")
	})
	contains(t, output, "No space left on device")
	c.RootSh("login", "rm /home/ada/big")
	untilProblems(t, m)
	c.UntilSh("srun -Q sh -c 'head -c 1M /dev/zero >/tmp/x && echo written' 2>&1", "written")
}
