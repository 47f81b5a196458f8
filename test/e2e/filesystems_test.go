package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/efs"
	"github.com/aws/aws-sdk-go-v2/service/fsx"
	fsxtypes "github.com/aws/aws-sdk-go-v2/service/fsx/types"

	"github.com/muster-hpc/muster/internal/lib/idmap"
	"github.com/muster-hpc/muster/test/rig"
)

func createEFS(t *testing.T, m *rig.Muster, token string) string {
	t.Helper()
	out, err := efs.NewFromConfig(m.Config()).CreateFileSystem(t.Context(), &efs.CreateFileSystemInput{CreationToken: &token})
	m.Check(err)
	return *out.FileSystemId
}

func createLustre(t *testing.T, m *rig.Muster) (dnsName, mountName string) {
	t.Helper()
	out, err := fsx.NewFromConfig(m.Config()).CreateFileSystem(t.Context(), &fsx.CreateFileSystemInput{
		FileSystemType: fsxtypes.FileSystemTypeLustre, StorageCapacity: new(int32(1200)), SubnetIds: []string{rig.Subnet},
		LustreConfiguration: &fsxtypes.CreateFileSystemLustreConfiguration{DeploymentType: fsxtypes.LustreDeploymentTypeScratch2},
	})
	m.Check(err)
	return *out.FileSystem.DNSName, *out.FileSystem.LustreConfiguration.MountName
}

// filesNamed returns the paths below a folder of the files with a name.
func filesNamed(folder, name string) string {
	var found []string
	_ = filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Name() == name { // files come and go meanwhile
			found = append(found, path)
		}
		return nil
	})
	return strings.Join(found, " ")
}

func TestNoFileInHomeIsTakenForADisk(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "").Elastic("homes", 0, 1)
	c.RootSh("login", "touch /home/volume.ext4.copied /home/ec2-user/kept; ln -s /dev/null /home/volume.ext4")
	equal(t, "what a new node has", c.Sh("srun -Q ls kept"), "kept")
}

func hostOwner(t *testing.T, path string) int {
	t.Helper()
	info, err := os.Stat(path)
	if err != nil {
		t.Fatal(err)
	}
	return int(info.Sys().(*syscall.Stat_t).Uid)
}

