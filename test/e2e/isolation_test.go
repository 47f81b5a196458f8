package e2e

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/pcs"

	"github.com/muster-hpc/muster/test/rig"
)

// reaches reports whether a job can open a connection. Every address is in a
// namespace that this test run made.
func reaches(c *rig.Cluster, host string, port any) bool {
	return c.Try("", "exec", c.Name, "--", "srun", "timeout", "10", "bash", "-c", fmt.Sprintf(": </dev/tcp/%s/%v", host, port)).Code == 0
}

func controllerAddress(t *testing.T, c *rig.Cluster) string {
	t.Helper()
	out, err := c.PCS().GetCluster(t.Context(), &pcs.GetClusterInput{ClusterIdentifier: &c.Name})
	c.Check(err)
	return *out.Cluster.Endpoints[0].PrivateIpAddress
}

func TestTwoClustersAreKeptApart(t *testing.T) {
	t.Parallel()
	m := rig.Start(t, "")
	red, blue := m.Elastic("red", 0, 1), m.Elastic("blue", 0, 1)
	redJob, blueJob := red.Hold("-J red"), blue.Hold("-J blue")
	equal(t, "red's jobs", red.Sh("squeue -h -o %j"), "red")
	job := func(script string) rig.Result { return m.Try("", "exec", "red", "--", "srun", "bash", "-c", script) }

	fails(t, job("cat /etc/slurm/slurm.key"), "Permission denied")
	fails(t, job("cat /opt/muster/boot.json"), "Permission denied")
	fails(t, job("cat /proc/1/environ"), "Permission denied")
	fails(t, job("sudo -n cat /etc/slurm/slurm.key"), "password is required")
	equal(t, "sudo in an operator's session", red.Sh("sudo -n id -u"), "0")

	hostFile := filepath.Join(t.TempDir(), "only-on-the-host")
	m.Check(os.WriteFile(hostFile, nil, 0o644))
	blue.Sh("touch only-in-blue")
	search := `find / \( -path /proc -o -path /sys -o -path /usr \) -prune -o \( -name 'only-*' -o -name state.db \) -print`
	equal(t, "what blue finds", blue.RootSh("compute-1", search), "/home/ec2-user/only-in-blue")
	equal(t, "what even root finds on red's node", red.RootSh("compute-1", search), "")
	if strings.Fields(red.RootSh("compute-1", "cat /proc/self/uid_map"))[1] == "0" {
		t.Fatal("a node's root is the host's")
	}
	if key := "sha256sum /etc/slurm/slurm.key"; red.RootSh("compute-1", key) == blue.RootSh("compute-1", key) {
		t.Fatal("the clusters have one key")
	}

	equal(t, "red reaches its controller", reaches(red, controllerAddress(t, red), 6817), true)
	equal(t, "red reaches blue's", reaches(red, controllerAddress(t, blue), 6817), false)
	red.Release(redJob)
	blue.Release(blueJob)
}

func shell(t *testing.T, script string) string {
	t.Helper()
	out, err := exec.Command("sh", "-ec", script).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return strings.TrimSpace(string(out))
}

// The "host" is this test run's own namespace, and the "outside" another that it makes.
// It is not parallel, as it compares the host's links and rules before and after.
func TestNATAndPurge(t *testing.T) {
	outside := exec.CommandContext(t.Context(), "unshare", "--net", "sh", "-c", "echo; exec sleep infinity")
	ready, err := outside.StdoutPipe()
	if err != nil || outside.Start() != nil {
		t.Fatal("cannot make the outside's namespace")
	}
	t.Cleanup(func() { _ = outside.Wait() })
	_, _ = ready.Read(make([]byte, 1))
	inOutside := fmt.Sprintf("nsenter -t %d -n ", outside.Process.Pid)
	shell(t, fmt.Sprintf("ip link add uplink type veth peer name wan netns %d; ip addr add 198.51.100.1/24 dev uplink; ip link set uplink up;", outside.Process.Pid)+
		inOutside+"ip addr add 198.51.100.2/24 dev wan;"+inOutside+"ip link set wan up")
	// The outside has no route to the nodes, so a reply proves that the host spoke for one.
	// It listens on no port either: a refusal is that reply.
	refusedOutside := func(c *rig.Cluster) bool {
		return strings.Contains(c.Try("", "exec", c.Name, "--", "srun", "timeout", "10", "bash", "-c", ": </dev/tcp/198.51.100.2/80").Stderr, "refused") &&
			shell(t, inOutside+"awk '/^Tcp: [0-9]/ {print $15}' /proc/net/snmp") != "0"
	}
	hostService, err := net.Listen("tcp", ":0")
	if err != nil {
		t.Fatal(err)
	}
	defer hostService.Close()

	const hostState = "ip -o link | cut -d: -f2; ip route show table all | grep -v -e fe80 -e ff00; nft list ruleset; cat /proc/self/mountinfo"
	before := shell(t, hostState)
	c := rig.Start(t, "").Elastic("open", 0, 1)
	job := c.Hold("")
	equal(t, "the outside answers under none", refusedOutside(c), false)

	c.Kill()
	c.Up("--egress", "nat")
	equal(t, "the outside answers under nat", refusedOutside(c), true)
	equal(t, "a job reaches the host's services", reaches(c, "198.51.100.1", hostService.Addr().(*net.TCPAddr).Port), false)
	contains(t, shell(t, "nft list ruleset"), "ip daddr 169.254.0.0/16 goto refuse")
	equal(t, "the job", c.Sh(rig.JobOutcome(job)), "RUNNING 0")

	processes := c.Processes()
	_, cgroup, _ := strings.Cut(shell(t, fmt.Sprintf("grep -m1 -o '/muster-[^/]*' /proc/%d/cgroup", c.Agents()["compute-1"][0])), "/")
	findCgroups := "find /sys/fs/cgroup -maxdepth 2 -name " + cgroup
	if shell(t, findCgroups) == "" || shell(t, hostState) == before {
		t.Fatal("the checks for what is left cannot see what is there")
	}
	c.Kill() // `down` must cope without a server
	c.Run("down", "--purge")

	equal(t, "the host's links, routes, rules and mounts", shell(t, hostState), before)
	equal(t, "cgroups", shell(t, findCgroups), "")
	for _, p := range processes {
		if args, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", p.PID)); len(args) > 0 {
			t.Errorf("process %d is left: %q", p.PID, p.Args)
		}
	}
	if _, err := os.Stat(c.Home); !os.IsNotExist(err) {
		t.Fatalf("the state folder is left: %v", err)
	}
}
