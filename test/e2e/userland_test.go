package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/pcs"
	"github.com/aws/aws-sdk-go-v2/service/pcs/types"

	"github.com/muster-hpc/muster/internal/api/apitest"
	"github.com/muster-hpc/muster/test/rig"
)

// throughTheShim stops a script before the image's own ec2-metadata could try the link-local address.
const throughTheShim = `[ "$(command -v ec2-metadata)" = /usr/local/bin/ec2-metadata ] || exit 9; `

// toolsJob runs in /bin/sh, and has `module` only from the login shell that submits it.
const toolsJob = `set -e
[[ -n $BASH_VERSION ]]
for tool in git wget unzip envsubst gawk bc xz patch g++ gfortran mpicxx mpif90 tmux vi; do
	command -v $tool >/dev/null || echo no $tool
done
module use ~/modules; module load greeting; echo $GREETING
python3 -c "import ensurepip, venv"
echo "int main() { delete new int; }" | mpicxx -x c++ -o /tmp/cxx -; /tmp/cxx
printf "use mpi\nprint \"(i0)\", MPI_SUCCESS\nend\n" >/tmp/f.f90; mpif90 -o /tmp/f /tmp/f.f90; /tmp/f
echo done`

// tagItself is one process of boto3, which is quicker than two of the AWS CLI.
const tagItself = "#!/bin/bash -e\n" + imdsFunction + onLoopbackOnly + `
python3 - "$(imds meta-data/instance-id)" <<'END'
import boto3, sys
ec2, ids = boto3.client("ec2"), sys.argv[1:]
ec2.create_tags(Resources=ids, Tags=[{"Key": "Name", "Value": "draft"}])
found = ec2.describe_instances(InstanceIds=ids, Filters=[{"Name": "tag:Name", "Values": ["draft"]}])
print("described as", found["Reservations"][0]["Instances"][0]["InstanceType"])
END
until imds meta-data/tags/instance/Name >/tmp/name 2>/dev/null; do sleep 0.05; done
echo "named $(cat /tmp/name)"
`

func TestANodeHasTheUserlandThatScriptsExpect(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "").Elastic("userland", 1, 1, func(in *pcs.CreateClusterInput) {
		in.SlurmConfiguration.Accounting = &types.AccountingRequest{Mode: types.AccountingModeStandard}
	})
	c.Permit(apitest.Allow("ec2:CreateTags", "*"), apitest.Allow("ec2:DescribeInstances", "*"))
	c.UntilRunning("compute-1")
	instance := c.Nodes()[0].InstanceID
	root := func(script string) string { t.Helper(); return c.RootSh("compute-1", script) }
	try := func(script string) rig.Result {
		return c.Try("", "exec", c.Name, "--node", "compute-1", "--user", "root", "--", "bash", "-ec", script)
	}

	// The job compiles while the other checks run.
	c.Sh(`mkdir modules; echo 'setenv("GREETING", "hello")' >modules/greeting.lua; sbatch -o tools.out --wrap '` + toolsJob + `'`)
	equal(t, "a module in a login shell", c.Sh("module use ~/modules; module load greeting; echo $GREETING"), "hello")

	// Time zones and locales.
	equal(t, "an old zone's name", root("TZ=US/Pacific date -d @0 +%z"), "-0800")
	equal(t, "the locale", root("LC_ALL=en_US.UTF-8 locale charmap thousands_sep 2>&1"), "UTF-8\n,")
	contains(t, root("timedatectl set-timezone Asia/Tokyo; date +%z; timedatectl; timedatectl show; timedatectl list-timezones"),
		"+0900\n", "Time zone: Asia/Tokyo (JST, +0900)", "Timezone=Asia/Tokyo", "\nUS/Pacific\n")
	fails(t, try("timedatectl set-timezone Mars/Olympus"), `no time zone "Mars/Olympus"`)

	// The node knows its instance, and so does Slurm.
	equal(t, "ec2-metadata", root(throughTheShim+"ec2-metadata -i --instance-type; /opt/aws/bin/ec2-metadata --quiet --region"),
		"instance-id: "+instance+"\ninstance-type: c7a.large\n"+c.AWSEnv["AWS_REGION"])
	contains(t, c.Sh("scontrol show node compute-1"), "InstanceId="+instance+" InstanceType=c7a.large")

	// The user slurm administers Slurm, and an ordinary user does not.
	c.Sh("sudo -u slurm sacctmgr -i add account physics; sudo -u slurm scontrol update nodename=compute-1 comment=mine")
	contains(t, c.Sh("sacctmgr -nP show account format=account; scontrol show node compute-1"), "physics", "Comment=mine")
	contains(t, c.Sh("! sacctmgr -i add account biology 2>&1"), "Only admins")
	contains(t, c.Sh("! scontrol update nodename=compute-1 comment=theirs 2>&1"), "Invalid user id")

	draft := filepath.Join(t.TempDir(), "draft.sh")
	c.Check(os.WriteFile(draft, []byte(tagItself), 0o600))
	contains(t, c.Run("rehearse", c.Name, "compute", "--script", draft), "| described as c7a.large", "| named draft")

	c.UntilSh("cat tools.out", "hello\n0\ndone")

	// Tags reach the metadata, also from a new server, and are there after a reboot.
	const ownTags = imdsFunction + `for key in $(imds meta-data/tags/instance | grep -v ^aws:); do echo $key=$(imds meta-data/tags/instance/$key); done`
	untilTags := func(want string) {
		t.Helper()
		rig.UntilEqual(t, "the tags in the metadata", want, func() string { return try(ownTags).Stdout })
	}
	addTag := func(key string) {
		t.Helper()
		in := ec2.CreateTagsInput{Resources: []string{instance}, Tags: []ec2types.Tag{{Key: &key, Value: new("x")}}}
		apitest.Call(ec2.NewFromConfig(c.Config()).CreateTags(t.Context(), &in)).OK(t)
	}
	addTag("first")
	addTag("second")
	untilTags("first=x\nsecond=x")
	removal := ec2.DeleteTagsInput{Resources: []string{instance}, Tags: []ec2types.Tag{{Key: new("first")}}}
	apitest.Call(ec2.NewFromConfig(c.Config()).DeleteTags(t.Context(), &removal)).OK(t)
	untilTags("second=x")

	c.Kill()
	c.Up("--egress", "none", "--listen", "127.0.0.1:0")
	addTag("third")
	untilTags("second=x\nthird=x")

	root("touch /run/old")
	c.Sh("sudo -u slurm scontrol reboot compute-1")
	rig.UntilEqual(t, "the node after its reboot", "second=x\nthird=x\n+0900", func() string {
		return try("[ ! -e /run/old ]\n" + ownTags + "; date +%z").Stdout
	})
}
