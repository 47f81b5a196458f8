package e2e

import (
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/pcs"
	"github.com/aws/aws-sdk-go-v2/service/pcs/types"

	"github.com/muster-hpc/muster/test/rig"
)

// imdsFunction defines `imds PATH`. It uses the loopback address, as everything here must.
const imdsFunction = `imds() {
	token=$(curl -fsS -X PUT -H 'X-aws-ec2-metadata-token-ttl-seconds: 60' http://127.0.0.1:169/latest/api/token)
	curl -fsS -H "X-aws-ec2-metadata-token: $token" "http://127.0.0.1:169/latest/$1" && echo
}
`

// onLoopbackOnly stops a script before a client of AWS's could try the link-local address.
const onLoopbackOnly = `[ "$AWS_EC2_METADATA_SERVICE_ENDPOINT" = http://127.0.0.1:169/ ] || exit 9; `

// localMirror makes a folder with one package the node's only source.
const localMirror = `mkdir -p /srv/mirror/tree/{DEBIAN,usr/share}; cd /srv/mirror
echo 'hello from apt' >tree/usr/share/greeting
printf '%s\n' 'Package: libgreeting-dev' 'Version: 1.0' 'Architecture: all' 'Maintainer: none' 'Description: none' >tree/DEBIAN/control
dpkg-deb --build tree greeting.deb
{ cat tree/DEBIAN/control; printf 'Filename: greeting.deb\nSize: %s\nSHA256: %.64s\n' $(stat -c %s greeting.deb) "$(sha256sum greeting.deb)"; } >Packages
echo 'deb [trusted=yes] file:/srv/mirror ./' >/etc/apt/sources.list; rm -f /etc/apt/sources.list.d/*
`

// spankPlugin declares what it needs itself, as the stock image has no Slurm headers.
const spankPlugin = `
const char plugin_name[] = "greet", plugin_type[] = "spank";
const unsigned plugin_version = VERSION, spank_plugin_version = 1;
int spank_setenv(void *, const char *, const char *, int);
int slurm_spank_task_init(void *spank, int argc, char **argv) { return spank_setenv(spank, "GREETING", argv[0], 1); }
`

const cliFilter = `
function slurm_cli_setup_defaults(options, early) return slurm.SUCCESS end
function slurm_cli_post_submit(offset, job, step) return slurm.SUCCESS end
function slurm_cli_pre_submit(options, offset)
	if options["job-name"] == "banned" then
		slurm.log_error("that name is banned")
		return slurm.ERROR
	end
	options["job-name"] = "filtered"
	return slurm.SUCCESS
end
`

