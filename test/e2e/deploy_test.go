package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/test/rig"
)

// deployFolder returns a new folder with files, given as pairs of a name and a text.
func deployFolder(t *testing.T, files ...string) string {
	t.Helper()
	dir := t.TempDir()
	for i := 0; i < len(files); i += 2 {
		name := filepath.Join(dir, files[i])
		if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(name, []byte(files[i+1]), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestDeployPlansWhatBecomesOfNodesAndJobs(t *testing.T) {
	t.Parallel()
	c := &rig.Cluster{Muster: rig.Start(t, ""), Name: "lab"}
	const example = "../../examples/cloudformation/cluster.yaml"
	text, err := os.ReadFile(example)
	c.Check(err)
	edited := func(old, with string) string {
		contains(t, string(text), old)
		return deployFolder(t, "cluster.yaml", strings.Replace(string(text), old, with, 1)) + "/cluster.yaml"
	}

	contains(t, c.Run("deploy", example, "--stack", "s", "--plan"), "would create the stack s: 15 to create")
	equal(t, "the stacks after a plan", c.Run("stacks", "--json"), "[]")
	created := c.Try("", "deploy", example, "--stack", "s", "-p", "ClusterName=lab")
	contains(t, created.Stderr, "created  Compute (AWS::PCS::ComputeNodeGroup)")
	contains(t, created.Stdout, "The stack s is created", "ClusterId  "+c.Resource("lab").ID, "Notices", "in place of the requested 25.11")
	contains(t, c.Run("status"), "stack s")
	contains(t, c.Run("deploy", example, "--stack", "s"), "up to date")
	job := c.Hold("-N3")
	c.UntilRunning("compute-1", "compute-2", "compute-3")
	first := c.Nodes()

	userData := edited("      LaunchTemplateData:\n", "      LaunchTemplateData:\n        UserData: !Base64 \"#!/bin/sh\\ntouch /etc/new\"\n")
	contains(t, c.Run("deploy", userData, "--stack", "s", "-p", "MaxNodes=2", "--plan"),
		"2 to update", "ScalingConfiguration.MaxInstanceCount: ", "lab: compute-3: ended once idle", "compute-1, compute-2: replaced once idle")
	var plan client.Plan
	c.JSON(&plan, "deploy", edited("Name: compute", "Name: other"), "--stack", "s", "--plan")
	equal(t, "a new group's nodes", fmt.Sprint(plan.Nodes), "[{lab compute [compute-1 compute-2 compute-3] ended true the group is replaced}]")
	equal(t, "a new group's jobs", fmt.Sprint(plan.Jobs), "[{lab ["+job+"] }]")
	c.JSON(&plan, "deploy", example, "--stack", "s", "-p", "MaxNodes=6", "--plan")
	equal(t, "what a higher maximum disturbs", len(plan.Nodes)+len(plan.Jobs), 0)

	c.Run("adopt", "ami-0bbbbbbbbbbbbbbbb")
	c.JSON(&plan, "deploy", edited("AmiId: !Ref Image", "AmiId: ami-0bbbbbbbbbbbbbbbb"), "--stack", "s", "--plan")
	equal(t, "changes and nodes, for another id of the same image", fmt.Sprint(len(plan.Changes), plan.Nodes), "1 []")

	// The plan comes true.
	contains(t, c.Run("deploy", userData, "--stack", "s", "-p", "MaxNodes=2"), "The stack s is updated")
	equal(t, "the nodes of a running job", fmt.Sprint(c.Nodes()), fmt.Sprint(first))
	c.Release(job)
	c.UntilRunning()
	job = c.Hold("")
	c.RootSh(c.Nodes()[0].Name, "test -e /etc/new")

	destroyed := c.Try("", "destroy", "s")
	contains(t, destroyed.Stderr, "1 job cancelled: "+job, "/home stays", "deleted  Cluster")
	contains(t, destroyed.Stdout, "The stack s is deleted")
	equal(t, "instances on the host", len(c.Agents()), 0)
}

const deployLeaf = `Parameters:
  Value: {Type: String}
  Network: {Type: String, Default: ""}
Conditions:
  HasNetwork: !Not [!Equals [!Ref Network, ""]]
Resources:
  Setting:
    Type: AWS::SSM::Parameter
    Properties: {Type: String, Value: !Ref Value}
  Subnet:
    Type: AWS::EC2::Subnet
    Condition: HasNetwork
    Properties: {VpcId: !Ref Network, CidrBlock: 10.0.0.0/24}
Outputs:
  Value: {Value: !GetAtt Setting.Value}
`

func deployParent(url string) string {
	return `Parameters:
  Value: {Type: String, Default: first}
  Network: {Type: String, Default: ""}
  Password: {Type: String, NoEcho: true, Default: ""}
Resources:
  Inner:
    Type: AWS::CloudFormation::Stack
    Properties:
      TemplateURL: ` + url + `
      Parameters: {Value: !Ref Value, Network: !Ref Network}
Outputs:
  Value: {Value: !GetAtt Inner.Outputs.Value}
`
}

func TestDeployCommands(t *testing.T) {
	t.Parallel()
	m := rig.Start(t, "")
	in := func(t *testing.T) *rig.Muster { return (&rig.Cluster{Muster: m}).In(t).Muster }

	t.Run("nested templates by path, and failures", func(t *testing.T) {
		m := in(t)
		dir := deployFolder(t, "top.yaml", deployParent("parts/middle.yaml"), "parts/middle.yaml", deployParent("leaf.yaml"), "parts/leaf.yaml", deployLeaf)
		deploy := func(flags ...string) rig.Result {
			return m.Try("", append([]string{"deploy", dir + "/top.yaml", "--stack", "nest"}, flags...)...)
		}
		rootCause := func(result rig.Result) string {
			fails(t, result, "FAILED   Inner/Inner/Subnet", "rolling back")
			_, after, _ := strings.Cut(result.Stderr, "muster: ")
			return after
		}
		cause, _, _ := strings.Cut(rootCause(deploy("-p", "Network=vpc-0123456789abcdef0")), "\n")
		contains(t, cause, "leaf.yaml:", "vpc-0123456789abcdef0")
		contains(t, m.Run("stacks"), "nest", "ROLLBACK_COMPLETE")

		var detail client.StackDetail
		result := deploy("-p", "Value=second", "-p", "Password=hunter22", "--json")
		m.Check(json.Unmarshal([]byte(result.Stdout), &detail))
		equal(t, "the output", detail.Outputs["Value"], "second")
		contains(t, result.Stderr, "created  Inner/Inner/Setting")

		contains(t, rootCause(deploy("-p", "Value=third", "-p", "Network=vpc-0123456789abcdef0")), "back as it was")
		result = deploy()
		equal(t, "the status with no change, after a rollback", result.Code, 0)
		contains(t, result.Stdout, "up to date", "Value  second")
		contains(t, result.Stderr, "keep values other than their defaults")
		shown := m.Run("stacks", "nest") + m.Run("stacks", "nest", "--json")
		contains(t, shown, "Password  ****", "Inner/Inner/Setting")
		equal(t, "the password is shown", strings.Contains(shown, "hunter22"), false)
	})

	t.Run("buckets", func(t *testing.T) {
		m := in(t)
		const folder = "https://recipes.s3.us-east-1.amazonaws.com/main/"
		dir := deployFolder(t, "top.yaml", deployParent(folder+"a/leaf.yaml"), "a/leaf.yaml", deployLeaf, ".git/config", "x", "empty", "")
		m.Check(os.Symlink("a/leaf.yaml", dir+"/within"))
		m.Check(os.Symlink(deployFolder(t, "private", "x")+"/private", dir+"/outside"))
		args := []string{"deploy", folder + "top.yaml", "--stack", "remote", "--bucket", "recipes/main=" + dir}

		contains(t, m.Run(append(args, "--plan")...), "Inner/Setting")
		fails(t, m.Try("", args[:4]...), `no bucket "recipes"`, "--bucket recipes=DIR")
		contains(t, m.Try("", args...).Stderr, "4 files stored, 0 unchanged", "Left out", "outside")
		equal(t, "the keys", m.AWS("s3api", "list-objects-v2", "--bucket", "recipes", "--query", "Contents[].Key"),
			"main/a/leaf.yaml\tmain/empty\tmain/top.yaml\tmain/within")

		m.Check(os.WriteFile(dir+"/a/leaf.yaml", []byte(strings.Replace(deployLeaf, "Value: !Ref Value", "Value: edited", 1)), 0o644))
		result := m.Try("", args...)
		contains(t, result.Stderr, "2 files stored, 2 unchanged")
		contains(t, result.Stdout, "Value  edited")
		contains(t, m.Run(args[:4]...), "up to date")
	})

	t.Run("nothing is sent before the template is sound", func(t *testing.T) {
		m := in(t)
		dir := deployFolder(t, "top.yaml", deployParent("leaf.yaml"), "leaf.yaml", strings.Replace(deployLeaf, "CidrBlock", "CidrBlok", 1))
		args := []string{"deploy", dir + "/top.yaml", "--stack", "bad", "--bucket", "unsent=" + dir, "-p", "Network=vpc-0123456789abcdef0"}
		fails(t, m.Try("", args...), "leaf.yaml:13", "CidrBlock")
		fails(t, m.Try("", "deploy", "s3://unsent/top.yaml", "--stack", "bad"), `no bucket "unsent"`)
		fails(t, m.Try("", "deploy", dir+"/top.yaml", "--stack", "bad", "-p", "Valeu=1"), "Valeu", "Value")
		fails(t, m.Try("", "deploy", dir+"/top.yaml"), "--stack NAME")
		fails(t, m.Try("", "destroy", "bad"), `no stack "bad"`)
	})

	t.Run("destroy asks at a terminal before it erases data", func(t *testing.T) {
		m := in(t)
		dir := deployFolder(t, "t.yaml", "Resources:\n  Lost: {Type: AWS::EFS::FileSystem}\n  Saved: {Type: AWS::EFS::FileSystem, DeletionPolicy: Retain}\n")
		m.Run("deploy", dir+"/t.yaml", "--stack", "data")
		for _, step := range [][2]string{{"n\n", "nothing was deleted"}, {"y\n", "The stack data is deleted"}} {
			cmd := m.Command(t.Context(), rig.Binary(), "destroy", "data")
			terminal, err := pty.Start(cmd)
			m.Check(err)
			_, err = io.WriteString(terminal, step[0])
			m.Check(err)
			screen, _ := io.ReadAll(terminal) // it ends with an error, when the command does
			_, _ = cmd.Wait(), terminal.Close()
			contains(t, string(screen), "Lost: The file system fs-", "Saved: fs-", "is kept", "[y/N]", step[1])
		}
	})

	t.Run("an interrupt leaves the work going", func(t *testing.T) {
		m := in(t)
		cmd := m.Command(t.Context(), rig.Binary(), "deploy", "../../examples/cloudformation/cluster.yaml", "--stack", "cut")
		log, err := cmd.StderrPipe()
		m.Check(err)
		m.Check(cmd.Start())
		lines := bufio.NewReader(log)
		line, _ := lines.ReadString('\n')
		contains(t, line, "created")
		m.Check(cmd.Process.Signal(syscall.SIGINT))
		rest, _ := io.ReadAll(lines)
		_ = cmd.Wait()
		contains(t, string(rest), "muster stacks cut --follow")
		followed := m.Try("", "stacks", "cut", "--follow")
		contains(t, followed.Stderr, strings.TrimSpace(line), "created  Batch")
		contains(t, followed.Stdout, "cut (us-east-1): CREATE_COMPLETE")
	})
}

func TestAWSCLIExample(t *testing.T) {
	t.Parallel()
	c := &rig.Cluster{Muster: rig.Start(t, ""), Name: "demo"}
	run := func(verb string) {
		t.Helper()
		result := c.TryProgram("", "../../examples/aws-cli/cluster.sh", verb)
		equal(t, "the exit status, after "+result.Stderr, result.Code, 0)
	}
	run("create")
	equal(t, "the queue", c.Sh("sinfo -h -o '%P %N'"), "batch* compute-[1-4]")
	equal(t, "a job", c.Sh("srun hostname"), "compute-1")
	run("delete")
	equal(t, "instances on the host", len(c.Agents()), 0)
}
