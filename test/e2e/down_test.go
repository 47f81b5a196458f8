package e2e

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/pcs"
	"github.com/creack/pty"

	"github.com/muster-hpc/muster/internal/server/statedir"
	"github.com/muster-hpc/muster/test/rig"
)

// trapper is a job's script or step. It notes its start and any SIGTERM under its first
// argument, exits with its second at that signal, and otherwise runs until it is released.
const trapper = `#!/bin/bash
name=$1$SLURM_ARRAY_TASK_ID
trap "touch warned/$name; exit $2" TERM
[ -z "$3" ] || srun $4 ./trapper $3 0 &
touch started/$name
until [ -e release ]; do sleep 0.2; done
wait`

func installTrapper(c *rig.Cluster) {
	c.Sh("mkdir started warned; cat >trapper <<'END'\n" + trapper + "\nEND\nchmod +x trapper")
}

func withSlurmSettings(pairs ...string) func(*pcs.CreateClusterInput) {
	return func(in *pcs.CreateClusterInput) { in.SlurmConfiguration.SlurmCustomSettings = rig.Settings(pairs...) }
}

// jobsListed returns the names of the jobs that `up` or `down` lists under the heading which has some words.
func jobsListed(output, words string) string {
	var names []string
	_, section, _ := strings.Cut(output, words)
	for _, line := range strings.Split(section, "\n")[1:] {
		_, rest, isJob := strings.Cut(line, " (")
		if !isJob || !strings.HasPrefix(line, "  ") {
			break
		}
		name, _, _ := strings.Cut(rest, ")")
		names = append(names, name)
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

const jobsByName = `squeue -h -r -t all -S j,i -O name,state,restartcnt | awk '{ print $1, $2, $3 }' | paste -sd,`

func TestDownWarnsEverySortOfJob(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "").CreateCluster("warn", withSlurmSettings("KillWait=5", "SchedulerParameters=bf_interval=1"))
	nodes := c.CreateGroup("compute", 0, 5)
	c.CreateQueue("batch", rig.Settings("Default=YES"), nodes)
	c.CreateQueue("closed", nil, nodes)
	slowBoot := rig.Stages([]rig.Action{c.Script("slow", "until [ -e /home/ec2-user/release ]; do sleep 0.2; done", "")}, nil)
	c.CreateQueue("slow", nil, c.CreateGroup("slow", 0, 1, slowBoot))
	installTrapper(c)
	c.Sh(`sudo scontrol update partitionname=closed state=down
		sbatch -J steps ./trapper steps 0 step
		sbatch -J array --array=0-2%2 ./trapper array 1
		sbatch -J het -n1 : -J het -n1 ./trapper het 0 hetstep --het-group=1
		sbatch -J once --no-requeue ./trapper once 0
		sbatch -J paused ./trapper paused 0
		sbatch -J deaf --wrap 'trap "" TERM; touch started/deaf; until [ -e release ]; do sleep 0.2; done'
		sbatch -J booting --no-requeue -p slow ./trapper booting 0
		setsid srun -J live ./trapper live 0 >/dev/null 2>&1 </dev/null &`)
	const running = "array0 array1 deaf het hetstep live once paused step steps"
	c.UntilSh("ls started | xargs; squeue -h -n booting -o %T", running+"\nCONFIGURING")
	// The last would start as soon as the others had left, and be lost.
	c.Sh(`sudo scontrol suspend $(squeue -h -n paused -o %i)
		sbatch -J after --dependency=afterok:$(squeue -h -n once -o %i) --wrap true
		sbatch -J next --no-requeue --exclusive ./trapper next 0`)

	c.Kill() // as after `systemctl stop muster`
	down := c.Run("down")
	equal(t, "processes", len(c.Processes()), 0)
	up := c.Run("up")
	equal(t, "the queues", c.Sh("sinfo -h -o '%R %a' | sort | xargs"), "batch up closed down slow up")
	for _, output := range []string{down, up} {
		equal(t, "the lost in\n"+output, jobsListed(output, "did not survive"), "live once")
		equal(t, "the held", jobsListed(output, "are held"), "paused")
		equal(t, "the rest", jobsListed(output, "start again"), "array array deaf het steps")
	}
	equal(t, "whether a second `up` lists them", strings.Contains(c.Run("up"), "job"), false)

	c.UntilSh("ls warned | xargs; touch release", strings.Replace(running, "deaf ", "", 1))
	c.UntilSh(jobsByName, "after PENDING 0,array COMPLETED 1,array COMPLETED 1,array COMPLETED 0,booting COMPLETED 1,deaf COMPLETED 1,"+
		"het COMPLETED 1,het COMPLETED 1,live CANCELLED 0,next COMPLETED 0,once CANCELLED 0,paused PENDING 1,steps COMPLETED 1")
	c.Sh("scontrol release $(squeue -h -n paused -o %i)")
	c.UntilSh("squeue -h -t all -n paused -o %T", "COMPLETED")
}

func TestUpNamesTheJobsOfARestoredBackup(t *testing.T) {
	t.Parallel()
	m := rig.Start(t, "")
	c := m.Elastic("lab", 0, 1)
	installTrapper(c)
	c.Sh("sbatch -J earlier --no-requeue ./trapper earlier 0")
	c.UntilSh("ls started", "earlier")
	backup := filepath.Join(t.TempDir(), "lab.zip")
	m.Run("backup", backup)
	c.Sh("scancel -n earlier; sbatch -J later ./trapper later 0")
	c.UntilSh("ls started | xargs", "earlier later")

	m.Run("down")
	m.Run("restore", "--replace", backup)
	up := m.Run("up")
	equal(t, "the lost in\n"+up, jobsListed(up, "did not survive"), "earlier")
	equal(t, "those that start again", jobsListed(up, "start again"), "")
}

func TestAnAbandonedDownAndThenACrashOfTheHost(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "").Elastic("crash", 0, 1, withSlurmSettings("KillWait=5"))
	c.Sh(`sbatch -J deaf --wrap 'trap "" TERM; touch started; sleep 1000'`)
	c.UntilSh("ls started", "started")
	down := c.Command(t.Context(), rig.Binary(), "down")
	c.Check(down.Start())
	c.UntilSh(jobsByName, "deaf COMPLETING 1")
	c.Check(down.Process.Signal(os.Interrupt))
	equal(t, "whether `down` failed", down.Wait() != nil, true)
	once := c.Hold("-J once --no-requeue")
	c.UntilSh(jobsByName, "deaf RUNNING 1,once RUNNING 0")
	c.Run("up")

	c.Sh("sudo scontrol reconfigure; scontrol ping") // saves Slurm's state now
	crashHost(c.Muster)
	up := c.Run("up")
	equal(t, "the lost in\n"+up, jobsListed(up, "did not survive"), "once")
	equal(t, "the rest", jobsListed(up, "start again"), "deaf")
	c.UntilSh(rig.JobOutcome(once), "NODE_FAIL 0")
}

