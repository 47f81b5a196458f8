package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/server/config"
	"github.com/muster-hpc/muster/test/rig"
)

// mountingUserData keeps the homes across the mount, as public templates do.
// It also leaves marks outside the shared folders, which must stay on their node.
const mountingUserData = `MIME-Version: 1.0
Content-Type: multipart/mixed; boundary="NEXT"

--NEXT
Content-Type: text/cloud-config; charset="us-ascii"

packages:
- amazon-efs-utils
runcmd:
- rsync -aA /home/ /tmp/old-home
- echo "EFS:/ /home efs tls,_netdev" >> /etc/fstab
- mount -a -t efs defaults
- rsync -aA --ignore-existing /tmp/old-home/ /home
- mkdir -p /shared; touch /shared/mark-EFS-$(hostname)
- mount -t lustre LUSTRE@tcp:/NAME /shared; chmod 777 /shared
- for folder in /etc /tmp /usr/local/bin; do touch $folder/mark-EFS-$(hostname); done

--NEXT
`

func TestUserDataMountsSharedFileSystems(t *testing.T) {
	t.Parallel()
	m := rig.Start(t, "")
	home := createEFS(t, m, "home")
	dnsName, mountName := createLustre(t, m)
	userData := m.UserData(strings.NewReplacer("EFS", home, "LUSTRE", dnsName, "NAME", mountName).Replace(mountingUserData))
	cluster := func(name string) *rig.Cluster {
		c := m.CreateCluster(name)
		c.CreateQueue("batch", rig.Settings("Default=YES"), c.CreateGroup("compute", 0, 2, userData))
		return c
	}

	first := cluster("first")
	first.Sh("echo from-login | sudo tee /shared/login; echo from-login >login") // before any node has booted
	first.Sh("srun -w compute-1 sh -c 'hostname >node; hostname >/shared/node'")
	equal(t, "what another node reads", first.Sh("srun -w compute-2 cat login /shared/login node /shared/node | xargs"), "from-login from-login compute-1 compute-1")

	marks := "mark-" + home + "-*"
	const findMarks = "find /etc /tmp /usr/local/bin /shared /home -name 'mark-*' -printf '%f\\n' | sed 's/.*-compute/compute/' | xargs"
	equal(t, "compute-2's marks", first.RootSh("compute-2", findMarks), "compute-2 compute-2 compute-2")
	equal(t, "the login instance's marks", first.RootSh("login", findMarks), "")
	paths, err := config.Locate()
	m.Check(err)
	for _, folder := range []string{"/etc", "/tmp", "/usr/local/bin", "/shared"} {
		for _, root := range []string{"/", filepath.Join(paths.Cache, "images", "layers", "*")} {
			found, _ := filepath.Glob(filepath.Join(root, folder, marks))
			equal(t, "the marks on the host and in images", strings.Join(found, " "), "")
		}
	}

	instance := first.Nodes()[0].InstanceID
	disks := func() string { return filesNamed(m.Home, instance) }
	contains(t, disks(), "/instances/")
	m.Run("down")
	equal(t, "the disks that outlive their node", disks()+filesNamed(m.Home, "mark-"+home+"-compute-1"), "")
	m.Up()
	equal(t, "what a new cluster reads", cluster("second").Sh("srun cat node /shared/node | xargs"), "compute-1 compute-1")
}

func TestStockScripts(t *testing.T) {
	t.Parallel()
	m := rig.Start(t, "")
	c := m.CreateCluster("stock")
	const adopted = "fs-0123abcd"
	m.Run("adopt", adopted)
	home := createEFS(t, m, "home")
	dnsName, mountName := createLustre(t, m)
	script := func(file string, args ...string) rig.Action {
		name, _, _ := strings.Cut(file, "-v1")
		action := rig.ActionAt(name, "s3://aws-pcs-repo-us-east-1/aws-pcs-node-lifecycle-scripts/"+file, "TERMINATE")
		action.Arguments, action.ExecutionPolicy = args, "EVERY_BOOT"
		return action
	}
	c.CreateQueue("batch", rig.Settings("Default=YES"), c.CreateGroup("compute", 0, 1, rig.Stages([]rig.Action{
		script("configure-cloudwatch-logs-v1-latest.sh"),
		script("configure-efs-homes-v1-latest.sh", "--efs-id", home, "--home-base", "/home", "--options", "tls"),
		script("mount-fsx-lustre-v1.0.0.sh", "--fsx-dns-name", dnsName, "--mount-name", mountName, "--mount-point", "/shared"),
		script("mount-efs-v1.0.0.sh", "--file-system-id", adopted, "--mount-point", "/mnt/my $(data)"),
	}, nil)))

	c.RootSh("login", `echo lustre >/shared/file; echo adopted >'/mnt/my $(data)/file'`)
	const read = `srun cat file /shared/file '/mnt/my $(data)/file' | xargs`
	equal(t, "what a job reads", c.Sh("echo home >file; "+read), "home lustre adopted")
	contains(t, c.UntilLogged("compute-1", home+":/ is mounted on /home"), "Muster has no CloudWatch Logs")
	equal(t, "a new user's first login", c.RootSh("compute-1", "useradd late; su - late -c pwd | tail -1"), "/home/late")

	t.Run("a reboot mounts each once", func(t *testing.T) {
		c := c.In(t)
		c.RootSh("compute-1", "touch /run/first-boot; mount -t efs "+adopted+" /srv") // in no fstab, so it must go
		c.RootSh("login", "scontrol reboot compute-1")
		c.UntilSh("srun ls /run/first-boot 2>&1 | grep -c 'No such file'", "1")
		equal(t, "what a job reads", c.Sh(read), "home lustre adopted")
		equal(t, "lines of fstab, and mounts", c.RootSh("compute-1", "grep -c fs- /etc/fstab; grep -c /pools/.*/files /proc/self/mountinfo"), "3\n3")
	})
}