func TestANodeLooksLikeAmazonLinux(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "").Elastic("lookalike", 1, 1, func(in *pcs.CreateClusterInput) { in.Scheduler.Version = new("25.11") })
	c.UntilRunning("compute-1")
	instance := c.Nodes()[0].InstanceID
	try := func(t *testing.T, script string) rig.Result {
		t.Helper()
		return c.Try("", "exec", c.Name, "--node", "compute-1", "--user", "root", "--", "bash", "-ec", script)
	}
	root := func(t *testing.T, script string) string {
		t.Helper()
		result := try(t, script)
		if result.Code != 0 {
			t.Fatalf("`%s` exited with %d:\n%s\n%s", script, result.Code, result.Stdout, result.Stderr)
		}
		return strings.TrimSpace(result.Stdout + "\n" + result.Stderr)
	}

	t.Run("Slurm is under both versions' names", func(t *testing.T) {
		equal(t, "nodes", root(t, `for dir in /opt/aws/pcs/scheduler/slurm-*; do
			echo "${dir##*/}" $("$dir"/bin/sinfo -h -o %N) $("$dir"/sbin/slurmd -V | grep -o 24.11); done`),
			"slurm-24.11 compute-1 24.11\nslurm-25.11 compute-1 24.11")
	})

	t.Run("metadata", func(t *testing.T) {
		equal(t, "items", root(t, imdsFunction+`imds meta-data/instance-id; imds meta-data/instance-type
			imds dynamic/instance-identity/document | jq -r .region`), instance+"\nc7a.large\n"+c.AWSEnv["AWS_REGION"])
		equal(t, "the addresses", root(t, imdsFunction+`imds meta-data/local-ipv4; imds meta-data/mac`),
			root(t, `hostname -I | xargs; cat /sys/class/net/eth0/address`))
		contains(t, root(t, imdsFunction+`imds meta-data/tags/instance/aws:pcs:cluster-id`), "pcs_")
		fails(t, try(t, imdsFunction+`imds meta-data/spot/instance-action`), "404")
		fails(t, try(t, `curl -fsS http://127.0.0.1:169/latest/meta-data/instance-id`), "401")
		contains(t, c.Sh(imdsFunction+`imds meta-data/instance-id`), "i-")

		// These ask the kernel, and send nothing.
		contains(t, root(t, `ip route get 169.254.169.254`), "local 169.254.169.254 dev lo")
		contains(t, root(t, `ss -Hltn sport = :80`), "169.254.169.254:80")
		root(t, `python3 -c 'import socket; socket.create_server(("0.0.0.0", 80), reuse_port=True)'`)
	})

	t.Run("AWS's clients need no set-up", func(t *testing.T) {
		contains(t, c.Sh(`srun bash -c '`+onLoopbackOnly+`aws sts get-caller-identity --query Arn'`), instance)
		contains(t, root(t, onLoopbackOnly+`python3 -c 'import boto3; print(boto3.client("sts").get_caller_identity()["Arn"])'`), instance)
		for _, fresh := range []string{"sudo -u nobody", "su - ec2-user -c", "env -i bash -lc"} {
			equal(t, "the settings under "+fresh, root(t, fresh+` env | grep -c '^AWS_'`), "4")
		}
	})

	t.Run("packages", func(t *testing.T) {
		contains(t, root(t, `yum update -y; /usr/bin/dnf -yq install jq openssh-clients amazon-efs-utils
			amazon-linux-extras install -y lustre=latest; rpm -q lustre-client; yum list installed nfs-utils`),
			"Package openssh-clients is already installed", "notice: amazon-efs-utils counts as installed")
		fails(t, try(t, `yum install -y httpd`), "--egress none", "--package apache2")
		contains(t, root(t, `yum remove -y nano`), "asked apt to remove: nano")
		fails(t, try(t, `rpm -q nano`), "package nano is not installed")

		contains(t, root(t, localMirror+`dnf install -y greeting-devel; cat /usr/share/greeting; rpm -q greeting-devel`),
			"asked apt for: libgreeting-dev", "hello from apt", "greeting-devel-1.0")
		fails(t, try(t, `yum install -y libgreet.ng-dev`), "Unable to locate package", "if Debian has another name")
	})

	t.Run("tuning", func(t *testing.T) {
		contains(t, root(t, `printf 'net.core.somaxconn = 4321\nvm.swappiness = %s\n' $(sysctl -n vm.swappiness) >/etc/sysctl.d/99-test.conf
			sysctl --system; sysctl -w net.ipv4.neigh.default.gc_thresh1=128; modprobe lustre`),
			"notice: sysctl did not set vm.swappiness:", "did not set net.ipv4.neigh.default.gc_thresh1", "notice: modprobe")
		equal(t, "the node's own setting", root(t, `cat /proc/sys/net/core/somaxconn`), "4321")
		fails(t, try(t, `sysctl -w net.core.somaxconn=many`), "net.core.somaxconn", "invalid argument")
		fails(t, try(t, `systemctl daemon-reload; systemctl start sssd`), "start sssd", "stock image named `systemd`")
	})

	t.Run("SPANK", func(t *testing.T) {
		root(t, `IFS=' .' read -r _ major minor patch < <(slurmd -V)
			gcc -shared -fPIC -DVERSION="($major << 16 | $minor << 8 | $patch)" -o /usr/local/lib/greet.so -x c - <<'END'`+spankPlugin+`END
			echo 'required /usr/local/lib/greet.so hello' >/etc/aws/pcs/scheduler/slurm-25.11/plugstack.conf.d/greet.conf`)
		equal(t, "what the plugin set", c.Sh("srun printenv GREETING"), "hello")
	})

	t.Run("CLI filter", func(t *testing.T) {
		in := pcs.UpdateClusterInput{ClusterIdentifier: &c.Name}
		in.SlurmConfiguration = &types.UpdateClusterSlurmConfigurationRequest{SlurmCustomSettings: rig.Settings("CliFilterPlugins=cli_filter/lua")}
		_, err := c.PCS().UpdateCluster(t.Context(), &in)
		c.Check(err)
		c.Await(c.Name, "ACTIVE")
		c.UntilSh("grep -c ^CliFilterPlugins /run/slurm/conf/slurm.conf", "1")
		fails(t, c.Try("", "exec", c.Name, "--", "srun", "true"), "no readable /etc/aws/pcs/scheduler/slurm-VERSION/cli_filter.lua")

		c.RootSh("login", `cat >/etc/aws/pcs/scheduler/slurm-25.11/cli_filter.lua <<'END'`+cliFilter+`END`)
		equal(t, "the job's name", c.Sh("srun -J mine printenv SLURM_JOB_NAME"), "filtered")
		fails(t, c.Try("", "exec", c.Name, "--", "sbatch", "-J", "banned", "--wrap", "true"), "that name is banned")
	})
}