// crashHost kills the server and, through their supervisor, every instance.
func crashHost(m *rig.Muster) {
	m.Kill()
	m.Check(syscall.Kill(m.Processes()[0].PID, syscall.SIGKILL))
}

// atTerminal runs muster on a pseudo-terminal at which an answer is typed, and returns what the screen then shows.
func atTerminal(t *testing.T, m *rig.Muster, answer string, args ...string) rig.Result {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	defer cancel()
	cmd := m.Command(ctx, rig.Binary(), args...)
	terminal, err := pty.Start(cmd)
	m.Check(err)
	defer func() { _ = terminal.Close() }()
	_, err = io.WriteString(terminal, answer)
	m.Check(err)
	screen, _ := io.ReadAll(terminal) // it ends with an error, when the command does
	_ = cmd.Wait()                    // the result has its status
	return rig.Result{Stdout: string(screen), Code: cmd.ProcessState.ExitCode()}
}

func TestATerminalIsAskedBeforeJobsEndOrDataGoes(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "").Elastic("ask", 0, 2)
	job := c.Hold("--exclusive -J precious")
	equal(t, "the idle node", c.Sh("srun hostname"), "compute-2")
	backup := filepath.Join(t.TempDir(), "muster.zip")
	c.Run("backup", backup)
	succeeds := func(answer string, args ...string) string {
		t.Helper()
		result := atTerminal(t, c.Muster, answer, args...)
		equal(t, "the status after\n"+result.Stdout, result.Code, 0)
		return result.Stdout
	}

	for _, args := range []string{
		"down", "down --purge", "replace ask compute-1 --now", "cancel ask " + job,
		"inject ask node-failure compute-1", "inject ask spot-interruption compute-1", "inject ask node-failure " + c.Nodes()[0].InstanceID,
	} {
		fails(t, atTerminal(t, c.Muster, "\n", strings.Fields(args)...), "ask: job "+job+" (precious) of ec2-user, on compute-1", "[y/N]", "nothing was")
	}
	equal(t, "whether a node with no job is asked about", strings.Contains(succeeds("", "replace", "ask", "compute-2", "--now"), "[y/N]"), false)
	equal(t, "the job", c.Sh(rig.JobOutcome(job)), "RUNNING 0")

	contains(t, succeeds("y\n", "down"), "[y/N]", "Muster is down")
	fails(t, atTerminal(t, c.Muster, "no\n", "restore", "--replace", backup), "would go back to", "nothing was restored")
	contains(t, succeeds("", "restore", "--replace", "--yes", backup), "Restored")
	fails(t, atTerminal(t, c.Muster, "n\n", "down", "--purge"), "with its /home", "nothing was deleted")
	contains(t, succeeds("", "down", "--purge", "-y"), "its state is deleted")
}

