package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/pcs"
	"github.com/aws/aws-sdk-go-v2/service/secretsmanager"

	"github.com/muster-hpc/muster/internal/lib/idmap"
	"github.com/muster-hpc/muster/internal/provider/image"
	"github.com/muster-hpc/muster/internal/server/config"
	"github.com/muster-hpc/muster/test/rig"
)

const (
	labPort = "2222"
	// The two ends of a link between the host and a machine of the lab's own.
	labHostAddress, labMachineAddress = "203.0.113.201", "203.0.113.202"

	labSettings = `instanceTypes: [{name: lab.gpu, vcpus: 2, memoryMiB: 1024, gpus: 1}]
host:
  ssh: [{cluster: lab, listen: "127.0.0.1:` + labPort + `"}]
  accounts: {group: hpc, sudoGroup: admins, refresh: 1s}
  gpus: [example.com/gpu=0, example.com/gpu=1]
  loginMachines: [` + labMachineAddress + `]
`
	labGroups = "root:x:0:\nada:x:2001:\npi:x:1000:\nstudents:x:3001:\nsudo:x:27:ada\nadmins:x:3002:pi\n"
)

type lab struct {
	*rig.Cluster
	host     *labHost
	ssh      sshClient
	students []string
}

func (l *lab) setMembers(names ...string) {
	l.host.write("/etc/group", labGroups+"hpc:x:3000:"+strings.Join(append(names, l.students...), ",")+"\n", 0o644)
}

func (l *lab) notices() string { return strings.Join(l.Resource("lab").Notices, "\n") }

func TestALabsOwnServer(t *testing.T) {
	t.Parallel()
	dir := openTempDir(t)
	m := rig.New(t, "")
	l := &lab{host: newLabHost(t, m, dir), ssh: sshClient{m, labPort, dir + "/key", dir + "/known_hosts"}}
	l.host.run(t, "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", l.ssh.key)
	key := l.host.run(t, "cat", l.ssh.key+".pub")
	l.host.addPerson("ada", 2001, 2001, key)
	l.host.addPerson("pi", 1000, 1000, key)
	l.host.addPerson("guest", 1_500_000_001, 3001, key) // such an id as SSSD gives
	for i := range 30 {
		l.students = append(l.students, fmt.Sprint("student", i))
		l.host.addPerson(l.students[i], 2100+i, 3001, key)
	}
	l.setMembers("ada", "pi", "root", "backupd")
	l.host.addGPUs(t)

	fails(t, l.host.tryUp(strings.Replace(labSettings, "hpc", "hcp", 1)), `knows no group "hcp"`)
	l.host.up(t, labSettings)
	l.Cluster = m.CreateCluster("lab")
	l.withHomesOfItsOwn(t)

	withHome := labSettings + "  home: " + l.host.homes + "\n"
	m.Run("backup", dir+"/backup.zip")
	fails(t, l.host.tryUp(withHome), "/home cannot change", "muster down")
	m.Run("down", "--purge")
	m.Run("restore", "--replace", dir+"/backup.zip")
	l.host.up(t, withHome)
	l.CreateQueue("batch", rig.Settings("Default=YES"), l.CreateGroup("gpu", 0, 4, func(in *pcs.CreateComputeNodeGroupInput) {
		in.InstanceConfigs[0].InstanceType = new("lab.gpu")
	}))
	// The client refuses any key but the one that it met before the backup.
	l.ssh.until(t, "ada", "pwd; stat -fc %T .", "/home/ada\nfuse")

	l.withTheHostsHomes(t)
	l.followsTheGroup(t)
	l.admitsAClass(t)
	l.sharesGPUs(t, func() {
		echo := l.ssh.stay(t, "ada")
		equal(t, "a session", echo("before"), "before")
		m.Kill()
		equal(t, "the session with no server", echo("during"), "during")
		equal(t, "a login with no server", l.ssh.says("ada", "whoami"), "ada")
		l.host.up(t, withHome)
		equal(t, "the session after the restart", echo("after"), "after")
	})
	l.admitsAnOwnLoginMachine(t)

	l.host.up(t, strings.Replace(withHome, "  ssh:", "  # ssh:", 1))
	contains(t, l.ssh.says("ada", "true"), "Connection refused")
	m.Run("down", "--purge")
	equal(t, "ada's file after a purge", l.host.run(t, "stat", "-c", "%u %g", l.host.disk+"/ada/result"), "2001 2001")
}

