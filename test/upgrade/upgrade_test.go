// Package upgrade has the binary under test take over from the last release.
package upgrade

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/secretsmanager"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/test/rig"
)

// released is the commit that users run. The Makefile's RELEASED names it too.
const released = "06faee1"

const template = "testdata/cluster.yaml"

var release rig.Release

func TestMain(m *testing.M) {
	var err error
	if release, err = rig.PrepareRelease(released); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	rig.Prepare()
	os.Exit(m.Run())
}

func TestUpgradeFromTheRelease(t *testing.T) {
	m := rig.New(t, "")
	m.Release = release
	m.Up("--egress", "none", "--listen", "127.0.0.1:0")
	c := &rig.Cluster{Muster: m, Name: "old"}
	made := fill(t, c)
	backup := filepath.Join(t.TempDir(), "muster.zip")
	m.Run("backup", backup)
	c.Sh("sudo scontrol create partitionname=own nodes=compute-1")
	oldServer, oldAgents := m.ServerPID(), m.Agents()

	t.Log("the binary under test takes over")
	m.Release = rig.Release{}
	m.Up()
	if m.ServerPID() == oldServer {
		t.Fatal("the release's server still runs")
	}
	made.checkWhole(t, c)
	equal(t, "/home", c.Sh("cat note"), "at home")
	equal(t, "the running job", c.Sh(rig.JobOutcome(made.running)), "RUNNING 0")
	// The controller is replaced, for the sake of what today's agent does; the rest run on.
	rig.Until(t, "a new controller", func() string {
		if now := m.Agents()["controller"]; len(now) != 1 || now[0] == oldAgents["controller"][0] {
			return fmt.Sprint(now)
		}
		return ""
	})
	for _, name := range []string{"login", "compute-1"} {
		equal(t, "the first process of "+name, fmt.Sprint(m.Agents()[name]), fmt.Sprint(oldAgents[name]))
	}
	c.UntilSh("sinfo -h -p own -o %N", "compute-1")
	equal(t, "a new job's node", c.Sh("srun hostname"), "compute-2")
	c.Release(made.running)
	c.UntilSh(accounted(made.running), "COMPLETED")
	made.releaseHeld(c)
	m.Run("deploy", template, "--stack", "old")
	equal(t, "how many nodes were ever launched", len(c.Nodes("--all")), 2)

	t.Log("a purge knows all that either binary wrote")
	m.Run("down", "--purge")
	if left, err := os.ReadDir(m.Home); !os.IsNotExist(err) {
		t.Fatalf("the state folder still has %v (%v)", left, err)
	}

	t.Log("the release's backup restores")
	c.Muster = rig.New(t, "")
	c.Run("restore", backup)
	c.Up("--listen", "127.0.0.1:0")
	made.checkWhole(t, c)
	c.UntilSh(rig.JobOutcome(made.running), "RUNNING 1")
	made.releaseHeld(c)
}

// contents is what the release was given to keep.
type contents struct {
	finished, held, running string // job ids
	stack                   client.StackDetail
	operatorKey             string
}

func objects(c *rig.Cluster) *s3.Client {
	return s3.NewFromConfig(c.Config(), func(o *s3.Options) { o.UsePathStyle = true })
}

var objectContents = map[string]string{"empty": "", "inputs/large": strings.Repeat("0123456789", 200_000)}

func fill(t *testing.T, c *rig.Cluster) (made contents) {
	c.Run("deploy", template, "--stack", "old")
	c.JSON(&made.stack, "stacks", "old")
	for key, content := range objectContents {
		_, err := objects(c).PutObject(t.Context(), &s3.PutObjectInput{Bucket: new("kept"), Key: &key, Body: strings.NewReader(content)})
		c.Check(err)
	}
	_, err := secretsmanager.NewFromConfig(c.Config()).CreateSecret(t.Context(), &secretsmanager.CreateSecretInput{Name: new("licence"), SecretString: new("s3cret")})
	c.Check(err)
	c.Run("keys", "add", "pipeline")
	made.operatorKey = c.AWSEnv["AWS_SECRET_ACCESS_KEY"]

	c.Sh("echo at home >note; sudo sacctmgr -i add qos brief MaxWall=10")
	made.finished = c.Sh("sbatch --parsable --job-name finished --wrap 'srun true'")
	c.UntilSh(accounted(made.finished), "COMPLETED")
	made.held = c.Sh("sbatch --parsable --hold --output held-output --wrap 'echo ran'")
	made.running = c.Hold("--exclusive --nodelist compute-1")
	return made
}

// checkWhole checks what both a take-over and a restore must keep.
func (made contents) checkWhole(t *testing.T, c *rig.Cluster) {
	t.Helper()
	equal(t, "the operator's key", c.AWSEnv["AWS_SECRET_ACCESS_KEY"], made.operatorKey)
	contains(t, c.Run("keys", "list"), "pipeline")

	var stack client.StackDetail
	c.JSON(&stack, "stacks", "old")
	equal(t, "the stack", describe(stack), describe(made.stack))
	for _, name := range []string{"old", "compute", "batch"} {
		c.Await(name, "ACTIVE")
	}

	for key, want := range objectContents {
		object, err := objects(c).GetObject(t.Context(), &s3.GetObjectInput{Bucket: new("kept"), Key: &key})
		c.Check(err)
		content, err := io.ReadAll(object.Body)
		c.Check(err)
		c.Check(object.Body.Close())
		equal(t, "whether the object "+key+" is the same", string(content) == want, true)
	}
	secret, err := secretsmanager.NewFromConfig(c.Config()).GetSecretValue(t.Context(), &secretsmanager.GetSecretValueInput{SecretId: new("licence")})
	c.Check(err)
	equal(t, "the secret", *secret.SecretString, "s3cret")

	c.UntilSh(accounted(made.finished), "COMPLETED")
	equal(t, "the QOS", c.Sh("sacctmgr -nP show qos brief format=maxwall"), "00:10:00")
	c.UntilSh("sacctmgr -nP show user slurm format=adminlevel", "Administrator")
	equal(t, "the held job", c.Sh("squeue -h -j "+made.held+" -o '%T %r'"), "PENDING JobHeldUser")
	contains(t, c.Run("cost", "old", "--by", "job"), "finished")
}

func (made contents) releaseHeld(c *rig.Cluster) {
	c.Sh("scontrol release " + made.held)
	c.UntilSh(accounted(made.held)+"; cat held-output", "COMPLETED\nran")
}

func describe(stack client.StackDetail) string {
	text := fmt.Sprintln(stack.ID, stack.Status)
	for _, resource := range stack.Resources {
		text += fmt.Sprintln(resource.Name, resource.ID, resource.Status)
	}
	return text
}

// accounted is a script that prints a job's state in the accounting database.
func accounted(id string) string { return "sacct -nX -j " + id + " -o state | xargs" }

func equal[V comparable](t *testing.T, what string, got, want V) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func contains(t *testing.T, text, part string) {
	t.Helper()
	if !strings.Contains(text, part) {
		t.Fatalf("want %q in:\n%s", part, text)
	}
}