// plant writes a file at each of some paths in a folder, and returns what checks that they are all untouched.
func plant(t *testing.T, m *rig.Muster, paths ...string) (check func()) {
	const content = `{"mine": true}`
	for _, path := range paths {
		m.Check(os.MkdirAll(filepath.Dir(filepath.Join(m.Home, path)), 0o700))
		m.Check(os.WriteFile(filepath.Join(m.Home, path), []byte(content), 0o600))
	}
	return func() {
		t.Helper()
		for _, path := range paths {
			text, err := os.ReadFile(filepath.Join(m.Home, path))
			equal(t, fmt.Sprintf("%s (%v)", path, err), string(text), content)
		}
	}
}

func filesIn(m *rig.Muster) int {
	return len(strings.Fields(m.TryProgram("", "find", m.Home, "!", "-type", "d").Stdout))
}

func TestPurgeDeletesOnlyWhatMusterWrote(t *testing.T) {
	t.Parallel()
	foreign := []string{
		"local/bin/tool", "local/instances/mine/disk", "local/volumes/mine/data", "local/pools/mine/data",
		"objects/main.o", "evidence/case/notes.jsonl", "tls/server.key", "backup-work/notes",
	}
	backup := filepath.Join(t.TempDir(), "muster.zip")

	m := rig.Start(t, "")
	c := m.CreateCluster("real")
	makeKeptObject(t, m, "an object")
	c.Sh("echo data >in-home")
	m.Run("backup", backup)
	check := plant(t, m, foreign...)
	m.Run("down")
	check()
	contains(t, m.Run("down", "--purge"), "its state is deleted", "did not write them", m.Home+"/local/bin\n", m.Home+"/tls/server.key")
	check()
	equal(t, "how many files are left", filesIn(m), len(foreign))

	t.Run("where Muster never ran", func(t *testing.T) {
		m := rig.New(t, "")
		paths := append([]string{"key.json", "server.json", "server.log", "state.db", "local/muster", "backup-work/incoming/parcel"}, foreign...)
		check := plant(t, m, paths...)
		contains(t, m.Run("down", "--purge"), "There is no installation", "did not write what is there")
		m.Run("down")
		fails(t, m.Try("", "restore", "--replace", backup), "Muster did not write")
		check()
		equal(t, "how many files there are", filesIn(m), len(paths))
	})
	t.Run("after a restore, and with a mount", func(t *testing.T) {
		m := rig.New(t, "")
		m.Run("restore", backup)
		m.Check(os.WriteFile(filepath.Join(m.Home, "muster.yaml"), []byte("# by hand\n"), 0o600))
		m.Run("restore", "--replace", backup)
		mounted := filepath.Join(m.Home, "local/volumes/home-pcs_0123456789/projects")
		m.Check(os.MkdirAll(mounted, 0o700))
		smallDisk(t, m, mounted)
		check := plant(t, m, "local/volumes/home-pcs_0123456789/projects/thesis")
		contains(t, m.Run("down", "--purge"), "home-pcs_0123456789", "/muster.yaml")
		check()
		equal(t, "how many files are left", filesIn(m), 2)
	})
}