func (l *lab) withHomesOfItsOwn(t *testing.T) {
	l.ssh.until(t, "ada", "id; ls -A ~/.ssh 2>/dev/null; pwd", "uid=2001(ada) gid=2001(ada) groups=2001(ada),3000(hpc)\n/home/ada")
	fingerprint := strings.Fields(l.host.run(t, "ssh-keygen", "-lf", l.ssh.knownHosts))[1]
	contains(t, l.notices(), "SSH is published at 127.0.0.1:"+labPort, fingerprint, "the system's: backupd, root.", "only with host.home: pi.")
}

func (l *lab) withTheHostsHomes(t *testing.T) {
	// mergerfs answers a refused look-up with "No such file".
	fails(t, l.host.try("cat", l.host.homes+"/ada/.ssh/authorized_keys"), "authorized_keys:")
	fails(t, l.Try("", "exec", "lab", "--user", "root", "--", "cat", "/home/ada/.ssh/authorized_keys"), "authorized_keys:")
	contains(t, l.ssh.says("ada", "cat /home/pi/.ssh/authorized_keys; sudo -n true"), "authorized_keys:", "password is required")
	equal(t, "the login of an administrator with the id 1000", l.ssh.says("pi", "id -u; sudo -n id -u"), "1000\n0")

	contains(t, l.ssh.says("ada", "sbatch -w gpu-1 -o result --wrap 'id -un; hostname'"), "Submitted batch job")
	l.ssh.until(t, "ada", "cat result", "ada\ngpu-1")
	equal(t, "its file on the host", l.host.run(t, "stat", "-c", "%u %g", l.host.disk+"/ada/result"), "2001 2001")
	equal(t, "the default user's job", l.Sh("srun sh -c 'id -u >mine'; cat mine; pwd; stat -c %U mine"), "61000\n/opt/muster/home/ec2-user\nec2-user")
	l.Run("adopt", "fs-0123456789abcdef0")
	equal(t, "an owner in a shared file system", l.RootSh("login", "mount -t efs fs-0123456789abcdef0 /mnt; install -o ada /dev/null /mnt/hers; stat -c %U /mnt/hers"), "ada")
	equal(t, "that owner on the disk, as without the host's homes",
		l.host.run(t, "find", l.Home+"/local/pools", "-name", "hers", "-printf", "%U"), fmt.Sprint(idmap.HostBase+2001))
	equal(t, "what Muster made among the homes", l.host.run(t, "find", l.host.disk, "-mindepth", "1", "(", "-name", "ec2-user", "-o", "-uid", "+2000000000", "-o", "-uid", "0", ")"), "")
}

func (l *lab) followsTheGroup(t *testing.T) {
	contains(t, l.ssh.says("guest", "true"), "Permission denied")
	l.setMembers("ada", "guest")
	l.ssh.until(t, "guest", "srun -w gpu-1 id -un; id -u", "guest\n1500000001")
	contains(t, l.ssh.says("pi", "true"), "Permission denied")

	// A directory server that is down removes nobody.
	l.host.write("/etc/group", labGroups, 0o644)
	rig.UntilEqual(t, "a notice of the outage", "true", func() string { return fmt.Sprint(strings.Contains(l.notices(), "as they were last read")) })
	equal(t, "a login meanwhile", l.ssh.says("guest", "whoami"), "guest")
	l.setMembers("ada", "guest")
}

func (l *lab) admitsAClass(t *testing.T) {
	answers := make([]string, len(l.students))
	var class sync.WaitGroup
	for i, student := range l.students {
		class.Go(func() {
			out, _ := l.Command(t.Context(), "ssh", l.ssh.args(student, "whoami")...).CombinedOutput() // its output says how it went
			answers[i] = strings.TrimSpace(string(out))
		})
	}
	class.Wait()
	equal(t, "thirty logins at once", strings.Join(answers, " "), strings.Join(l.students, " "))
}