func TestMountsWorkAsUsersWriteThem(t *testing.T) {
	t.Parallel()
	site, reference := t.TempDir(), t.TempDir()
	m := rig.Start(t, fmt.Sprintf("fileSystems:\n- {id: fs-0051fe00, path: %q, writable: true}\n- {id: fs-00da7a00, path: %q}\n", site, reference))
	m.Check(m.Command(t.Context(), "sh", "-ec", `cd "$1"; chmod 1777 .; mkdir -m 700 mine; echo old >mine/file; chown -R 1000:1000 mine
		echo secret >roots; chmod 600 roots; chmod 755 "$2"; echo genome >"$2/data"`, "sh", site, reference).Run())
	c := m.Elastic("mounts", 1, 1)
	c.UntilRunning("compute-1")

	// All of these are younger than the node.
	home := m.AWS("efs", "create-file-system", "--encrypted", "--query", "FileSystemId")
	dnsName, mountName := createLustre(t, m)
	zfs := m.AWS("fsx", "create-file-system", "--file-system-type", "OPENZFS", "--storage-capacity", "64", "--subnet-ids", rig.Subnet,
		"--open-zfs-configuration", "DeploymentType=SINGLE_AZ_1,ThroughputCapacity=64", "--query", "FileSystem.DNSName")
	names := strings.NewReplacer("EFS", home, "LUSTRE", dnsName, "NAME", mountName, "ZFS", zfs)
	try := func(user, script string) rig.Result {
		return c.Try("", "exec", c.Name, "--node", "compute-1", "--user", user, "--", "bash", "-ec", names.Replace(script))
	}
	check := func(t *testing.T, user, script, want string) (stderr string) {
		t.Helper()
		result := try(user, script)
		if result.Code != 0 || result.Stdout != want {
			t.Fatalf("`%s` exited with %d and printed %q, want %q\n%s", script, result.Code, result.Stdout, want, result.Stderr)
		}
		return result.Stderr
	}

	t.Run("commands", func(t *testing.T) {
		told := check(t, "root", `mkdir /m; cd /m; mkdir a b c d e f
			mount -t efs -o tls EFS a; mkdir a/sub; echo one >a/sub/file
			mount -t nfs4 -o nfsvers=4.1,hard,noresvport EFS.efs.us-east-1.amazonaws.com:/ b
			mount -o ro us-east-1a.EFS.efs.us-east-1.amazonaws.com:/sub/ /m/c
			mount -t lustre -o relatime,flock LUSTRE@tcp:/NAME d; mount -t nfs ZFS:/fsx/ e; touch d/lustre e/zfs
			cat b/sub/file c/file; ls d; ls e; mountpoint -q d; findmnt -no TARGET /m/e`, "one\none\nlustre\nzfs\n/m/e")
		contains(t, told, "no effect here: tls", "no effect here: Encrypted", "has no mount target")
		fails(t, try("root", "touch /m/c/new"), "Read-only")
		check(t, "root", "mount -t efs EFS:/ /m/a; umount /m/a; ls /m/a; mountpoint /m/a || true", "/m/a is not a mountpoint")
	})

	t.Run("fstab", func(t *testing.T) {
		check(t, "root", `mkdir -p '/t/a b' /t/later
			echo 'EFS:/sub /t/a\040b efs tls,_netdev' >>/etc/fstab
			echo 'LUSTRE@tcp:/NAME /t/later lustre defaults,noauto,noexec,flock,_netdev 0 0' >>/etc/fstab
			mount -a -t efs defaults; mount -a; cat '/t/a b/file'; ls /t/later; mount /t/later; ls /t/later
			grep -c ' /t/' /proc/mounts; mount -o remount,ro /t/later; findmnt -no VFS-OPTIONS /t/later | tr , '\n' | grep -x -e ro -e noexec`,
			"one\nlustre\n2\nro\nnoexec")
	})

	t.Run("a package does not replace the helpers", func(t *testing.T) {
		check(t, "root", `cd /tmp; mkdir -p p/DEBIAN p/usr/sbin /later; ln -s /bin/false p/usr/sbin/mount.nfs
			printf 'Package: nfs-common\nVersion: 1:2.8\nArchitecture: all\nMaintainer: x\nDescription: x\n' >p/DEBIAN/control
			dpkg-deb -b p >&2; dpkg -i p.deb >&2; echo 'ZFS:/fsx /later auto defaults' >>/etc/fstab; mount -a; ls /later`, "zfs")
	})

	t.Run("errors name the fix", func(t *testing.T) {
		for script, fix := range map[string]string{
			"mount -t efs fs-0123abcd:/ /m/f":                   "muster adopt fs-0123abcd",
			"mount -t lustre LUSTRE@tcp:/wrong /m/f":            "mount name is " + mountName,
			"mount -t lustre EFS.fsx.x@tcp:/fsx /m/f":           "-t efs " + home,
			"mount -t nfs ZFS:/ /m/f":                           ":/fsx/",
			"mount -t nfs server.invalid:/export /m/f":          "fileSystems in muster.yaml",
			"mount -t efs EFS:/missing /m/f":                    "make the folder first",
			"ln -s /etc /m/b/link; mount -t efs EFS:/link /m/f": "make the folder first",
			"mount -t efs EFS:/ /missing":                       "mkdir -p",
			"mount -t efs EFS:/ /opt":                           "choose another folder",
			"mount -t efs -o accesspoint=fsap-1 EFS:/ /m/f":     "fs-ID:/FOLDER",
		} {
			result := try("root", script)
			fails(t, result, fix)
			equal(t, "the status of "+script, result.Code, 32)
		}
	})

	t.Run("jobs reach only what is mounted", func(t *testing.T) {
		equal(t, "a job's view", c.Sh("srun cat /m/b/sub/file"), "one")
		fails(t, c.Try("", "exec", c.Name, "--", "srun", "ls", "/opt/muster/storage/pool/"+home+"/files"), "Permission denied")
		fails(t, try("root", "mv /opt/muster/storage/pool/EFS /opt/muster/storage/pool/fs-1"), "Permission denied")
	})

	t.Run("an operator's directory", func(t *testing.T) {
		told := check(t, "root", `mkdir /site /ref; mount -t efs fs-0051fe00:/ /site
			mount -t lustre fs-00da7a00.fsx.us-east-1.amazonaws.com@tcp:/any /ref; cat /ref/data; touch /site/by-root`, "genome")
		contains(t, told, "writable: true")
		check(t, "ec2-user", "cat /site/mine/file; stat -c %U /site/mine; touch /site/mine/new", "old\nec2-user")
		equal(t, "the owner of a user's file", hostOwner(t, site+"/mine/new"), 1000)
		equal(t, "the owner of root's file", hostOwner(t, site+"/by-root"), idmap.HostBase)
		equal(t, "the directory's owner", hostOwner(t, site), 0)
		fails(t, try("root", "cat /site/roots"), "Permission denied")
		fails(t, try("root", "mount -o remount,bind,rw /ref"), "permission denied")
		fails(t, try("root", "mount -o remount,bind,suid /site"), "permission denied")
		_, err := efs.NewFromConfig(m.Config()).DeleteFileSystem(t.Context(), &efs.DeleteFileSystemInput{FileSystemId: new("fs-0051fe00")})
		contains(t, fmt.Sprint(err), "never deletes")
	})

	t.Run("a deleted one mounts no more, and its files go with storage rm", func(t *testing.T) {
		contains(t, filesNamed(m.Home, "lustre"), "/lustre")
		m.AWS("fsx", "delete-file-system", "--file-system-id", strings.Split(dnsName, ".")[0])
		fails(t, try("root", "mount -t lustre LUSTRE@tcp:/NAME /m/f"), "does not exist")
		contains(t, filesNamed(m.Home, "lustre"), "/lustre")
		id := strings.Split(dnsName, ".")[0]
		fails(t, m.Try("", "storage", "rm", id), "still mounted", "compute-1 of mounts")
		check(t, "root", `awk -v id=`+id+` 'index($4, id) {print $5}' /proc/self/mountinfo | xargs umount`, "")
		m.Run("storage", "rm", id)
		rig.UntilEqual(t, "the deleted file's paths", "", func() string { return filesNamed(m.Home, "lustre") })
	})

	m.Run("down", "--purge")
	equal(t, "the operator's file after a purge", hostOwner(t, site+"/mine/new"), 1000)
}
