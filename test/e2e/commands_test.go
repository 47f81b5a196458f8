package e2e

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/pcs"
	"github.com/creack/pty"

	"github.com/muster-hpc/muster/internal/api/apitest"
	"github.com/muster-hpc/muster/internal/server/statedir"
	"github.com/muster-hpc/muster/test/rig"
)

func TestDemoEndsWithAFourNodeJob(t *testing.T) {
	t.Parallel()
	m := rig.New(t, "")
	for range 2 { // the second finds the cluster there
		out := m.Run("demo", "--egress", "none")
		if !strings.HasSuffix(out, "Hello from rank 7 of 8 on compute-4\nThe ranks add up to 28") {
			t.Fatalf("the demo printed:\n%s", out)
		}
	}
	contains(t, m.Run("status"), "Cluster demo", "c7a.large", "in place of the requested 25.11")
	fails(t, m.Try("", "serve"), "another Muster server is using")
	fails(t, m.Try("", "up", "--egress", "nat"), "running already")
}

func TestExec(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "").Elastic("run", 0, 1)

	equal(t, "who and where", c.Sh("id -un; pwd"), "ec2-user\n/home/ec2-user")
	equal(t, "streams and status", c.Try("in", "exec", "run", "--", "sh", "-c", "cat; echo err >/dev/stderr; exit 7"), rig.Result{Stdout: "in", Stderr: "err", Code: 7})
	equal(t, "arguments", c.Run("exec", "run", "--", "printf", "[%s]", "a b", "$(id)", `"`, ""), `[a b][$(id)]["][]`)
	big := strings.Repeat("0123456789", 500_000)
	equal(t, "a large input comes back whole", c.Try(big, "exec", "run", "--", "cat").Stdout == big, true)
	equal(t, "input that is not read", c.Try(big, "exec", "run", "--", "true").Code, 0)
	equal(t, "a process left in the background", c.Sh("sleep 600 & echo done"), "done")
	equal(t, "a missing program", c.Try("", "exec", "run", "--", "nonesuch").Code, 127)
	contains(t, c.Sh("getent hosts compute-1"), "compute-1") // though it is not up

	fails(t, c.Try("", "exec", "rum", "--", "true"), "did you mean run?")
	fails(t, c.Try("", "exec", "run", "--node", "compute-1", "--", "true"), `no node "compute-1" that is up`)
	fails(t, c.Try("", "exec", "run", "--user", "mallory", "--", "true"), `no user "mallory"`)
	fails(t, c.Try("", "exec", "run", "srun", "-N2"), "put -- before the command")

	// A user who goes away takes the job along.
	cmd := c.Command(t.Context(), rig.Binary(), "exec", "run", "--", "srun", "--input=none", "sh", "-c", "echo started; sleep 600")
	cmd.Stdin = strings.NewReader(big) // which it never reads
	out, err := cmd.StdoutPipe()
	c.Check(err)
	c.Check(cmd.Start())
	line, _ := bufio.NewReader(out).ReadString('\n')
	equal(t, "output while it runs", line, "started\n")
	c.Check(cmd.Process.Signal(syscall.SIGKILL))
	_ = cmd.Wait()
	c.UntilSh("squeue -h", "")
}

func TestShellHasATerminal(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "").CreateCluster("tty")
	cmd := c.Command(t.Context(), rig.Binary(), "shell", "tty")
	terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 31, Cols: 97})
	c.Check(err)
	defer terminal.Close()
	_, err = io.WriteString(terminal, "stty size; tty; exit 5\n")
	c.Check(err)
	screen, _ := io.ReadAll(terminal) // it ends with an error, when the shell does
	_ = cmd.Wait()
	contains(t, string(screen), "ec2-user@login", "31 97", "/dev/pts/")
	equal(t, "exit status", cmd.ProcessState.ExitCode(), 5)
}

func TestAdoptMakesUnknownIDsUsable(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "").CreateCluster("adopt")
	const subnet, ami = "subnet-0aaaaaaaaaaaaaaaa", "ami-0bbbbbbbbbbbbbbbb"
	foreign := func(in *pcs.CreateComputeNodeGroupInput) { in.SubnetIds, in.AmiId = []string{subnet}, new(ami) }

	fails(t, c.Try("", "adopt", subnet, "vol-0123456789abcdef0"), "vol-0123456789abcdef0")
	in := c.GroupInput("compute", 1, 1)
	foreign(in)
	_, err := c.PCS().CreateComputeNodeGroup(t.Context(), in)
	if err == nil {
		t.Fatal("unknown ids were accepted")
	}
	contains(t, err.Error(), "muster adopt "+subnet, "muster adopt "+ami)

	c.Run("adopt", subnet, ami)
	c.CreateGroup("compute", 1, 1, foreign)
	c.UntilRunning("compute-1")
}

func TestNodesRunADerivedImage(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "").CreateCluster("custom")
	name := "test-" + strings.TrimPrefix(c.Resource("custom").ID, "pcs_")
	script := c.Home + "/install.sh"
	shell(t, "echo 'echo baked > /etc/marker' > "+script)
	ami := c.Run("image", "build", "--name", name, "--script", script)
	t.Cleanup(func() {
		c.Run("down", "--purge")
		c.Run("image", "rm", name)
	})
	c.CreateQueue("batch", nil, c.CreateGroup("compute", 0, 1, func(in *pcs.CreateComputeNodeGroupInput) { in.AmiId = &ami }))
	equal(t, "the image's file", c.Sh("srun -p batch cat /etc/marker"), "baked")
	fails(t, c.Try("", "image", "rm", name), "in use")
}

func TestUpAppliesAChangedConfiguration(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "").Elastic("reload", 0, 1)
	job, first := c.Hold(""), c.ServerPID()
	c.Up()
	equal(t, "the server, with nothing changed", c.ServerPID(), first)

	shell(t, "echo 'instanceTypes: [{name: lab.node, vcpus: 3, memoryMiB: 900}]' > "+c.Home+"/muster.yaml")
	c.Up()
	c.CreateGroup("own", 0, 1, func(in *pcs.CreateComputeNodeGroupInput) { in.InstanceConfigs[0].InstanceType = new("lab.node") })
	contains(t, c.Run("status"), "egress none")
	c.Release(job)
}

func TestFullLogIsSetAsideWhileTheServerRuns(t *testing.T) {
	t.Parallel()
	m := rig.Start(t, "")
	const full = 16 << 20
	path := statedir.Dir(m.Home).LogPath()
	if err := os.Truncate(path, full); err != nil {
		t.Fatal(err)
	}
	m.CreateCluster("logged")

	equal(t, "the size of the older log", apitest.Call(os.Stat(path+".1")).OK(t).Size(), full)
	contains(t, string(apitest.Call(os.ReadFile(path)).OK(t)), "logged")
	equal(t, "where a panic would go", apitest.Call(os.Readlink(fmt.Sprintf("/proc/%d/fd/2", m.ServerPID()))).OK(t), path)
}