func (l *lab) sharesGPUs(t *testing.T, restart func()) {
	const look = "ls /dev/card*; cat /usr/lib/libcard.so; head -c 4 /dev/card* | wc -c; echo $CUDA_VISIBLE_DEVICES; stat -c %t,%T /run/slurm/gpu/0"
	on := func(node string) string {
		return l.Sh("srun --quiet --gpus=1 -w " + node + " sh -c '" + look + "' | xargs")
	}
	equal(t, "the first node's GPU", on("gpu-1"), "/dev/card0 driver 4 0 1,5")
	contains(t, l.RootSh("controller", "cat /etc/slurm/gres.conf"), "Name=gpu Count=1 File=/run/slurm/gpu/[0-0]")
	restart()
	equal(t, "the second node's GPU", on("gpu-2"), "/dev/card1 driver 4 0 1,7")

	l.RootSh("controller", "scontrol update nodename=gpu-2 state=power_down_force reason=test")
	l.UntilRunning("gpu-1")
	equal(t, "the GPU that the second node left", on("gpu-3"), "/dev/card1 driver 4 0 1,7")

	job := l.Sh("sbatch --parsable --gpus=1 -w gpu-4 --wrap true")
	rig.Until(t, "a launch to find no GPU", func() string {
		nodes := fmt.Sprint(l.Nodes("--all"))
		if strings.Contains(nodes, "needs 1 of the host's 2 GPUs, and other nodes leave 0") {
			return ""
		}
		return nodes
	})
	l.Sh("scancel " + job)
}

// admitsAnOwnLoginMachine takes AWS's steps on a machine of which Muster knows only the address.
func (l *lab) admitsAnOwnLoginMachine(t *testing.T) {
	paths, err := config.Locate()
	l.Check(err)
	images, err := image.Open(paths.Cache)
	l.Check(err)
	layers, _, err := images.Rootfs(image.DefaultID)
	l.Check(err)
	dir := t.TempDir()
	root := filepath.Join(dir, "root")
	machine := newSandbox(t, l.Muster, syscall.CLONE_NEWNET|syscall.CLONE_NEWPID, `cd "$1"; mkdir upper work root
		mount -t overlay overlay -o "volatile,lowerdir=$2,upperdir=upper,workdir=work" root
		mount -t proc proc root/proc; mount --rbind /dev root/dev; mkdir -p root/run/slurm/conf
		echo ada:x:2001:2001::/home/ada:/bin/bash >>root/etc/passwd; echo ada:x:2001: >>root/etc/group`, dir, strings.Join(layers, ":"))
	l.host.run(t, "sh", "-ec", "ip link add lab type veth peer eth0 netns "+machine.pid+"; ip address add "+labHostAddress+"/30 dev lab; ip link set lab up")
	machine.run(t, "sh", "-ec", "ip address add "+labMachineAddress+"/30 dev eth0; ip link set eth0 up; ip link set lo up; ip route add 10.0.0.0/8 via "+labHostAddress)

	described, err := l.PCS().GetCluster(t.Context(), &pcs.GetClusterInput{ClusterIdentifier: &l.Name})
	l.Check(err)
	secret, err := secretsmanager.NewFromConfig(l.Config()).GetSecretValue(t.Context(),
		&secretsmanager.GetSecretValueInput{SecretId: described.Cluster.SlurmConfiguration.AuthKey.SecretArn})
	l.Check(err)
	l.Check(os.WriteFile(dir+"/secret", []byte(*secret.SecretString), 0o600))
	endpoint := described.Cluster.Endpoints[0]
	machine.run(t, "sh", "-ec", `umask 077; base64 -d "$1/secret" >"$2/etc/slurm/slurm.key"; umask 022
		chroot "$2" /usr/sbin/sackd -D --conf-server "$3" >/dev/null 2>&1 &`, "sh", dir, root, *endpoint.PrivateIpAddress+":"+*endpoint.Port)

	asAda := func(args ...string) string {
		result := machine.try(append([]string{"chroot", "--userspec=2001:2001", root}, args...)...)
		return result.Stdout + result.Stderr
	}
	rig.UntilEqual(t, "the machine's files from sackd", "", func() string {
		return asAda("sh", "-c", "ls /run/slurm/conf/slurm.conf /run/slurm/sack.socket >/dev/null")
	})
	equal(t, "the queues", asAda("sinfo", "-ho", "%P"), "batch*")
	equal(t, "an interactive job", asAda("srun", "--quiet", "-w", "gpu-1", "sh", "-c", "id -un; hostname"), "ada\ngpu-1")
}