func TestARestoredCopyKeepsApartFromItsOriginal(t *testing.T) {
	t.Parallel()
	const securePort, sshPort = "tls: {listen: '127.0.0.1:17376', names: [localhost]}\n", "host: {ssh: [{cluster: twin, listen: '127.0.0.1:12222'}]}\n"
	m := rig.New(t, securePort+sshPort)
	m.Up("--egress", "nat", "--listen", "127.0.0.1:0")
	original := m.Elastic("twin", 0, 1)
	job := original.Hold("")
	backup := filepath.Join(t.TempDir(), "muster.zip")
	original.Run("backup", backup)

	twin := &rig.Cluster{Muster: rig.New(t, ""), Name: "twin"}
	twin.Run("restore", backup)
	settings := filepath.Join(twin.Home, "muster.yaml")
	fails(t, twin.Try("", "up"), "tls.listen", "address already in use")
	twin.Check(os.WriteFile(settings, []byte(sshPort), 0o600))
	fails(t, twin.Try("", "up"), "127.0.0.1:12222", "address already in use")
	twin.Check(os.Remove(settings))
	// Commands go on from before the copy's server starts, so that some meet it while it has only the original's address.
	up := twin.Command(t.Context(), rig.Binary(), "up")
	twin.Check(up.Start())
	rig.Until(t, "the copy to take a key", func() string {
		if result := twin.Try("", "keys", "add", "newcomer"); result.Code != 0 {
			return result.Stderr
		}
		return ""
	})
	twin.Check(up.Wait())
	twin.Up()
	equal(t, "whether they share an address", twin.AWSEnv["AWS_ENDPOINT_URL"] == original.AWSEnv["AWS_ENDPOINT_URL"], false)
	equal(t, "whether the original has the key", strings.Contains(original.Run("keys", "list"), "newcomer"), false)
	contains(t, twin.Run("keys", "list"), "newcomer")

	// The copy's Slurm has the same key, and knows the job and its node's address.
	twin.UntilSh(rig.JobOutcome(job), "RUNNING 1")
	twin.RootSh("controller", "! timeout 1 bash -c ': </dev/tcp/"+original.Nodes()[0].Address+"/6818'")
	twin.Sh("scancel " + job)
	twin.Run("down", "--purge")
	original.Release(job)
}

func TestARestoredCopyLeavesItsOriginalsPods(t *testing.T) {
	t.Parallel()
	original, backup := rig.Start(t, ""), filepath.Join(t.TempDir(), "muster.zip")
	// With no kubeconfig at that path, any try at reaching these Pods fails.
	pods := statedir.Kubernetes{Installation: "0123456789ab", Server: "https://127.0.0.1:1", Namespace: "hpc", Kubeconfig: original.Home + "/missing"}
	original.Check(statedir.Dir(original.Home).SetKubernetes(pods))
	original.Run("backup", backup)
	original.Check(os.Remove(statedir.Dir(original.Home).KubernetesPath()))

	twin := rig.New(t, "")
	twin.Run("restore", backup)
	twin.Run("down", "--purge")
	twin.Run("restore", "--take-over", backup)
	twin.Run("restore", "--replace", backup) // they stay its own
	fails(t, twin.Try("", "down", "--purge"), "its Pods may still run in the namespace hpc")
	twin.Check(os.Remove(statedir.Dir(twin.Home).KubernetesPath()))
}