// tuneAndTag does the kinds of thing that published lifecycle scripts do.
const tuneAndTag = "set -euo pipefail\n" + imdsFunction + onLoopbackOnly + `
rpm -q amazon-efs-utils || dnf install -y amazon-efs-utils
printf '* - memlock unlimited\n* - nproc 999\n' >/etc/security/limits.d/99-tuned.conf
printf 'net.core.somaxconn = 4321\nnet.ipv4.neigh.default.gc_thresh1 = 128\n' >/etc/sysctl.d/99-tuned.conf
sysctl --system
id=$(imds meta-data/instance-id)
aws ec2 create-tags --resources "$id" --tags "Key=Name,Value=$PCS_NODE_ID"
echo "$id in $(imds meta-data/placement/region), first boot $PCS_IS_FIRST_BOOT" >/etc/motd
`

func TestABootScriptUsesMetadataAndItsRoleAtEveryBoot(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "").CreateCluster("tagged")
	c.Permit(`{"Effect": "Allow", "Action": "ec2:CreateTags", "Resource": "*", "Condition": {"StringEquals": {"aws:ARN": "${ec2:SourceInstanceARN}"}}}`)
	tune := c.Script("tune", tuneAndTag, "TERMINATE")
	tune.ExecutionPolicy = "EVERY_BOOT"
	c.CreateQueue("batch", rig.Settings("Default=YES"), c.CreateGroup("compute", 0, 1, rig.Stages([]rig.Action{tune}, nil)))

	seen := c.Sh("srun cat /proc/sys/net/core/somaxconn /etc/motd")
	instance := c.Nodes()[0].InstanceID
	banner := instance + " in " + c.AWSEnv["AWS_REGION"] + ", first boot "
	equal(t, "what a job sees", seen, "4321\n"+banner+"1")
	equal(t, "the instance named compute-1", c.AWS("ec2", "describe-instances", "--filters", "Name=tag:Name,Values=compute-1",
		"--query", "Reservations[].Instances[].InstanceId"), instance)
	equal(t, "a login's limit", c.RootSh("compute-1", "su - ec2-user -c 'ulimit -u'"), "999")
	rig.Until(t, "the script's notice to reach the group", func() string {
		if notices := strings.Join(c.Resource("compute").Notices, "\n"); !strings.Contains(notices, "did not set net.ipv4.neigh.default.gc_thresh1") {
			return "notices: " + notices
		}
		return ""
	})

	c.Sh("sudo scontrol reboot compute-1")
	c.UntilSh("srun cat /etc/motd 2>/dev/null", banner+"0")
	contains(t, c.RootSh("compute-1", "ip route get 169.254.169.254; ss -Hltn sport = :80"), "local 169.254.169.254", "169.254.169.254:80")
}
